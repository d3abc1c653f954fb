"""Computes a plan, whole or in one region, as layers that are aligned with the source layer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from napari.utils import Colormap

from w2s.core.image import Image
from w2s.diagnostics import Z_SCORE_THRESHOLD
from w2s.jobs.check import assess_result
from w2s.jobs.comparison import Comparison
from w2s.napari.geometry import LayerGeometry
from w2s.napari.layers import OPAQUE_BLENDING, LayerData, LayerStyle, split_channels
from w2s.napari.plans import JobPlan, LayerOutput
from w2s.napari.sources import LayerSource
from w2s.napari.storage import FileStorage, MemoryStorage, StageProgressCallback

# Transparent within ±Z_SCORE_THRESHOLD, so the result is visible where it agrees with the input.
_DISAGREEMENT_COLORMAP = Colormap(
    [(0, 0.4, 1, 1), (0, 0.4, 1, 0.5), (0, 0.4, 1, 0), (1, 0, 0, 0), (1, 0, 0, 0.5), (1, 0, 0, 1)],
    controls=[0, 0.249, 0.25, 0.75, 0.751, 1],
    name="w2s disagreement",
)
_STYLE_BY_ROLE = {
    "uncertainty": LayerStyle("", "inferno", blending=OPAQUE_BLENDING, visible=False),
    "disagreement": LayerStyle(
        "", _DISAGREEMENT_COLORMAP, (-2 * Z_SCORE_THRESHOLD, 2 * Z_SCORE_THRESHOLD), OPAQUE_BLENDING
    ),
}


@dataclass(frozen=True)
class PlaneRegion:
    """`rows` and `columns` of one source plane. `index` holds the position of each slider."""

    index: Mapping[str, int]
    rows: slice
    columns: slice

    def contains_region(self, other: PlaneRegion) -> bool:
        return self.index == other.index and all(
            outer.start <= inner.start and inner.stop <= outer.stop
            for outer, inner in ((self.rows, other.rows), (self.columns, other.columns))
        )


def compute_region(source: LayerSource, plan: JobPlan, region: PlaneRegion) -> list[LayerData]:
    """Return 2D layers whose pixels equal `region` of the full results."""
    outputs, layers = list(plan.outputs), []
    if plan.create_comparison:
        outputs.append(_build_disagreement_output(plan.create_comparison(outputs[0].image)))
    for output in outputs:
        image, geometry = output.image, _derive_geometry(source, output)
        sizes, scale = image.sizes, output.scale
        # A view of a mosaic of SIM frames maps to no region of the result, so all of it is shown.
        is_mosaic = sizes["X"] != scale * source.image.sizes["X"]
        rows, columns = (
            slice(0, sizes[axis]) if is_mosaic else slice(scale * span.start, scale * span.stop)
            for axis, span in (("Y", region.rows), ("X", region.columns))
        )
        indices: dict[str, int | slice] = {"Y": rows, "X": columns}
        for axis in geometry.axes.keys() & sizes.keys() - indices.keys():
            source_axis = source.geometry.axes.get(axis)
            indices[axis] = (
                region.index[axis] * sizes[axis] // source_axis.size if source_axis else 0
            )
        pixels = image.data[tuple(indices.get(axis, slice(None)) for axis in image.axes)]
        axes = "".join(axis for axis in image.axes if not isinstance(indices.get(axis), int))
        crop = replace(output, image=Image(pixels, axes))
        layers += _build_layers(source, crop, geometry.derive_for_crop(rows, columns))
    return layers


def compute_all(
    source: LayerSource, plan: JobPlan, progress: StageProgressCallback, path: Path | None = None
) -> tuple[list[LayerData], list[str]]:
    """Return the layers of the full results, and the notes. With `path`, stream them to files."""
    storage = FileStorage(path) if path else MemoryStorage()
    outputs = storage.store_outputs(plan.outputs, progress)
    notes = list(plan.get_notes())
    if plan.create_comparison:
        comparison = plan.create_comparison(outputs[0].image)
        outputs += storage.store_outputs([_build_disagreement_output(comparison)], progress)
        verdict = assess_result(comparison, progress=partial(progress, "verdict")).verdict
        notes = [verdict, *(note for note in notes if note not in verdict)]
    layers = []
    for output in outputs:
        layers += _build_layers(source, output, _derive_geometry(source, output))
    return layers, [*notes, *(f"Wrote {written_path}." for written_path in storage.written_paths)]


def _build_disagreement_output(comparison: Comparison) -> LayerOutput:
    return LayerOutput("disagreement", comparison.build_disagreement_image(), 1)


def _derive_geometry(source: LayerSource, output: LayerOutput) -> LayerGeometry:
    """The C and S axes are layer dimensions only if they are dimensions of the source layer."""
    layer_sizes = {
        axis: size
        for axis, size in output.image.sizes.items()
        if axis not in "CS" or axis in source.geometry.axes
    }
    return source.geometry.derive_for_result(layer_sizes, output.scale)


def _build_layers(
    source: LayerSource, output: LayerOutput, geometry: LayerGeometry
) -> list[LayerData]:
    source_styles = source.styles
    has_layer_per_channel = "C" in output.image.axes and "C" not in geometry.axes
    if len(source_styles) > 1 and not has_layer_per_channel:
        # The source layers were raw SIM frames, which the reconstruction combined.
        source_styles = (LayerStyle(source_styles[0].name),)
    styles = [
        replace(_STYLE_BY_ROLE.get(output.role, style), name=f"{style.name} {output.role}")
        for style in source_styles
    ]
    return split_channels(output.image, geometry, styles)
