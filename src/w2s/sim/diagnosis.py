"""Diagnosis of a failed pattern search, by trying other frame layouts."""

from itertools import islice

import numpy as np

from w2s.core.image import get_central_slice
from w2s.sim.calibration import create_pattern_search
from w2s.sim.layout import FrameLayout, StackIndex
from w2s.sim.search import PatternNotFoundError

_CROP_PX = 512
_PLANE_COUNT = 3
_MAX_ALTERNATIVE_COUNT = 12


def diagnose_frame_layout(
    layout: FrameLayout, index: StackIndex, cutoff: float | None
) -> str | None:
    """Return a message that names a layout in which the pattern is found, or None."""
    for alternative in islice(layout.iterate_alternatives(), _MAX_ALTERNATIVE_COUNT):
        first_plane = max(alternative.depth - _PLANE_COUNT, 0) // 2
        stack = alternative.read_stack(
            index, range(first_plane, min(first_plane + _PLANE_COUNT, alternative.depth))
        )
        rows, columns = (get_central_slice(n, _CROP_PX) for n in alternative.plane_shape)
        try:
            create_pattern_search(
                np.nan_to_num(stack[..., rows, columns], posinf=0, neginf=0), cutoff
            ).find_wave_vectors()
        except PatternNotFoundError:
            continue
        counts = f"`angles={alternative.angles}`, `phases={alternative.phases}`"
        if (alternative.angles, alternative.phases) != (layout.angles, layout.phases):
            return (
                "The frame counts or the frame order are probably wrong: the pattern is found "
                f"with {counts} and `frame_order={alternative.order_name!r}`."
            )
        return (
            f"The frame order {layout.order_name!r} is probably wrong: the pattern is found with "
            f"`frame_order={alternative.order_name!r}`."
        )
    return None
