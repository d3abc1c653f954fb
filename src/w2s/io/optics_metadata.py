"""Conversions of recorded objective and pinhole settings to the units of `Image`."""

# Nominal values, by the start of the medium's name.
_IMMERSION_INDICES = {
    "air": 1.0,
    "dry": 1.0,
    "water": 1.333,
    "sil": 1.406,
    "glyc": 1.47,
    "oil": 1.518,
}


def get_immersion_index(medium: str | None) -> float | None:
    """Return the nominal refractive index of a named immersion medium, or None if unknown."""
    name = (medium or "").strip().lower()
    return next((n for prefix, n in _IMMERSION_INDICES.items() if name.startswith(prefix)), None)


def convert_to_airy_units(
    diameter_um: float | None,
    magnification: float | None,
    na: float | None,
    wavelength_nm: float | None,
) -> float | None:
    """Divide a pinhole's diameter by that of the magnified Airy disc, 1.22 λ / NA."""
    if not (diameter_um and magnification and na and wavelength_nm):
        return None
    return diameter_um / magnification / (1.22e-3 * wavelength_nm / na)
