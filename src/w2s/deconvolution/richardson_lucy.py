"""The accelerated Richardson-Lucy iteration on one grid.

With the stack y, the convolution H, the preconditioner P and the mask M of measured voxels:

    x <- x (1 + B((y - Hx) / (Hx + b)) / B1),    where B = H'MPM

The pedestal b is the read noise's variance in Poisson units. The division by B1 lets the estimate
extend beyond the stack (Bertero and Boccacci 2005). Each step starts from an extrapolation of the
last two estimates, with the momentum (k - 1) / (k + 2).
"""

import math
from dataclasses import dataclass

from w2s.core.array_types import BoolArray, Float32Array
from w2s.deconvolution.backend import Array, Backend
from w2s.deconvolution.convolution import Convolution, Grid

# A voxel that sends less than this fraction of its light into the stack converges more slowly.
_MIN_SENSITIVITY = 0.05
_MIN_UPDATE_FACTOR = 0.2
_MIN_EXTRAPOLATION_FACTOR = 0.3
# Keeps the estimate out of the subnormal range, where arithmetic is slow. The peak is about 1.
_MIN_VALUE = 1e-9
# A fraction of the Newton step, since the estimate responds to the same residual.
_BACKGROUND_STEP = 0.4


@dataclass(frozen=True, eq=False)
class Observation:
    """A stack (Z, Y, X) above the camera offset, in units of about its peak.

    Attributes
    ----------
    pedestal
        The noise variance is proportional to the intensity plus this.
    is_measured
        False where a voxel holds no measurement; None if all do.
    is_saturated
        True where a voxel's value is only a lower bound; None if none is.
    """

    pixels: Float32Array
    pedestal: float
    is_measured: BoolArray | None = None
    is_saturated: BoolArray | None = None


class RichardsonLucy:
    """Improves an estimate of the specimen behind `observation`.

    Without `is_preconditioned`, the iteration also fits a uniform background. It then restores the
    intensities that an inexact PSF or offset has biased.
    """

    def __init__(
        self,
        observation: Observation,
        grid: Grid,
        convolution: Convolution,
        backend: Backend,
        *,
        is_preconditioned: bool = True,
    ) -> None:
        self._is_preconditioned, self._background = is_preconditioned, 0.0
        self._grid, self._convolution, self._backend = grid, convolution, backend
        self._pedestal = observation.pedestal
        self._pixels = backend.upload_array(observation.pixels)
        self._is_measured, self._is_saturated = (
            None if mask is None else backend.upload_array(mask)
            for mask in (observation.is_measured, observation.is_saturated)
        )
        plane_size = grid.period[0] * grid.period[1]
        self._stack_spans = backend.split_axis(grid.stack_shape[0], plane_size)
        self._estimate_spans = backend.split_axis(grid.estimate_shape[0], plane_size)

    def run_iterations(self, start: Float32Array, count: int) -> tuple[Float32Array, list[float]]:
        """Return the estimate after `count` iterations, and the misfit before each.

        The misfit is the mean of (y - Hx)^2 / (Hx + b). `start` is overwritten.
        """
        backend, convolution, xp = self._backend, self._convolution, self._backend.xp
        step_sizes = self._compute_step_sizes()
        estimate = backend.upload_array(start)
        extrapolated = xp.asarray(estimate, copy=True)
        backend.run_chunks(
            lambda span: convolution.store_planes(span, estimate[span, ...]), self._estimate_spans
        )

        def update_planes(span: slice) -> None:
            updated = convolution.load_planes(span, self._grid.period)
            updated *= step_sizes[span, ...]
            updated += 1
            updated = xp.maximum(updated, _MIN_UPDATE_FACTOR)
            updated *= extrapolated[span, ...]
            updated += _MIN_VALUE
            change = updated - estimate[span, ...]
            estimate[span, ...] = updated
            if len(misfits) < count:
                change *= (len(misfits) - 1) / (len(misfits) + 2)
                change += updated
                updated *= _MIN_EXTRAPOLATION_FACTOR
                extrapolated[span, ...] = planes = xp.maximum(change, updated)
                convolution.store_planes(span, planes)

        misfits: list[float] = []
        for _ in range(count):
            convolution.filter_spectra(is_transposed=False)
            sums = backend.run_chunks(self._store_relative_residual, self._stack_spans)
            misfit, gradient, curvature = (float(sum(terms)) for terms in zip(*sums, strict=True))
            misfits.append(misfit / math.prod(self._grid.stack_shape))
            if curvature:
                self._background += _BACKGROUND_STEP * gradient / curvature
            convolution.filter_spectra(is_transposed=True)
            backend.run_chunks(update_planes, self._estimate_spans)
        return backend.download_array(estimate), misfits

    def _store_relative_residual(self, span: slice) -> tuple[Array, Array, Array]:
        """Replace the predicted planes at `span` with their residual.

        Return their misfit, and its gradient and curvature with respect to the background.
        """
        xp, pixels = self._backend.xp, self._pixels[span, ...]
        predicted = self._convolution.load_planes(span, self._grid.stack_shape)
        if self._background:
            predicted += self._background
        residual = pixels - predicted
        if self._is_saturated is not None:
            residual *= ~self._is_saturated[span, ...] | (residual > 0)
        if self._is_measured is not None:
            residual *= self._is_measured[span, ...]
        # Half the measurement bounds the ratio where the prediction is far too low.
        variance = xp.maximum(predicted, 0.5 * xp.abs(pixels))
        variance += self._pedestal
        relative = residual / variance
        self._store_preconditioned(span, relative)
        residual *= relative
        if self._is_preconditioned:
            return xp.sum(residual), 0, 0
        return xp.sum(residual), xp.sum(relative), xp.sum(1 / variance)

    def _store_preconditioned(self, span: slice, planes: Array) -> None:
        if self._is_preconditioned:
            planes = self._convolution.precondition_planes(planes)
        if self._is_measured is not None:
            planes *= self._is_measured[span, ...]
        self._convolution.store_planes(span, planes)

    def _compute_step_sizes(self) -> Array:
        """Return 1 / B1."""
        backend, convolution, xp = self._backend, self._convolution, self._backend.xp
        step_sizes = xp.empty(self._grid.estimate_shape, dtype=xp.float32, device=backend.device)

        def store_mask(span: slice) -> None:
            mask = xp.ones_like(self._pixels[span, ...])
            if self._is_measured is not None:
                mask *= self._is_measured[span, ...]
            self._store_preconditioned(span, mask)

        def load_step_sizes(span: slice) -> None:
            sensitivity = convolution.load_planes(span, self._grid.period)
            step_sizes[span, ...] = 1 / xp.maximum(sensitivity, _MIN_SENSITIVITY)

        backend.run_chunks(store_mask, self._stack_spans)
        convolution.filter_spectra(is_transposed=True)
        backend.run_chunks(load_step_sizes, self._estimate_spans)
        return step_sizes
