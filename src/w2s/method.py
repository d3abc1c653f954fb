"""The protocol of a method, classical or learned: its requirements, its input and its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

from w2s.core.array_types import BoolArray, Float32Array
from w2s.core.blocks import Region, expand_slice, get_full_region, get_region_shape
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution_context import ExecutionContext

RESULT = "result"
UNCERTAINTY = "uncertainty"
"""The standard deviation of the result's error, in the same units."""

DENOISER_MEMORY_FACTOR = 1.67
"""The `MethodSpec.memory_factor` of a `unet` denoising network and the classical denoisers."""

ChannelIndex = tuple[int, int]
"""An index along (C, S), with 0 for an axis that the image lacks."""

Outputs = Mapping[str, Float32Array]
MethodProvenance = Mapping[str, str | float | bool]


class PlaneSampler(Protocol):
    """Measures each plane on a fixed sample, so that all its tiles get equal statistics."""

    def select_spans(self, size: int) -> list[slice]:
        """Select the sampled spans of a Y or X axis of length `size`."""

    def measure_planes(
        self, sample: Float32Array, channel_index: ChannelIndex, statistics: ChannelStatistics
    ) -> Sequence[ChannelStatistics]:
        """Measure each plane of `sample` (N, Y, X). `statistics` describes their channel."""


@dataclass(frozen=True)
class MethodSpec:
    """A method's requirements. The mappings are keyed by core axis, and may omit any.

    Attributes
    ----------
    core_axes
        The axes that the method processes jointly: "YX", "ZYX" or "TYX".
    scale
        Output pixels per input pixel; equal along Y and X, and 1 along Z and T.
    halo
        The input pixels required on each side of a tile for it to equal the untiled result.
    alignment
        Blocks start at multiples of this, with or without their halo. An axis that is no longer
        than its alignment is never split.
    outputs
        The outputs that the method can compute: `RESULT`, and optionally `UNCERTAINTY`.
    memory_factor
        Working memory per pixel of a tile's plane, relative to a 2x `unet` network.
    preprocessing_halo_px
        An additional halo along Y and X that only preprocessing reads. It needs little memory, so
        it does not reduce the tile size.
    plane_sampler
        If set, blocks carry its measurements as `Block.plane_statistics`.
    """

    core_axes: str = "YX"
    scale: Mapping[str, int] = field(default_factory=dict)
    halo: Mapping[str, int] = field(default_factory=dict)
    alignment: Mapping[str, int] = field(default_factory=dict)
    outputs: tuple[str, ...] = (RESULT,)
    memory_factor: float = 1.0
    preprocessing_halo_px: int = 0
    plane_sampler: PlaneSampler | None = None

    def __post_init__(self) -> None:
        if self.core_axes not in ("YX", "ZYX", "TYX"):
            raise ValueError(f"core_axes is {self.core_axes!r}; expected 'YX', 'ZYX' or 'TYX'.")
        if other_axes := {*self.scale, *self.halo, *self.alignment} - {*self.core_axes}:
            raise ValueError(f"The axes {sorted(other_axes)} are not in {self.core_axes!r}.")
        if (self.get_scale(self.stack_axis), self.get_scale("Y")) != (1, self.lateral_scale):
            raise ValueError(f"scale is {self.scale}; it must be equal in Y and X, and else 1.")

    @classmethod
    def for_planes(
        cls,
        *,
        scale: int = 1,
        halo: int = 0,
        alignment: int = 1,
        outputs: tuple[str, ...] = (RESULT,),
        memory_factor: float = 1.0,
    ) -> Self:
        """Create the spec of a "YX" method whose requirements are equal along both axes."""
        scales, halos, alignments = (dict.fromkeys("YX", n) for n in (scale, halo, alignment))
        return cls("YX", scales, halos, alignments, outputs, memory_factor)

    @property
    def stack_axis(self) -> str:
        """The core axis before Y and X, or "" if planes are independent."""
        return self.core_axes[:-2]

    @property
    def lateral_scale(self) -> int:
        return self.get_scale("X")

    def get_scale(self, axis: str) -> int:
        return self.scale.get(axis, 1)

    def get_halo(self, axis: str) -> int:
        return self.halo.get(axis, 0)

    def get_alignment(self, axis: str) -> int:
        return self.alignment.get(axis, 1)

    def add_halo(self, axis: str, span: slice, size: int) -> slice:
        """Return the aligned input span, within `size`, that the outputs in `span` depend on."""
        halo = self.get_halo(axis) + (self.preprocessing_halo_px if axis in ("Y", "X") else 0)
        return expand_slice(span, self.get_alignment(axis), size, halo)


@dataclass(frozen=True, eq=False)
class Block:
    """A part of one channel, with its halo.

    Attributes
    ----------
    pixels
        Always three-dimensional: (Z, Y, X) or (T, Y, X) according to the method's core axes, or
        independent planes (N, Y, X) for a "YX" method. Each length is at least 1.
    requested
        The region of `pixels` whose outputs are kept. The remainder is the halo.
    origin
        The index of `pixels[0, 0, 0]` along the image's core axes.
    outputs
        The names of the outputs to compute, in the order of `MethodSpec.outputs`.
    plane_statistics
        The statistics of each plane, if a `PlaneSampler` measured them.
    is_missing
        Marks the pixels that hold a filled value instead of a measurement; None if there are none.
    """

    pixels: Float32Array
    requested: Region
    origin: tuple[int, ...] = (0, 0, 0)
    channel_index: ChannelIndex = (0, 0)
    outputs: tuple[str, ...] = (RESULT,)
    plane_statistics: Sequence[ChannelStatistics] | None = None
    is_missing: BoolArray | None = None

    @classmethod
    def from_pixels(cls, pixels: Float32Array) -> Self:
        """Create a block without a halo."""
        return cls(pixels, get_full_region(pixels.shape))

    def request_planes(self, span: slice) -> Self:
        """Request only the planes in `span`, with the same rows and columns."""
        return replace(self, requested=(span, *self.requested[1:]))

    def crop_to_region(self, region: Region) -> Self:
        """Return a view of `region`, which must contain `requested`."""
        starts = [span.start for span in region]
        return replace(
            self,
            pixels=self.pixels[region],
            requested=tuple(map(shift_slice, self.requested, starts, strict=True)),
            origin=tuple(index + start for index, start in zip(self.origin, starts, strict=True)),
            plane_statistics=self.plane_statistics and self.plane_statistics[region[0]],
            is_missing=None if self.is_missing is None else self.is_missing[region],
        )


class Method(Protocol):
    """An image-to-image algorithm. It can be pickled, and called from several threads."""

    @property
    def spec(self) -> MethodSpec: ...

    @property
    def provenance(self) -> MethodProvenance:
        """The values to record with a result: "method", and such as a model's hash or device."""

    def process_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> Outputs:
        """Compute `block.outputs` in the input's units, without altering `block`.

        Each output covers either `block.pixels` or only `block.requested`, scaled by `spec.scale`.
        The caller may modify it. In a job, the pixels are finite.
        """


def run_method(
    method: Method, block: Block, statistics: ChannelStatistics, context: ExecutionContext
) -> Outputs:
    """Crop `block` to the halo of `method`, process it, and return views of `block.requested`."""
    spec = method.spec
    block = crop_to_halo(block, spec)
    outputs = method.process_block(block, statistics, context)
    return {name: crop_output(outputs[name], block, spec) for name in block.outputs}


def crop_to_halo(block: Block, spec: MethodSpec) -> Block:
    """Return the part of `block` that the outputs in `block.requested` depend on."""
    axes = spec.stack_axis, "Y", "X"
    window = []
    for axis, span, origin, size in zip(
        axes, block.requested, block.origin, block.pixels.shape, strict=True
    ):
        image_span = spec.add_halo(axis, shift_slice(span, -origin), origin + size)
        window.append(slice(max(image_span.start - origin, 0), image_span.stop - origin))
    return block.crop_to_region(tuple(window))


def shift_slice(span: slice, origin: int) -> slice:
    """Express `span` relative to `origin`."""
    return slice(span.start - origin, span.stop - origin)


def scale_region(region: Region, lateral_scale: int) -> Region:
    """Convert a region of a block from input pixels to output pixels."""
    planes, *lateral_spans = region
    return planes, *(
        slice(lateral_scale * span.start, lateral_scale * span.stop) for span in lateral_spans
    )


def crop_output(output: Float32Array, block: Block, spec: MethodSpec) -> Float32Array:
    """Return the view of `block.requested` in an output that covers it, or the whole block."""
    lateral_scale = spec.lateral_scale
    requested = scale_region(block.requested, lateral_scale)
    if output.shape == get_region_shape(requested):
        return output
    block_shape = get_region_shape(scale_region(get_full_region(block.pixels.shape), lateral_scale))
    if output.shape != block_shape:
        raise ValueError(
            f"The method returned the shape {output.shape}; expected {block_shape} for the block, "
            f"or {get_region_shape(requested)} for its requested region."
        )
    return output[requested]
