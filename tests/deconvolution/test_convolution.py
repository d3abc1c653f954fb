import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from w2s.deconvolution.backend import open_backend
from w2s.deconvolution.beads import MeasuredPsf
from w2s.deconvolution.convolution import Convolution, Grid
from w2s.deconvolution.multigrid import solve_stack
from w2s.deconvolution.psf import TheoreticalPsf, VoxelSize, render_psf
from w2s.deconvolution.richardson_lucy import Observation
from w2s.physics.psf import PsfModel


@given(depth=st.integers(3, 7), height=st.integers(1, 9), seed=st.integers(0, 99))
def test_convolution_equals_the_direct_sum_and_has_the_right_transpose(depth, height, seed):
    rng = np.random.default_rng(seed)
    kernel = rng.random((3, 3, 5), np.float32)
    psf = MeasuredPsf(kernel, VoxelSize(1, 1, 1), (1, 1), 1, 0)
    grid = Grid((depth, height, 8), 1, 1, (12, 12))
    estimate, stack = rng.random(grid.estimate_shape, "f"), rng.random(grid.stack_shape, "f")
    with open_backend(None, 1) as backend:
        convolution = Convolution(psf, grid, backend, 1, depth)
        convolution.store_planes(slice(0, depth + 2), estimate)
        convolution.filter_spectra(is_transposed=False)
        blurred = convolution.load_planes(slice(0, depth), grid.stack_shape)
        convolution.store_planes(slice(0, depth), stack)
        convolution.filter_spectra(is_transposed=True)
        correlated = convolution.load_planes(slice(0, depth + 2), grid.period)
    wrapped = np.pad(estimate, [(0, 0), (1, 1), (2, 2)], "wrap")
    expected = signal.convolve(wrapped, kernel / kernel.sum(), "valid")[:, :height, :8]
    assert blurred == pytest.approx(expected, abs=1e-5)
    assert np.vdot(blurred, stack) == pytest.approx(np.vdot(estimate, correlated), rel=1e-5)


@settings(max_examples=8)
@given(
    depth=st.sampled_from([1, 4, 12]),
    pixel_size_um=st.sampled_from([0.04, 0.1, 0.3]),
    pinhole_au=st.sampled_from([None, 1.0]),
    seed=st.integers(0, 99),
)
def test_iteration_converges_on_noise_free_beads(depth, pixel_size_um, pinhole_au, seed):
    voxel = VoxelSize(0.25 if depth > 1 else None, pixel_size_um, pixel_size_um)
    psf = TheoreticalPsf(PsfModel(1.4, 520, 1.515, pinhole_au=pinhole_au), voxel)
    kernel, rng = render_psf(psf, depth, 24).clip(min=0), np.random.default_rng(seed)
    corners = rng.integers((1, 7, 7), (depth + 1, 19, 19), (3, 3))
    stack = sum(kernel[z : z + depth, y : y + 24, x : x + 24] for z, y, x in corners)
    with open_backend(None, 1) as backend:
        misfits = solve_stack(Observation(stack, 0.003), psf, backend, 40, 20).misfits
    assert misfits[1][-1] < 0.02 * misfits[4][0]
    assert misfits[1][-1] < 1.5 * min(misfits[1]) + 1e-4 * misfits[4][0]


def test_threads_and_torch_tensors_give_the_result_of_one_thread(bead_stack):
    pytest.importorskip("torch")
    pytest.importorskip("array_api_compat")
    psf = TheoreticalPsf(PsfModel(1.3, 550, 1.515), VoxelSize(0.2, 0.08, 0.08))
    pixels = (bead_stack.data - 100) / bead_stack.data.max()
    is_measured = np.ones(pixels.shape, bool)
    is_measured[3, :9] = False
    observation = Observation(pixels, 0.003, is_measured, pixels > 0.8)
    estimates = []
    for torch_device, thread_count in ((None, 1), (None, 3), ("cpu", 1)):
        with open_backend(torch_device, thread_count) as backend:
            estimates.append(solve_stack(observation, psf, backend, 8, 20).estimate)
    assert np.array_equal(estimates[1], estimates[0])
    assert np.abs(estimates[2] - estimates[0]).max() < 1e-4 * estimates[0].max()
