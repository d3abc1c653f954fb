import pytest

from w2s.napari.messages import ALL_CHANNELS_LABEL, format_for_panel


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Set `pixel_size_um` and `otf`.", "Set “Pixel size” and “OTF”."),
        ("Use `force_detail=True`.", "Use “Force detail” (checked)."),
        ("Use `keep_haze=False`, or `angles=3`.", "Use “Keep haze” (unchecked), or “Angles” = 3."),
        ("Rename it, or pass `overwrite=True`. Retry.", "Rename it. Retry."),
        ("Reduce `tile`.", "Reduce tile (in Python only)."),
        ("Use `w2s sim`.", "Use Plugins > w2s > Reconstruct SIM."),
        ("See `w2s train`, `unknown` and a--na.tif.", "See `w2s train`, `unknown` and a--na.tif."),
    ],
)
def test_parameter_references_are_formatted_as_field_labels(message, expected):
    assert format_for_panel(message) == expected


def test_channels_reference_names_the_checkbox():
    assert ALL_CHANNELS_LABEL in format_for_panel("Include it in `channels`.")
