"""Removes local directories, which can hold a user's name, from the text of a model's card."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from w2s.models.card import ModelCard

_RECIPE_KEY = "recipe"


def remove_directories(card: ModelCard) -> ModelCard:
    """Reduce each path in the card's recipe, and in those that it inherits, to its last part."""
    about = {
        key: _shorten_recipe_text(text) if key.rpartition(": ")[2] == _RECIPE_KEY else text
        for key, text in card.about.items()
    }
    return replace(card, about=about)


def _shorten_recipe_text(text: str) -> str:
    try:
        recipe = json.loads(text)
    except json.JSONDecodeError:  # a user's own description under this key
        return text
    return json.dumps(_shorten_paths(recipe), ensure_ascii=False, separators=(",", ":"))


def _shorten_paths(value: Any, key: str = "") -> Any:
    """Shorten `start`, and each path that leaves the directory that it is relative to."""
    if isinstance(value, Mapping):
        return {name: _shorten_paths(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_shorten_paths(item, key) for item in value]
    if not isinstance(value, str):
        return value
    path = PureWindowsPath(value)  # accepts both separators, for a card from any system
    is_local = key == "start" or path.root or value.startswith(("~/", "~\\", "../", "..\\"))
    return path.name if is_local else value
