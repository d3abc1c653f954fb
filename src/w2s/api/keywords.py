"""Exposes the option records of `w2s.jobs.options` as the keywords of the Python functions.

A type checker cannot unpack a dataclass into keywords, so each record has a `TypedDict` of the same
names. mypy checks its types against the record wherever a function builds one. The defaults and
the validation are only in the record.
"""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypedDict

from w2s.jobs.option_spec import OptionRecord, list_option_specs
from w2s.jobs.options import ChannelSelection, FilePath, ImageSource, PatternSource, Wavelengths

if TYPE_CHECKING:
    from w2s.physics.noise import NoiseModel


class ImageKeywords(TypedDict, total=False):
    axes: str | None
    channels: ChannelSelection | None
    offset: float | None
    pixel_size_um: float | None
    na: float | None
    wavelength_nm: Wavelengths | None


class CameraKeywords(ImageKeywords, total=False):
    noise: NoiseModel | None
    gain: float | None
    dark: ImageSource | None


class RestorationKeywords(CameraKeywords, total=False):
    """`uncertainty` is a named parameter instead, because it selects the overload."""

    neighbours: bool
    model: FilePath | None
    tile: int | None
    device: str
    threads: int | None


class RestoreKeywords(RestorationKeywords, total=False):
    keep_haze: bool
    force_detail: bool


class DenoiseKeywords(RestorationKeywords, total=False):
    method: str


class DeconvolveKeywords(CameraKeywords, total=False):
    denoise: bool
    scale: int
    iterations: int | None
    smoothing: float | None
    psf: ImageSource | None
    z_step_um: float | None
    refractive_index: float | None
    sample_index: float | None
    depth_um: float | None
    pinhole_au: float | None
    tile: int | None
    device: str
    threads: int | None


class CheckKeywords(CameraKeywords, total=False):
    uncertainty: ImageSource | None
    keep_haze: bool | None


class SimKeywords(ImageKeywords, total=False):
    angles: int | None
    phases: int | None
    frame_order: str | None
    z_step_um: float | None
    excitation_nm: Wavelengths | None
    otf: ImageSource | None
    pattern: PatternSource | None
    wiener: float | None
    attenuation: float | None
    threads: int | None


def expand_signature[Function: Callable[..., Any]](
    record_type: type[OptionRecord],
) -> Callable[[Function], Function]:
    """Make `help` and `inspect.signature` list the options in place of `**keywords`."""

    def set_signature(function: Function) -> Function:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        annotations = {field.name: field.type for field in fields(record_type)}
        parameters += [
            inspect.Parameter(
                spec.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=spec.default,
                annotation=annotations[spec.name],
            )
            for spec in list_option_specs(record_type, "python")
            if spec.name not in signature.parameters
        ]
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        return function

    return set_signature
