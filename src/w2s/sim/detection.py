"""Fast detection of raw SIM frames, for the jobs that must reject them. Requires only NumPy."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from w2s.core.array_types import Float32Array
from w2s.core.image import get_central_slice

_CROP_PX = 256
_MIN_SIDE_PX = 48
_RUN_LENGTH = 9
_FRAME_COUNTS = (8, 9, 15, 25)
# The peak power in two frames over the mean at the same radius. Noise reaches about 8.
_MIN_PEAK_RATIO = 10.0

FrameReader = Callable[[int, slice, slice], Float32Array]
"""From a frame index, a row slice and a column slice to those pixels."""


def looks_like_raw_sim(read_frame: FrameReader, frame_count: int, shape: tuple[int, int]) -> bool:
    """Test whether the frames show stripes of one period whose direction changes between frames.

    Reads small crops of at most 18 frames, and none if `frame_count` and `shape` rule out SIM. A
    striped specimen or camera is not detected, because its stripes keep their direction.
    """
    if any(frame_count % stack_size == 0 for stack_size in _FRAME_COUNTS):
        return _has_rotating_stripes(read_frame, frame_count, shape)
    side = shape[0] // 3
    if shape != (3 * side, 5 * side) or side < 128:
        return False

    def read_tile(tile_index: int, rows: slice, columns: slice) -> Float32Array:
        top, left = (side * index for index in divmod(tile_index, 5))
        rows = slice(top + rows.start, top + rows.stop)
        return read_frame(frame_count // 2, rows, slice(left + columns.start, left + columns.stop))

    return _has_rotating_stripes(read_tile, 15, (side, side))


def _has_rotating_stripes(
    read_frame: FrameReader, frame_count: int, shape: tuple[int, int]
) -> bool:
    side = min(_CROP_PX, *shape)
    if side < _MIN_SIDE_PX:
        return False
    rows, columns = (get_central_slice(n, side) for n in shape)
    run_length = min(_RUN_LENGTH, frame_count)
    maps: list[NDArray[np.complex64]] = []
    # Read the centres of the first two angles of a volume, where the specimen is in focus.
    for start in {max(frame_count // 6 - run_length // 2, 0), (frame_count - run_length) // 2}:
        frames = np.array(
            [read_frame(start + i, rows, columns) for i in range(run_length)], np.float32
        )
        if not np.isfinite(frames).all() or np.ptp(frames) == 0:
            return False
        maps.extend(_compute_correlation_maps(frames / np.abs(frames).max()))
    return _has_two_angles(np.array(maps))


def _compute_correlation_maps(frames: Float32Array) -> NDArray[np.complex64]:
    """Return, per frame, how strongly stripes of each frequency modulate the mean frame."""
    side = frames.shape[-1]
    radius = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    ring_indices = np.rint(radius * side / 2).astype(np.intp)
    ring_sizes = np.bincount(ring_indices.ravel())

    def compute_ring_means(values: Float32Array) -> Float32Array:
        means = [np.bincount(ring_indices.ravel(), plane.ravel()) / ring_sizes for plane in values]
        return np.array(means, np.float32)[:, ring_indices] + np.float32(1e-12)

    mean = frames.mean(axis=0)
    planes = np.array([mean - mean.mean(), *(frames - mean)])
    taper = np.minimum(np.hanning(side) * 10, 1).astype(np.float32)
    spectra = np.fft.rfft2(planes * taper * taper[:, None])
    amplitudes = compute_ring_means(np.abs(spectra))
    noise = amplitudes[1:].mean(axis=0) / np.sqrt(np.float32(len(frames) - 1))
    signal_fraction = np.maximum(1 - 1.1 * noise / amplitudes[0], 0)
    planes = np.fft.irfft2(spectra / amplitudes * signal_fraction, (side, side))
    correlations = np.fft.rfft2(planes[1:] * planes[0])
    magnitudes = np.abs(correlations)
    # Beyond the overlap of the spectra, the correlation is only rounding error.
    floor = 0.02 * magnitudes.mean()
    return np.asarray(
        correlations * (radius > 0.04) / (compute_ring_means(magnitudes) + floor), np.complex64
    )


def _has_two_angles(maps: NDArray[np.complex64]) -> bool:
    """Test for two peaks that fit two angles of one pattern and occur in different frames."""
    peak_power = np.pi / 4 * np.sort(np.abs(maps), axis=0)[-2] ** 2
    side = len(peak_power)
    vectors = np.fft.rfftfreq(side) + 1j * np.fft.fftfreq(side)[:, None]
    first = int(peak_power.argmax())
    if peak_power.flat[first] < _MIN_PEAK_RATIO:
        return False
    ratio = vectors / vectors.flat[first]
    same_period = np.any([abs(abs(ratio) / order - 1) < 0.06 for order in (0.5, 1, 2)], axis=0)
    second = int((peak_power * same_period * (abs(ratio.imag) > 0.4 * abs(ratio))).argmax())
    if not all(_is_peak(peak_power, vectors.flat[index] * side) for index in (first, second)):
        return False
    correlations = maps.reshape(len(maps), -1)[:, [first, second]].T
    first_power, second_power = power = np.abs(correlations) ** 2
    # Between frames, drift only flips the sign of the correlation. Phase steps rotate its phase.
    phase_rotates = (np.abs((correlations**2).sum(axis=1)) < 0.7 * power.sum(axis=1)).all()
    return bool(
        phase_rotates
        and first_power @ second_power
        < 0.2 * np.linalg.norm(first_power) * np.linalg.norm(second_power)
    )


def _is_peak(power: Float32Array, position: complex) -> bool:
    """Test whether `position` is also a radial maximum, unlike the ridge from a moving edge."""
    radial_positions = position + position / abs(position or 1) * np.array(
        [0, -9, -7, -5, -3, 3, 5, 7, 9]
    )
    rows, columns = np.rint([radial_positions.imag, radial_positions.real]).astype(np.intp)
    peak, *neighbours = power[rows % len(power), columns.clip(0, power.shape[1] - 1)]
    return bool(peak > max(_MIN_PEAK_RATIO, 4 * np.mean(neighbours)))
