"""Checks of an input and its result that need no ground truth."""

Z_SCORE_THRESHOLD = 3.5
"""A disagreement with the data is flagged beyond this many standard deviations of the noise."""
