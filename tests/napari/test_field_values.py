from pathlib import Path

import pytest

import w2s
from w2s.jobs.options import SimOptions
from w2s.napari.field_values import parse_field_text
from w2s.napari.options import list_form_fields

SPECS = {spec.name: spec for spec in list_form_fields(SimOptions)}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("angles", " 5 ", 5),
        ("na", "1.4", 1.4),
        ("na", "  ", None),
        ("wavelength_nm", "450, 525 600", (450, 525, 600)),
        ("wavelength_nm", ",", None),
        ("frame_order", "mosaic", "mosaic"),
        ("otf", '"a b.tif"', Path("a b.tif")),
        ("otf", "~/a.tif", Path.home() / "a.tif"),
    ],
)
def test_valid_text_is_parsed(name, text, expected):
    assert parse_field_text(SPECS[name], text) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("angles", "2.5"),
        ("na", "1,4"),
        ("na", "nan"),
        ("wavelength_nm", "450, inf"),
        ("otf", "~no-such-user/a.tif"),
    ],
)
def test_invalid_text_raises_an_error_that_names_the_option(name, text):
    with pytest.raises(w2s.SettingError, match=text) as raised:
        parse_field_text(SPECS[name], text)
    assert raised.value.parameters == (name,)
