"""Selection among competing wave vectors, by the period that all angles share.

A stray diffraction order of a grating or an SLM adds stripes that also shift in phase. The OTF
favours them where they are coarse, so in dim frames they can match as well as the pattern does.
Unlike the pattern, they have another period at each angle.
"""

from collections.abc import Sequence
from itertools import product

MAX_PERIOD_RATIO = 1.06
"""The longest period over the shortest, up to which angles count as sharing a period."""


def compute_period_ratio(vectors: Sequence[complex]) -> float:
    """Return the longest period of `vectors` over the shortest."""
    return max(map(abs, vectors)) / min(map(abs, vectors))


def find_shared_period_vectors(candidates: Sequence[Sequence[complex]]) -> list[complex] | None:
    """Return one of each angle's `candidates`, if exactly one such choice shares a period.

    >>> find_shared_period_vectors([[0.2, 0.03j], [0.09, 0.2j]])
    [0.2, 0.2j]
    >>> find_shared_period_vectors([[0.2, 0.09j], [0.09, 0.2j]]) is None
    True
    """
    choices = [
        list(vectors)
        for vectors in product(*candidates)
        if compute_period_ratio(vectors) <= MAX_PERIOD_RATIO
    ]
    return choices[0] if len(choices) == 1 else None
