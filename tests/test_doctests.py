"""Runs the examples in the docstrings of every module that has any."""

import doctest
from pathlib import Path

import pytest

import w2s

PACKAGE_DIRECTORY = Path(w2s.__file__).parent
MODULE_NAMES = sorted(
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts)
    for path in PACKAGE_DIRECTORY.rglob("*.py")
    if ">>>" in path.read_text(encoding="utf-8")
)


def test_modules_with_examples_are_discovered():
    assert "w2s.api.restoration" in MODULE_NAMES


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_docstring_examples_pass(module_name, tmp_path, monkeypatch):
    module = pytest.importorskip(module_name, exc_type=ImportError)  # it may need an extra
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(module)
    assert results.attempted > 0
    assert results.failed == 0
