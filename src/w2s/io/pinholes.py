"""The pinhole size of a confocal file that does not record it in Airy units."""

from typing import Any

from w2s.io.metadata import parse_positive_number
from w2s.io.optics_metadata import convert_to_airy_units

# The usual setting. A point scanner's own magnification at the pinhole is not in these files.
NOMINAL_PINHOLE_AU = 1.0


def estimate_disk_pinhole_au(
    diameter_um: Any, magnification: Any, na: Any, wavelength_nm: Any
) -> float:
    """Return a spinning disk's pinhole in Airy units, or the nominal size if a value is unknown."""
    values = map(parse_positive_number, (diameter_um, magnification, na, wavelength_nm))
    return convert_to_airy_units(*values) or NOMINAL_PINHOLE_AU
