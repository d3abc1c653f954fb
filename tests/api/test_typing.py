"""A misspelled keyword is an error, both for mypy and at run time."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import w2s

# Each function with its positional arguments, one valid keyword, and a misspelling of it.
CALLS = [
    ("restore", 1, "keep_haze=False", "keep_hase=False"),
    ("denoise", 1, "uncertainty=True, gain=2", "uncertainty=True, gian=2"),
    ("deconvolve", 1, "iterations=3", "iteration=3"),
    ("check", 2, "na=1.4", "NA=1.4"),
    ("disagreement", 2, "pixel_size_um=0.1", "pixel_size=0.1"),
    ("reconstruct_sim", 1, "wiener=0.05", "weiner=0.05"),
]


def format_call(name, image_count, keywords):
    return f"w2s.{name}({'image, ' * image_count}{keywords})"


def test_mypy_rejects_exactly_the_misspelled_keywords(tmp_path):
    pytest.importorskip("mypy")
    lines = ["import typing, w2s", "image: typing.Any"]
    lines += [format_call(name, count, valid) for name, count, valid, _ in CALLS]
    first_invalid_line = len(lines) + 1
    lines += [format_call(name, count, invalid) for name, count, _, invalid in CALLS]
    (tmp_path / "calls.py").write_text("\n".join(lines))

    # To be fast, mypy reads only the modules that declare the keywords.
    package = Path(w2s.__file__).parent
    modules = ("keywords", "restoration", "deconvolution", "checking", "sim")
    sources = [package / "__init__.pyi", *(package / "api" / f"{name}.py" for name in modules)]
    options = ["--config-file=", "--follow-imports=skip", "--no-site-packages"]
    command = [sys.executable, "-m", "mypy", *options, "calls.py", *sources]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    error_lines = set(map(int, re.findall(r"^calls\.py:(\d+): error", output, re.MULTILINE)))
    assert error_lines == set(range(first_invalid_line, len(lines) + 1)), output


@pytest.mark.parametrize(("name", "image_count"), [call[:2] for call in CALLS])
def test_unknown_keyword_raises_type_error(name, image_count):
    with pytest.raises(TypeError, match="pixel_size"):
        getattr(w2s, name)(*[np.zeros((8, 8))] * image_count, pixel_size=0.1)
