"""Estimation of the pattern's phase in each frame of one angle."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

FrameResponses = tuple[NDArray[np.complex128], float]
"""The complex amplitude of one order in each frame, and its standard error."""

_STEP_PRIOR_STD_RAD = 0.6
# The required reduction in chi-squared. A sparse specimen mimics uneven steps more often than noise
# does.
_CHI_SQUARED_MARGIN = 14.0


def _compute_even_steps(phase_count: int) -> NDArray[np.float64]:
    return 2 * np.pi * np.arange(phase_count, dtype=np.float64) / phase_count


def compute_harmonic_purity(responses: FrameResponses, order: int) -> float:
    """Return the fraction of the variance between frames that even steps of `order` explain."""
    harmonics = np.abs(np.fft.fft(responses[0])) ** 2
    return float(harmonics[order] / (harmonics[1:].sum() or 1))


def fit_phase_steps(responses: Mapping[int, FrameResponses]) -> NDArray[np.float64]:
    """Fit the first order's phase in each frame, up to a constant.

    The responses of order m lie on a circle, at centre + radius exp(i m phase). Even steps are
    returned unless the fit is significantly better.
    """
    phase_count = len(next(iter(responses.values()))[0])
    nominal_steps = _compute_even_steps(phase_count)
    steps = nominal_steps.copy()
    for _ in range(12):
        residuals, jacobian = _linearise_residuals(responses, steps)
        hessian = jacobian.T @ jacobian + np.eye(phase_count) / _STEP_PRIOR_STD_RAD**2
        gradient = jacobian.T @ residuals + (nominal_steps - steps) / _STEP_PRIOR_STD_RAD**2
        steps += np.linalg.solve(hessian, gradient).clip(-0.4, 0.4)
    nominal_chi_squared, fitted_chi_squared = (
        np.sum(_linearise_residuals(responses, candidate)[0] ** 2)
        for candidate in (nominal_steps, steps)
    )
    return (
        steps
        if nominal_chi_squared - fitted_chi_squared > phase_count + _CHI_SQUARED_MARGIN
        else nominal_steps
    )


def _linearise_residuals(
    responses: Mapping[int, FrameResponses], steps: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the residuals from the best-fit circles in standard errors, and their Jacobian."""
    residual_blocks, jacobian_blocks = [], []
    for order, (values, standard_error) in responses.items():
        phasors = np.exp(1j * order * steps)
        basis = np.column_stack([np.ones(len(steps)), phasors])
        pseudoinverse = np.linalg.pinv(basis)
        residual_projector = (
            (np.eye(len(steps)) - basis @ pseudoinverse)
            * 2**0.5
            / (standard_error + 0.005 * values.std() + 1e-30)
        )
        residual_blocks.append(residual_projector @ values)
        jacobian_blocks.append(
            residual_projector * (1j * order * (pseudoinverse @ values)[1] * phasors)
        )
    residuals, jacobian = np.concatenate(residual_blocks), np.concatenate(jacobian_blocks)
    return np.concatenate([residuals.real, residuals.imag]), np.concatenate(
        [jacobian.real, jacobian.imag]
    )
