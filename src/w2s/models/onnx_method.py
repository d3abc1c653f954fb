"""A trained network as a `w2s.method.Method`."""

from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from pathlib import Path

import numpy as np

from w2s.core.array_types import Float32Array
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.execution_context import DEFAULT_CONTEXT, ExecutionContext
from w2s.method import (
    DENOISER_MEMORY_FACTOR,
    RESULT,
    UNCERTAINTY,
    Block,
    MethodProvenance,
    MethodSpec,
    Outputs,
)
from w2s.models.calibration import UncertaintyCalibration
from w2s.models.card import WITHOUT_HAZE
from w2s.models.memory_retry import process_within_memory
from w2s.models.normalization import Normalization
from w2s.models.paper_tiling import run_in_paper_tiles
from w2s.models.runtime import OnnxSession, load_session

# In a graph of format 1, this output has the total light, and "result" lacks the haze.
_FORMAT_1_WITH_HAZE = "result_with_haze"
_HAZE_UNCERTAINTY = "haze_uncertainty"
# On fewer pixels, a session's threads cost more time than they save.
_MIN_MULTITHREADED_PIXEL_COUNT = 128 * 128
# Its trunk is the same at every scale. With this factor, a tile of 2048 pixels and its halo fit.
_DETAIL_UNET_MEMORY_FACTOR = 0.78


@dataclass(frozen=True)
class OnnxMethod:
    """Runs the model file at `path`. It holds no session, so it can be sent to other processes.

    Attributes
    ----------
    keep_haze
        Selects the graph output. A model with a single result ignores it.
    metadata_context
        Provides the session from which `spec` and `provenance` are read on first use. Pass the
        context in which the method will run, so that the file is loaded once.
    """

    path: Path
    keep_haze: bool = True
    metadata_context: ExecutionContext = DEFAULT_CONTEXT

    @property
    def session(self) -> OnnxSession:
        return self.metadata_context.get_session(load_session, self.path)

    @cached_property
    def _graph_outputs(self) -> list[str]:
        return self.session.output_names

    @property
    def output_name(self) -> str:
        """The name of the graph output that is the result."""
        name = _FORMAT_1_WITH_HAZE if self.keep_haze else WITHOUT_HAZE
        return name if name in self._graph_outputs else RESULT

    @property
    def can_remove_haze(self) -> bool:
        """Whether the graph has a result both with and without the haze."""
        return any(name in self._graph_outputs for name in (WITHOUT_HAZE, _FORMAT_1_WITH_HAZE))

    @property
    def removes_haze(self) -> bool:
        return self.can_remove_haze and not self.keep_haze

    @cached_property
    def spec(self) -> MethodSpec:
        card = self.session.card
        halo = max(card.margin, card.haze_margin if self.removes_haze else 0)
        if self.output_name == _FORMAT_1_WITH_HAZE:
            halo += card.grid  # its card may omit one cell of the flux conservation
        memory_factor = DENOISER_MEMORY_FACTOR if card.scale == 1 else 1.0
        if card.network.get("name") == "detail_unet":
            memory_factor = _DETAIL_UNET_MEMORY_FACTOR
        return MethodSpec.for_planes(
            scale=card.scale,
            halo=halo,
            alignment=card.grid,
            outputs=(RESULT, UNCERTAINTY) if UNCERTAINTY in self._graph_outputs else (RESULT,),
            memory_factor=memory_factor,
        )

    @property
    def provenance(self) -> MethodProvenance:
        session = self.session
        return {
            "method": "w2s",
            "model": session.card.name,
            "model_sha256": session.sha256,
            "device": session.device,
        }

    def process_block(
        self, block: Block, statistics: ChannelStatistics, context: ExecutionContext
    ) -> Outputs:
        session = context.get_session(load_session, self.path)
        # One plane per core is about a fifth faster than all cores on each plane.
        if (session.device == "cpu" and context.threads != 1) and (
            context.is_cpu_shared or block.pixels.size < _MIN_MULTITHREADED_PIXEL_COUNT
        ):
            session = replace(context, device="cpu", threads=1).get_session(load_session, self.path)
        process = partial(self._compute_outputs, session, statistics)
        return process_within_memory(process, block, self.spec, session)

    def _compute_outputs(
        self, session: OnnxSession, statistics: ChannelStatistics, block: Block
    ) -> Outputs:
        names = [self.output_name]
        if UNCERTAINTY in block.outputs:
            names.append(UNCERTAINTY)
            if self.removes_haze and _HAZE_UNCERTAINTY in self._graph_outputs:
                names.append(_HAZE_UNCERTAINTY)
        normalization, (result, *estimates) = _run_network(session, block.pixels, statistics, names)
        outputs = {RESULT: normalization.denormalize_values(result)}
        if estimates:
            calibration = session.card.calibration.get(
                WITHOUT_HAZE if self.removes_haze else RESULT, UncertaintyCalibration()
            )
            std = calibration.compute_std(reduce(np.hypot, estimates), result)
            outputs[UNCERTAINTY] = std * np.float32(normalization.unit)
        return outputs


def _run_network(
    session: OnnxSession, planes: Float32Array, statistics: ChannelStatistics, names: list[str]
) -> tuple[Normalization, list[Float32Array]]:
    """Compute the graph outputs `names` for `planes` (N, Y, X), in the network's units."""
    card = session.card
    normalization = (
        Normalization(*card.units) if card.units else Normalization.from_statistics(statistics)
    )
    plane_count, height, width = planes.shape
    image = normalization.normalize_values(planes)
    if height % card.grid or width % card.grid:
        padding = (0, 0), (0, -height % card.grid), (0, -width % card.grid)
        image = np.pad(image, padding, mode="symmetric")
    conditioning = np.tile(normalization.encode_statistics(statistics), (plane_count, 1))

    def run_tile(tile: Float32Array) -> list[Float32Array]:
        return session.run(names, {"image": tile, "channel": conditioning})

    if card.tiles_matter:  # such a network has one output
        outputs = [run_in_paper_tiles(lambda tile: run_tile(tile)[0], image[:, None], card.scale)]
    else:
        outputs = run_tile(image[:, None])
    rows, columns = slice(card.scale * height), slice(card.scale * width)
    return normalization, [output[:, 0, rows, columns] for output in outputs]
