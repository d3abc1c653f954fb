"""The search for each angle's wave vector and phase steps."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from w2s.core.errors import InputError
from w2s.sim.frame_spectra import BandCorrelator, CorrelationMap, FrameSpectra
from w2s.sim.overlap import BandOverlap, VectorMatch
from w2s.sim.phases import compute_harmonic_purity, fit_phase_steps
from w2s.sim.shared_period import MAX_PERIOD_RATIO, compute_period_ratio, find_shared_period_vectors

TOLERANCE = 0.002
"""The maximum accepted error bound of a wave vector, in cycles per pixel."""

_HIGH_PEAK_HEIGHT = 10.0
_FALSE_ALARM_PROBABILITY = 3e-4
_MIN_ISOLATED_PEAK_HEIGHT = 8.0
# A correlation height that noise does not reach.
_MIN_RIDGE_HEIGHT = 5.0
_CANDIDATE_COUNT = 6
_RIDGE_CANDIDATE_COUNT = 48
_SHARED_PERIOD_CANDIDATE_COUNT = 16
# With more significant peaks at one angle, the true one may be missing from the candidates.
_MAX_SIGNIFICANT_PEAK_COUNT = 4
_SIDE_PEAK_COUNT = 6
_SIDE_LOBE_RADIUS_BINS = 4
# In bins. The standard error of a side lobe exceeds this.
_MAIN_LOBE_ERROR_BINS = 0.02
_MAX_ITERATIONS = 12
# The evidence by which a vector must exceed every competing vector.
_EVIDENCE_MARGIN = 7.0
_MIN_PURITY = 0.62
# The evidence required for a vector that is already known to about one bin.
_MIN_CONFIRMATION_EVIDENCE = 8.0

_LOW_SIGNAL_ADVICE = (
    "If these are raw SIM frames, set `pattern` to one measured on a brighter or denser specimen."
)
_FRAME_LAYOUT_ADVICE = "Check `angles`, `phases` and `frame_order`."


class PatternNotFoundError(InputError):
    """The frames do not show a line pattern clearly enough for reconstruction."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason)
        self.advice = advice


class AmbiguousPatternError(PatternNotFoundError):
    """Several wave vectors fit the frames of one angle."""


class PeriodMismatchError(PatternNotFoundError):
    """The best wave vectors of the angles differ in period."""


class UnsupportedPatternError(PatternNotFoundError):
    """The illumination is not a line pattern, as in hexagonal or lattice SIM."""


class PatternMismatchError(PatternNotFoundError):
    """The frames contradict the pattern that was given."""


@dataclass(frozen=True)
class WaveVectorEstimate:
    """One angle's first-order vector, and the match of each order that supports it."""

    vector: complex
    evidence: float
    standard_error: float
    matches: dict[int, VectorMatch]
    smooth: bool

    @property
    def dominant_order(self) -> int:
        """The order with the most evidence."""
        return max(self.matches, key=lambda order: self.matches[order].evidence)

    @property
    def significance(self) -> float:
        """The evidence in standard deviations of a normal distribution."""
        return math.sqrt(2 * self.evidence)


class PatternSearch:
    """The search for stripes in one set of frames."""

    def __init__(self, spectra: FrameSpectra) -> None:
        self.spectra = spectra
        self._correlator = BandCorrelator(spectra)
        self._angle_count, phases = spectra.frames.shape[:2]
        self._orders = range(1, min((phases - 1) // 2, 2) + 1)
        self._min_evidence = math.log(math.prod(spectra.shape) / _FALSE_ALARM_PROBABILITY)
        self.maps: list[dict[int, CorrelationMap]] = []

    def find_wave_vectors(self) -> list[tuple[WaveVectorEstimate, NDArray[np.float64]]]:
        """Return each angle's estimate and phase steps, or raise `PatternNotFoundError`."""
        try:
            return self._verify_estimates(map(self._estimate_wave_vector, range(self._angle_count)))
        except AmbiguousPatternError, PeriodMismatchError:
            if not (estimates := self._select_by_shared_period()):
                raise
        return self._verify_estimates(estimates)

    def _compute_maps(self, angle: int) -> None:
        """Extend `maps` to `angle`. Frames that fail at the first angle need no others."""
        for index in range(len(self.maps), angle + 1):
            self.maps.append(
                {order: self._correlator.compute_map(index, order) for order in self._orders}
            )

    def _verify_estimates(
        self, estimates: Iterable[WaveVectorEstimate]
    ) -> list[tuple[WaveVectorEstimate, NDArray[np.float64]]]:
        """Check the estimate of each angle, and pair it with its phase steps."""
        results = []
        for angle, estimate in enumerate(estimates):
            self._check_significance(angle, estimate)
            self._check_orders(angle, estimate)
            results.append((estimate, self._measure_phase_steps(angle, estimate)))
        self._check_angles([estimate for estimate, _ in results])
        return results

    def _estimate_wave_vector(self, angle: int) -> WaveVectorEstimate:
        """Refine the highest peak if it is isolated, otherwise compare all candidate peaks."""
        self._compute_maps(angle)
        peaks = {
            order: correlation_map.find_peaks(2)
            for order, correlation_map in self.maps[angle].items()
        }
        order = max(peaks, key=lambda order: peaks[order][0][0])
        (height, peak), (next_height, _) = peaks[order]
        isolated: list[WaveVectorEstimate] = []
        if height > max(_MIN_ISOLATED_PEAK_HEIGHT, 1.6 * next_height):
            best = max(self._evaluate_peak(angle, order, peak), key=_get_evidence)
            if best.evidence > self._min_evidence:
                best = self._find_main_lobe(angle, best)
                if self._compute_error_bound(angle, best) < TOLERANCE:
                    return best
                isolated.append(best)
        best, estimates = self._compare_candidates(angle, isolated, _CANDIDATE_COUNT)
        if (
            height > _MIN_RIDGE_HEIGHT
            and best.evidence > self._min_evidence / 2
            and not self._is_acceptable(angle, best)
        ):
            # A single bright filament forms a ridge whose local maxima exceed the true peak.
            best, estimates = self._compare_candidates(angle, isolated, _RIDGE_CANDIDATE_COUNT)
        self._check_ambiguity(angle, best, estimates, bool(isolated))
        return best

    def _select_by_shared_period(self) -> list[WaveVectorEstimate]:
        """Return the only significant peaks that share a period, refined, or an empty list."""
        peaks = []
        for angle in range(self._angle_count):
            self._compute_maps(angle)
            candidates = self._evaluate_highest_peaks(angle, _SHARED_PERIOD_CANDIDATE_COUNT)
            peaks.append(self._select_significant_peaks(candidates))
            if not 0 < len(peaks[-1]) <= _MAX_SIGNIFICANT_PEAK_COUNT:
                return []
        vectors = find_shared_period_vectors([list(by_vector) for by_vector in peaks])
        estimates = []
        for angle, vector in enumerate(vectors or []):
            lobes = peaks[angle][vector]
            estimates.append(self._refine_candidate(angle, lobes[0]))
            self._check_ambiguity(angle, estimates[-1], lobes, has_isolated_peak=False)
        return estimates

    def _select_significant_peaks(
        self, candidates: list[WaveVectorEstimate]
    ) -> dict[complex, list[WaveVectorEstimate]]:
        """Group the significant `candidates` by their peak's vector, with the best lobe first."""
        peaks: dict[complex, list[WaveVectorEstimate]] = {}
        for candidate in sorted(candidates, key=_get_evidence, reverse=True):
            if candidate.evidence > self._min_evidence:
                nearby = (
                    peak
                    for peak in peaks
                    if self._compute_distance_bins(peak, candidate.vector) < _SIDE_LOBE_RADIUS_BINS
                )
                peaks.setdefault(next(nearby, candidate.vector), []).append(candidate)
        return peaks

    def _check_ambiguity(
        self,
        angle: int,
        best: WaveVectorEstimate,
        candidates: list[WaveVectorEstimate],
        has_isolated_peak: bool,
    ) -> None:
        competitors = [
            candidate
            for candidate in candidates
            if candidate.evidence > self._min_evidence
            and self._compute_distance_bins(candidate.vector, best.vector) > 1.8
        ]
        if not has_isolated_peak and self._is_acceptable(angle, best):
            competitors += self._evaluate_side_lobes(angle, best)
        if max(map(_get_evidence, competitors), default=-np.inf) > best.evidence - _EVIDENCE_MARGIN:
            raise AmbiguousPatternError(
                f"The SIM pattern at angle {angle + 1} is ambiguous: several wave vectors fit, "
                "because the specimen is too periodic or too sparse.",
                _LOW_SIGNAL_ADVICE,
            )

    def _compare_candidates(
        self, angle: int, isolated: list[WaveVectorEstimate], count: int
    ) -> tuple[WaveVectorEstimate, list[WaveVectorEstimate]]:
        """Evaluate the `count` highest peaks per order. Return the best, refined, and all."""
        estimates = isolated + [
            estimate
            for estimate in self._evaluate_highest_peaks(angle, count)
            # Skip the side lobes of an isolated peak: with distorted stripes they match equally
            # well.
            if not any(
                1.2
                < self._compute_distance_bins(estimate.vector, other.vector)
                < _SIDE_LOBE_RADIUS_BINS
                for other in isolated
            )
        ]
        best = max(estimates, key=_get_evidence)
        if best.evidence > self._min_evidence / 2:
            best = self._refine_candidate(angle, best)
        return best, estimates

    def _evaluate_highest_peaks(self, angle: int, count: int) -> list[WaveVectorEstimate]:
        return [
            estimate
            for order in self._orders
            for _, peak in self._correlator.compute_map(angle, order, oversampling=2).find_peaks(
                count
            )
            for estimate in self._evaluate_peak(angle, order, peak)
        ]

    def _refine_candidate(self, angle: int, estimate: WaveVectorEstimate) -> WaveVectorEstimate:
        estimate = self._find_main_lobe(angle, estimate)
        for smooth in (False, True):
            estimate = self._refine_iteratively(angle, estimate, smooth)
        return estimate

    def _find_main_lobe(self, angle: int, estimate: WaveVectorEstimate) -> WaveVectorEstimate:
        """Move to the main lobe. With few objects, the highest peak may be a side lobe."""
        if self._compute_distance_bins(estimate.standard_error, 0) < _MAIN_LOBE_ERROR_BINS:
            return estimate
        best = max(self._evaluate_side_lobes(angle, estimate), key=_get_evidence, default=estimate)
        return best if best.evidence > 1.5 * estimate.evidence else estimate

    def _evaluate_side_lobes(
        self, angle: int, estimate: WaveVectorEstimate
    ) -> list[WaveVectorEstimate]:
        """Refine the high bins around `estimate`, omitting those that converge back to it."""
        order = estimate.dominant_order
        side_peaks = self.maps[angle][order].find_side_peaks(
            order * estimate.vector, _SIDE_PEAK_COUNT
        )
        lobes = [
            self._evaluate_vector(angle, order, vector / order, False) for vector in side_peaks
        ]
        min_distance = max(TOLERANCE, 1 / order / min(self.spectra.shape))
        return [other for other in lobes if abs(other.vector - estimate.vector) > min_distance]

    def _evaluate_peak(self, angle: int, order: int, peak: complex) -> list[WaveVectorEstimate]:
        """Evaluate `peak` and its aliases. Stripes with a period under two pixels are aliased."""
        max_frequency = 1.25 * self.spectra.estimate_cutoff(abs(peak))
        aliases = [peak + shift for shift in (1, -1, 1j, -1j) if abs(peak + shift) < max_frequency]
        return [
            self._evaluate_vector(angle, order, vector / order, False)
            for vector in (peak, *aliases)
        ]

    def _evaluate_vector(
        self, angle: int, order: int, vector: complex, smooth: bool
    ) -> WaveVectorEstimate:
        """Refine the first-order `vector` on one `order`, then add the orders that agree."""
        dominant_match = self._create_overlap(angle, order, vector, smooth).refine_vector()
        matches = {order: dominant_match}
        if dominant_match.evidence > _MIN_CONFIRMATION_EVIDENCE / 2:
            for other_order in set(self._orders) - {order}:
                match = self._create_overlap(
                    angle, other_order, dominant_match.vector / order, smooth
                ).refine_vector()
                if match.evidence > _MIN_CONFIRMATION_EVIDENCE:
                    matches[other_order] = match
        return _combine_matches(_select_consistent_matches(matches), smooth)

    def _refine_iteratively(
        self, angle: int, best: WaveVectorEstimate, smooth: bool
    ) -> WaveVectorEstimate:
        """Refine until convergence. A thin filament forms a ridge whose maximum may be far away."""
        current = best
        for _ in range(_MAX_ITERATIONS):
            previous, current = (
                current,
                self._evaluate_vector(angle, current.dominant_order, current.vector, smooth),
            )
            if self._compute_distance_bins(current.vector, previous.vector) < 0.3:
                break
        else:
            return best if smooth else replace(current, standard_error=1.0)
        is_better = (
            current.evidence > self._min_evidence and current.standard_error < best.standard_error
        )
        return current if is_better or not smooth else best

    def _compute_error_bound(self, angle: int, estimate: WaveVectorEstimate) -> float:
        """Return the error bound of the wave vector, in cycles per pixel.

        For a high peak, the scatter is due more to distorted stripes than to noise, and
        overestimates the error of the mean vector, so the bound is 3 standard errors instead of 4.
        """
        height = self.maps[angle][estimate.dominant_order].get_height_near(
            estimate.dominant_order * estimate.vector
        )
        return min((3 if height > _HIGH_PEAK_HEIGHT else 4) * estimate.standard_error, 0.5)

    def _is_acceptable(self, angle: int, estimate: WaveVectorEstimate) -> bool:
        return (
            estimate.evidence > self._min_evidence
            and self._compute_error_bound(angle, estimate) < TOLERANCE
        )

    def _compute_distance_bins(self, first: complex, second: complex) -> float:
        return abs(first - second) * min(self.spectra.shape)

    def _create_overlap(self, angle: int, order: int, vector: complex, smooth: bool) -> BandOverlap:
        cutoff = self.spectra.estimate_cutoff(
            get_finest_linear_frequency(self.spectra, abs(vector), order)
        )
        return BandOverlap(self.spectra, angle, order, order * vector, cutoff, smooth)

    def _measure_phase_steps(self, angle: int, estimate: WaveVectorEstimate) -> NDArray[np.float64]:
        overlaps = {
            m: self._create_overlap(angle, m, estimate.vector, estimate.smooth)
            for m in estimate.matches
        }
        responses = {
            m: overlap.measure_frame_responses()
            for m, overlap in overlaps.items()
            if not overlap.is_empty
        }
        if (
            max((compute_harmonic_purity(values, m) for m, values in responses.items()), default=0)
            < _MIN_PURITY
        ):
            raise PatternNotFoundError(
                f"The SIM pattern at angle {angle + 1} does not shift in phase from frame to "
                "frame.",
                _FRAME_LAYOUT_ADVICE,
            )
        return fit_phase_steps(responses)

    def _check_significance(self, angle: int, estimate: WaveVectorEstimate) -> None:
        if estimate.evidence < self._min_evidence:
            raise PatternNotFoundError(
                f"No SIM pattern found at angle {angle + 1}: the highest correlation peak has a "
                f"significance of {estimate.significance:.1f}, and "
                f"{math.sqrt(2 * self._min_evidence):.1f} is required.",
                _LOW_SIGNAL_ADVICE,
            )
        if (error_bound := self._compute_error_bound(angle, estimate)) > TOLERANCE:
            raise PatternNotFoundError(
                f"The SIM pattern at angle {angle + 1} is too weak or covers too little of the "
                f"field: its wave vector is uncertain by {error_bound:.4f} cycles per pixel.",
                _LOW_SIGNAL_ADVICE,
            )

    def _check_orders(self, angle: int, estimate: WaveVectorEstimate) -> None:
        """Check that the peaks of all orders are multiples of one vector, as in a line pattern."""
        for order, correlation_map in self.maps[angle].items():
            height, _ = correlation_map.find_peaks(1)[0]
            harmonic_height = max(
                correlation_map.get_height_near(multiple * estimate.vector)
                for multiple in range(-4, 5)
            )
            other_heights = (
                other_map.find_peaks(1)[0][0]
                for other_order, other_map in self.maps[angle].items()
                if other_order != order
            )
            if height > max(
                _MIN_ISOLATED_PEAK_HEIGHT,
                2 * harmonic_height,
                0.5 * max(other_heights, default=np.inf),
            ):
                raise UnsupportedPatternError(
                    "The frames show stripes in several directions at once, as in hexagonal or "
                    "lattice SIM. Only line patterns can be reconstructed."
                )

    def _check_angles(self, estimates: list[WaveVectorEstimate]) -> None:
        """Check that the angles have distinct wave vectors and similar periods."""
        for (angle, estimate), (other_angle, _) in permutations(enumerate(estimates), 2):
            order, vectors = estimate.dominant_order, (estimate.vector, -estimate.vector)
            min_height = max(
                4.5, 0.6 * self.maps[angle][order].get_height_near(order * estimate.vector)
            )
            shared_vectors = [
                k
                for k in vectors
                if self.maps[other_angle][order].get_height_near(order * k) > min_height
            ]
            if any(
                self._evaluate_vector(other_angle, order, k, False).evidence > self._min_evidence
                for k in shared_vectors
            ):
                raise PatternNotFoundError(
                    f"Angles {angle + 1} and {other_angle + 1} have the same pattern orientation.",
                    _FRAME_LAYOUT_ADVICE,
                )
        period_ratio = compute_period_ratio([estimate.vector for estimate in estimates])
        is_highly_significant = min(map(_get_evidence, estimates)) > 2 * self._min_evidence
        if period_ratio > (1.5 if is_highly_significant else MAX_PERIOD_RATIO):
            period_list = ", ".join(f"{1 / abs(estimate.vector):.1f}" for estimate in estimates)
            raise PeriodMismatchError(
                f"The pattern period differs between angles: {period_list} pixels.",
                _FRAME_LAYOUT_ADVICE,
            )


def get_finest_linear_frequency(spectra: FrameSpectra, frequency: float, order: int) -> float:
    """Return the highest frequency up to `order` that the illumination itself can contain.

    Illumination passes the objective, so it is limited to about the cut-off. Higher orders are
    harmonics of a nonlinear dye response.
    """
    three_beams = order > 1 and 2 * frequency < 1.3 * (
        spectra.cutoff or 1.3 * spectra.signal_edge_frequency
    )
    return 2 * frequency if three_beams else frequency


def _get_evidence(estimate: WaveVectorEstimate) -> float:
    return estimate.evidence


def _select_consistent_matches(matches: dict[int, VectorMatch]) -> dict[int, VectorMatch]:
    """Keep the strongest order and those that agree with it. The others converged to side lobes."""
    dominant_order, best = max(matches.items(), key=lambda item: item[1].evidence)
    return {
        order: match
        for order, match in matches.items()
        if abs(match.vector / order - best.vector / dominant_order)
        < max(
            TOLERANCE,
            4 * math.hypot(match.standard_error / order, best.standard_error / dominant_order),
        )
    }


def _combine_matches(matches: dict[int, VectorMatch], smooth: bool) -> WaveVectorEstimate:
    """Average the first-order vectors of all `matches`, weighted by their precision."""
    precisions = np.array([m**2 * match.precision for m, match in matches.items()])
    precisions += np.eye(2)
    vectors = np.array([[match.vector / m] for m, match in matches.items()]).view(np.float64)
    total = precisions.sum(axis=0)
    kx, ky = np.linalg.solve(total, np.einsum("mij,mj->i", precisions, vectors))
    evidence = sum(
        match.evidence for match in matches.values()
    ) - _MIN_CONFIRMATION_EVIDENCE / 2 * (len(matches) - 1)
    error = max(np.linalg.eigvalsh(total)[0], 1) ** -0.5
    return WaveVectorEstimate(complex(kx, ky), evidence, float(error), matches, smooth)
