"""Processes a block in smaller parts when its device runs out of memory."""

from collections.abc import Callable
from dataclasses import replace
from math import inf

import numpy as np

from w2s.core.blocks import get_region_shape, split_slice
from w2s.method import Block, MethodSpec, Outputs, crop_output, crop_to_halo
from w2s.models.session import OnnxSession, OutOfMemoryError

_MIN_TILE_SIDE_PX = 64  # below this, the halo dominates the memory


def process_within_memory(
    process: Callable[[Block], Outputs], block: Block, spec: MethodSpec, session: OnnxSession
) -> Outputs:
    """Return the outputs of `process` for `block.requested`, halving it until it fits.

    `session` records the size that failed, so that later blocks are halved without an attempt.
    """
    block = crop_to_halo(block, spec)
    dimension, spans = _halve_requested_region(block, spec)
    if len(spans) == 1 or block.pixels.size < session.oversized_pixel_count:
        try:
            outputs = process(block)
            return {name: crop_output(outputs[name], block, spec) for name in block.outputs}
        except OutOfMemoryError:
            if len(spans) == 1:
                session.oversized_pixel_count = inf  # a later run may find more free memory
                raise
            session.oversized_pixel_count = block.pixels.size
    parts = []
    for span in spans:
        requested = (*block.requested[:dimension], span, *block.requested[dimension + 1 :])
        parts.append(
            process_within_memory(process, replace(block, requested=requested), spec, session)
        )
    return {name: np.concatenate([part[name] for part in parts], dimension) for name in parts[0]}


def _halve_requested_region(block: Block, spec: MethodSpec) -> tuple[int, list[slice]]:
    """Return a dimension and its two halves, or its one span if the region is minimal."""
    plane_count, height, width = get_region_shape(block.requested)
    if plane_count > 1:
        return 0, split_slice(block.requested[0], -(-plane_count // 2))
    dimension, length = (1, height) if height >= width else (2, width)
    step = spec.get_alignment("YX"[dimension - 1])
    max_length = max(-(-length // (2 * step)) * step, -(-_MIN_TILE_SIDE_PX // step) * step)
    return dimension, split_slice(block.requested[dimension], max_length, step)
