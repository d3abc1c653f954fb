import numpy as np
import pytest
from scipy import ndimage

import w2s
from w2s.sim.detection import looks_like_raw_sim
from w2s.sim.layout import reorder_frames


def detect_raw_sim(frames):
    return looks_like_raw_sim(lambda i, *crop: frames[i, *crop], len(frames), frames.shape[1:])


@pytest.mark.parametrize("order", ["azp", "pza"])
@pytest.mark.parametrize(("angles", "phases", "beams"), [(2, 4, 2), (3, 3, 2), (3, 5, 3)])
def test_raw_sim_is_detected(acquire, beads, angles, phases, beams, order):
    raw = acquire(beads((128, 128), 400), angles=angles, phases=phases, beams=beams)
    assert detect_raw_sim(reorder_frames(raw.image, angles, phases, order).data)


def test_mosaic_is_detected(acquire, beads):
    raw = acquire(beads((128, 128), 400), beams=3, phases=5)
    assert detect_raw_sim(reorder_frames(raw.image, 3, 5, "mosaic").data)


@pytest.mark.parametrize("structure", ["filaments", "puncta", "membranes", "networks", "empty"])
def test_stacks_without_sim_pattern_are_not_detected(structure):
    rng = np.random.default_rng(0)
    intensity = w2s.simulate(structure, size=128, photons=1000).clean.data - 100
    y, x = np.indices(intensity.shape)
    lattice = intensity * (2 + np.cos(x) + np.cos(y))
    stacks = [
        [ndimage.gaussian_filter(intensity, abs(z - 7) / 2) for z in range(15)],
        [ndimage.shift(intensity, rng.normal(0, 2, 2), order=1) * 0.9**t for t in range(9)],
        [ndimage.shift(lattice, rng.normal(0, 2, 2), order=1) for _ in range(18)],
        [intensity * (2 + np.cos(y + 2 * t)) for t in range(9)],
    ]
    assert not any(
        detect_raw_sim(w2s.Camera().simulate_exposure(np.array(stack), rng)) for stack in stacks
    )


def test_non_sim_frame_count_reads_no_pixels():
    assert not looks_like_raw_sim(None, 10, (512, 512))
