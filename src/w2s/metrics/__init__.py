"""Scores of a result against a measured target, and the registration that precedes them."""

from w2s.metrics.registration import (
    Registration,
    apply_registration,
    compute_scale_factor,
    measure_registration,
    register_target,
)
from w2s.metrics.scores import (
    Score,
    average_scores,
    compute_fitted_psnr,
    compute_fitted_score,
    compute_paper_score,
    fit_intensity,
)

__all__ = [
    "Registration",
    "Score",
    "apply_registration",
    "average_scores",
    "compute_fitted_psnr",
    "compute_fitted_score",
    "compute_paper_score",
    "compute_scale_factor",
    "fit_intensity",
    "measure_registration",
    "register_target",
]
