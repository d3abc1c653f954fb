"""The options of each job: the single definition for the Python call, the command and the form.

`w2s.jobs.builders` builds a job from a record.
"""

# `define_option` returns a `dataclasses.field`, so no default is shared between instances.
# ruff: noqa: RUF009

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

from w2s.jobs.option_spec import OptionRecord, OptionSpec, define_option

if TYPE_CHECKING:
    from w2s.core.image import Image, PixelArray
    from w2s.physics.noise import NoiseModel
    from w2s.sim.pattern import Pattern

type ChannelSelection = int | str | Sequence[int | str]
type Wavelengths = float | Sequence[float]
type FilePath = str | PathLike[str]
type ImageSource = Image | PixelArray | FilePath
type PatternSource = Pattern | Sequence[Pattern] | FilePath

ACQUISITION_GROUP = "Acquisition parameters"
EXECUTION_GROUP = "Execution"
_HAZE_GROUP = "Out-of-focus light"
_PSF_GROUP = "PSF"
_RAW_FRAMES_GROUP = "Raw frames"
_FILTER_GROUP = "Reconstruction filter"

_FROM_METADATA = "from metadata"
_ESTIMATED = "estimated"


@dataclass(frozen=True, kw_only=True)
class ThreadOptions(OptionRecord):
    """The option of every job that computes in parallel."""

    threads: int | None = define_option(
        None,
        OptionSpec(
            label="Threads",
            kind="integer",
            help="Number of CPU threads.",
            default_text="all cores",
            minimum=1,
            group=EXECUTION_GROUP,
            omitted_from={
                "napari": "The plugin sizes its own worker pool, next to the viewer's threads."
            },
        ),
    )


@dataclass(frozen=True, kw_only=True)
class DeviceOptions(ThreadOptions):
    """The options of everything that runs a network, including training and benchmarks."""

    device: str = define_option(
        "auto",
        OptionSpec(
            label="Device",
            kind="choice",
            help="The device that runs the network: gpu is any vendor's, and cuda NVIDIA's.",
            choices=("auto", "cpu", "cuda", "gpu"),
            group=EXECUTION_GROUP,
        ),
    )


@dataclass(frozen=True, kw_only=True)
class ImageOptions(OptionRecord):
    """The options of every job: the axes, the channel selection, the offset and the optics."""

    channels: ChannelSelection | None = define_option(
        None,
        OptionSpec(
            label="Channels",
            kind="names",
            help="Channels to process, by name or index from 0, such as 0,2 or DAPI,GFP.",
            default_text="all but transmitted light",
            omitted_from={"napari": "The selected layer is the channel selection."},
        ),
    )
    offset: float | None = define_option(
        None,
        OptionSpec(
            label="Offset",
            kind="number",
            help="Camera offset: the pixel value with no light.",
            default_text=_ESTIMATED,
            group=ACQUISITION_GROUP,
        ),
    )
    pixel_size_um: float | None = define_option(
        None,
        OptionSpec(
            label="Pixel size",
            kind="number",
            help="Pixel size in the specimen.",
            unit="µm",
            default_text=_FROM_METADATA,
            flag="--pixel-size",
            group=ACQUISITION_GROUP,
        ),
    )
    na: float | None = define_option(
        None,
        OptionSpec(
            label="NA",
            kind="number",
            help="Numerical aperture of the objective.",
            default_text=_FROM_METADATA,
            group=ACQUISITION_GROUP,
        ),
    )
    wavelength_nm: Wavelengths | None = define_option(
        None,
        OptionSpec(
            label="Wavelength",
            kind="numbers",
            help="Emission wavelength: one value, or one per channel, such as 450,525.",
            unit="nm",
            default_text=_FROM_METADATA,
            flag="--wavelength",
            group=ACQUISITION_GROUP,
        ),
    )
    axes: str | None = define_option(
        None,
        OptionSpec(
            label="Axes",
            kind="text",
            help="One letter per dimension, such as TCYX.",
            default_text=_FROM_METADATA,
            metavar="LETTERS",
            group=ACQUISITION_GROUP,
        ),
    )


@dataclass(frozen=True, kw_only=True)
class StackOptions(ImageOptions):
    """The option of every job that processes a z-stack as a volume."""

    z_step_um: float | None = define_option(
        None,
        OptionSpec(
            label="Z step",
            kind="number",
            help="Distance between planes.",
            unit="µm",
            default_text=_FROM_METADATA,
            flag="--z-step",
            group=ACQUISITION_GROUP,
        ),
    )


@dataclass(frozen=True, kw_only=True)
class CameraOptions(ImageOptions):
    """The options of every job that uses a noise model, and of `w2s.disagreement`."""

    noise: NoiseModel | None = define_option(
        None,
        OptionSpec(
            label="Noise model",
            kind="object",
            help="The camera's noise model, as `w2s.calibrate_noise` returns it.",
            omitted_from={
                "cli": "It is a Python object; `w2s calibrate` prints the gain to pass instead.",
                "napari": "It is a Python object; the form takes the gain and the offset instead.",
            },
        ),
    )
    dark: ImageSource | None = define_option(
        None,
        OptionSpec(
            label="Dark frames",
            kind="file",
            help="Frames acquired with no light, to subtract the camera's fixed pattern.",
            default_text="none",
            group=ACQUISITION_GROUP,
        ),
    )
    gain: float | None = define_option(
        None,
        OptionSpec(
            label="Gain",
            kind="number",
            help="Camera gain, in counts per photon.",
            default_text=_ESTIMATED,
            minimum=0,
            group=ACQUISITION_GROUP,
        ),
    )


@dataclass(frozen=True, kw_only=True)
class RestorationOptions(DeviceOptions, CameraOptions):
    """The options that `restore` and `denoise` share."""

    neighbours: bool = define_option(
        False,
        OptionSpec(
            label="Neighbours",
            kind="switch",
            help="Also use adjacent planes along T or Z, where they show the same structure.",
            is_advanced=False,
        ),
    )
    uncertainty: bool = define_option(
        False,
        OptionSpec(
            label="Uncertainty",
            kind="output",
            help="Also output the predicted standard deviation of each pixel's error.",
            is_advanced=False,
        ),
    )
    model: FilePath | None = define_option(
        None,
        OptionSpec(
            label="Model",
            kind="file",
            help="An .onnx file from `w2s train`, or the name of a shipped model.",
            default_text="shipped",
            metavar="MODEL",
        ),
    )
    tile: int | None = define_option(
        None,
        OptionSpec(
            label="Tile size",
            kind="integer",
            help="Tile side in input pixels. Smaller tiles need less memory, for the same result.",
            default_text="automatic",
            minimum=1,
            metavar="PIXELS",
            group=EXECUTION_GROUP,
            omitted_from={"napari": "It does not change the result, and the preview tiles itself."},
        ),
    )


@dataclass(frozen=True, kw_only=True)
class RestoreOptions(RestorationOptions):
    """The options of `w2s.restore`."""

    keep_haze: bool = define_option(
        True,
        OptionSpec(
            label="Keep haze",
            kind="switch",
            help="Keeping the haze (out-of-focus light) conserves intensities. Removing it gives "
            "the contrast of SIM, and changes intensities.",
            negative_flag="--remove-haze",
            group=_HAZE_GROUP,
            is_advanced=False,
        ),
    )
    force_detail: bool = define_option(
        False,
        OptionSpec(
            label="Force detail",
            kind="switch",
            help="Apply super-resolution even if the optics are clearly undersampled.",
        ),
    )


@dataclass(frozen=True, kw_only=True)
class DenoiseOptions(RestorationOptions):
    """The options of `w2s.denoise`."""

    method: str = define_option(
        "w2s",
        OptionSpec(
            label="Method",
            kind="choice",
            help="The denoiser: w2s is the neural network, and the others are classical methods.",
            choices=("w2s", "bm3d", "epll", "purelet"),
            is_advanced=False,
        ),
    )


@dataclass(frozen=True, kw_only=True)
class DeconvolveOptions(DeviceOptions, CameraOptions, StackOptions):
    """The options of `w2s.deconvolve`."""

    denoise: bool = define_option(
        True,
        OptionSpec(
            label="Denoise first",
            kind="switch",
            help="Denoise each plane with the network first. Without it, nothing in the result "
            "is learned.",
            negative_flag="--no-denoise",
            is_advanced=False,
        ),
    )
    scale: int = define_option(
        1,
        OptionSpec(
            label="Scale",
            kind="integer",
            help="Output pixels per input pixel along Y and X: 1 or 2.",
            minimum=1,
            maximum=2,
            is_advanced=False,
        ),
    )
    iterations: int | None = define_option(
        None,
        OptionSpec(
            label="Iterations",
            kind="integer",
            help="Number of preconditioned iterations. More give a sharper and noisier result.",
            default_text="from the SNR",
            minimum=1,
            maximum=1000,
            is_advanced=False,
        ),
    )
    smoothing: float | None = define_option(
        None,
        OptionSpec(
            label="Smoothing",
            kind="number",
            help="Width of the final Gaussian filter, as a fraction of the PSF's width.",
            default_text="from the SNR",
            minimum=0,
            maximum=2,
        ),
    )
    psf: ImageSource | None = define_option(
        None,
        OptionSpec(
            label="PSF",
            kind="file",
            help="A measured PSF, or a raw z-stack of beads.",
            default_text="theoretical",
            group=_PSF_GROUP,
            is_advanced=False,
        ),
    )
    refractive_index: float | None = define_option(
        None,
        OptionSpec(
            label="Immersion index",
            kind="number",
            help="Refractive index of the immersion medium: 1 for air, 1.33 for water, 1.515 "
            "for oil.",
            default_text="from metadata, or from the NA",
            minimum=1,
            maximum=2,
            group=_PSF_GROUP,
        ),
    )
    sample_index: float | None = define_option(
        None,
        OptionSpec(
            label="Sample index",
            kind="number",
            help="Refractive index of the specimen's medium.",
            default_text="as the immersion medium",
            minimum=1,
            maximum=2,
            group=_PSF_GROUP,
        ),
    )
    depth_um: float | None = define_option(
        None,
        OptionSpec(
            label="Depth",
            kind="number",
            help="Distance of the specimen from the coverslip, for an index mismatch; negative if "
            "the stack runs towards the coverslip.",
            unit="µm",
            default_text="half the stack's depth",
            minimum=-200,
            maximum=200,
            flag="--depth",
            group=_PSF_GROUP,
        ),
    )
    pinhole_au: float | None = define_option(
        None,
        OptionSpec(
            label="Pinhole",
            kind="number",
            help="Diameter of the confocal pinhole; 0 for widefield.",
            unit="Airy units",
            default_text="from metadata, or widefield",
            minimum=0,
            maximum=20,
            flag="--pinhole",
            group=_PSF_GROUP,
        ),
    )
    tile: int | None = define_option(
        None,
        OptionSpec(
            label="Tile size",
            kind="integer",
            help="Tile side in input pixels. Smaller tiles need less memory and more time.",
            default_text="automatic",
            minimum=16,
            metavar="PIXELS",
            group=EXECUTION_GROUP,
            omitted_from={"napari": "The preview tiles itself, and a run needs bounded memory."},
        ),
    )


@dataclass(frozen=True, kw_only=True)
class CheckOptions(CameraOptions):
    """The options of `w2s.check`. napari offers only the map of `w2s.disagreement`."""

    uncertainty: ImageSource | None = define_option(
        None,
        OptionSpec(
            label="Uncertainty",
            kind="file",
            help="The result's uncertainty image, to show in the report.",
            default_text="none",
            omitted_from={"napari": "The uncertainty is a layer of its own, with no report."},
        ),
    )
    keep_haze: bool | None = define_option(
        None,
        OptionSpec(
            label="Keep haze",
            kind="switch",
            help="Whether the result should conserve intensities. If so, regional means are "
            "compared too.",
            default_text="from the result's metadata, or inferred",
            negative_flag="--remove-haze",
            group=_HAZE_GROUP,
            omitted_from={"napari": "The disagreement layer does not compare regional means."},
        ),
    )


@dataclass(frozen=True, kw_only=True)
class SimOptions(ThreadOptions, StackOptions):
    """The options of `w2s.reconstruct_sim`."""

    angles: int | None = define_option(
        None,
        OptionSpec(
            label="Angles",
            kind="integer",
            help="Number of pattern orientations.",
            default_text="3",
            minimum=1,
            group=_RAW_FRAMES_GROUP,
            is_advanced=False,
        ),
    )
    phases: int | None = define_option(
        None,
        OptionSpec(
            label="Phases",
            kind="integer",
            help="Number of phase steps per angle.",
            default_text="5 or 3",
            minimum=3,
            group=_RAW_FRAMES_GROUP,
            is_advanced=False,
        ),
    )
    frame_order: str | None = define_option(
        None,
        OptionSpec(
            label="Frame order",
            kind="text",
            help="Order of angle (a), z and phase (p), slowest first; or mosaic for Nikon's grid.",
            default_text="azp",
            metavar="ORDER",
            group=_RAW_FRAMES_GROUP,
            is_advanced=False,
        ),
    )
    widefield: bool = define_option(
        False,
        OptionSpec(
            label="Widefield",
            kind="output",
            help="Also output the mean of the raw frames, in register with the result.",
            is_advanced=False,
            omitted_from={"python": "The result always has a lazy `widefield` attribute."},
        ),
    )
    wiener: float | None = define_option(
        None,
        OptionSpec(
            label="Wiener",
            kind="number",
            help="Wiener constant, such as 0.05. A higher value gives a smoother result.",
            default_text="from the noise",
            minimum=1e-4,
            maximum=10,
            group=_FILTER_GROUP,
        ),
    )
    attenuation: float | None = define_option(
        None,
        OptionSpec(
            label="Attenuation",
            kind="number",
            help="OTF attenuation, from 0 to 1. A higher value removes more out-of-focus light.",
            default_text="0.99 for a single 3-beam plane, else 0",
            minimum=0,
            maximum=1,
            group=_FILTER_GROUP,
        ),
    )
    otf: ImageSource | None = define_option(
        None,
        OptionSpec(
            label="OTF",
            kind="file",
            help="An image of one bead (the PSF), or a radially averaged OTF.",
            default_text="theoretical",
            group=_FILTER_GROUP,
        ),
    )
    pattern: PatternSource | None = define_option(
        None,
        OptionSpec(
            label="Pattern",
            kind="file",
            help="A saved illumination pattern, for frames that are too dim to estimate it.",
            default_text=_ESTIMATED,
            group=_RAW_FRAMES_GROUP,
        ),
    )
    excitation_nm: Wavelengths | None = define_option(
        None,
        OptionSpec(
            label="Excitation",
            kind="numbers",
            help="Excitation wavelength for 3D SIM: one value, or one per channel.",
            unit="nm",
            default_text=_ESTIMATED,
            flag="--excitation",
            group=ACQUISITION_GROUP,
        ),
    )
