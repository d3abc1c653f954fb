import numpy as np
import pytest

from w2s.io.metadata import build_image, convert_to_micrometres, convert_to_seconds

TRANSMITTED = ["DIC", "60x DIC", "BF", "Bright Field", "TL Phase", "TD", "T PMT-T1", "Ph2", "Trans"]
FLUORESCENT = ["tdTomato", "TD Tomato", "trans-Golgi", "S phase", "BFP", "Dia1", "PH-GFP", "Dicer"]


@pytest.mark.parametrize("name", TRANSMITTED + FLUORESCENT)
def test_transmitted_light_is_detected_from_the_channel_name(name):
    image = build_image(np.zeros((2, 2)), "YX", {"channel_names": [name]})
    assert bool(image.transmitted) == (name in TRANSMITTED)


def test_invalid_and_inapplicable_values_are_dropped():
    fields = {"channel_names": ["a"], "wavelengths_nm": [0, ""], "na": "nan", "z_step_um": 1}
    image = build_image(np.zeros((2, 2, 2)), "CYX", fields)
    assert (image.channel_names, image.wavelengths_nm, image.na, image.z_step_um) == (None,) * 4


def test_unit_spellings_are_recognised():
    spellings = ["um", "\\u00B5m", "\u00b5m", "\u03bcm", "Microns", " micrometer"]
    assert [convert_to_micrometres("2", unit) for unit in spellings] == [2] * 6
    assert [convert_to_micrometres(1, unit) for unit in ("inches", "pixel", None)] == [
        25400,
        None,
        None,
    ]
    assert [convert_to_seconds(2, unit) for unit in ("s", "ms", "secs", "min")] == [
        2,
        0.002,
        2,
        120,
    ]
