"""Reading user-edited TOML files, such as recipes and presets."""

import tomllib
from pathlib import Path
from typing import Any

from w2s.core.errors import SettingError, check_format_version


def read_toml(path: Path, newest_version: int) -> dict[str, Any]:
    """Return the values in `path`, after checking and removing its "version" key."""
    values = _parse_toml(path)
    version = values.pop("version", newest_version)
    if not isinstance(version, int):
        raise SettingError(
            f"{path} has version = {version!r}; it must be an integer, without quotes."
        )
    check_format_version(path, version, newest_version, SettingError)
    return values


def _parse_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise SettingError(f"{path} is not UTF-8 text. Save it with UTF-8 encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingError(f"{path} is not valid TOML: {error}.") from None
