"""A model's card: the requirements of its network, and its provenance."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from w2s.core.errors import InputError, check_format_version
from w2s.models.calibration import UncertaintyCalibration

FORMAT_VERSION = 2
METADATA_KEY = "w2s"
"""The card is JSON under this key in the ONNX file's metadata, so a model is one file."""
WITHOUT_HAZE = "result_without_haze"

# Cards of format 1 hold no calibration. These values belong to the models of that format.
_FORMAT_1_CALIBRATIONS = {
    "w2s-restore": {"own": 0.795, "mixed": 0.298, "light": 0.00814, "floor": 0.000239},
    "w2s-denoise": {"own": 1.09, "mixed": 1.37e-07, "light": 0.000186, "floor": 6.38e-06},
}


@dataclass(frozen=True)
class ModelCard:
    """The metadata that w2s stores with a model's graph. The field names are stored keys.

    Attributes
    ----------
    scale, margin, grid
        The scale, halo and alignment of `w2s.method.MethodSpec`. The network's input sizes are
        also multiples of `grid`.
    units
        The (offset, unit) of the network's `Normalization`. If it is None, they are each
        channel's background and its peak above the background.
    network
        The architecture's "name" and settings, from which training rebuilds it.
    about
        Descriptions of its data, licences, recipe, and suitable and unsuitable specimens.
    tiles_matter
        The network pools over its whole input, so it runs on the paper's tiles.
    haze_margin
        The halo of the output without haze, if it is larger than `margin`.
    calibration
        The uncertainty calibration by output name: "result" and "result_without_haze".
    """

    name: str
    scale: int
    margin: int
    grid: int
    units: tuple[float, float] | None = None
    network: Mapping[str, Any] = field(default_factory=dict)
    about: Mapping[str, str] = field(default_factory=dict)
    tiles_matter: bool = False
    haze_margin: int = 0
    calibration: Mapping[str, UncertaintyCalibration] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, **asdict(self)}, indent=1)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], source: object) -> Self:
        """Parse the card in an ONNX file's `metadata`. `source` names the file in errors."""
        try:
            values = json.loads(metadata[METADATA_KEY])
            check_format_version(source, version := values.pop("version"), FORMAT_VERSION)
            if version == 1:
                coefficients = _FORMAT_1_CALIBRATIONS.get(values["name"], {})
                values["calibration"] = dict.fromkeys(("result", WITHOUT_HAZE), coefficients)
            units, stored = values.pop("units"), values.pop("calibration")
            calibration = {
                output: UncertaintyCalibration(**terms) for output, terms in stored.items()
            }
            return cls(**values, units=units and tuple(units), calibration=calibration)
        except KeyError, TypeError, AttributeError, ValueError:
            raise InputError(
                f"{source} has no readable w2s card. Create models with `w2s train`."
            ) from None
