"""The record of a run's validations."""

from statistics import fmean

HistoryEntry = dict[str, float]
"""One validation: "step", "seconds", the mean "loss" since the previous one, and scores in dB."""


def get_scores(entry: HistoryEntry) -> dict[str, float]:
    return {name: value for name, value in entry.items() if name not in ("step", "seconds", "loss")}


def compute_mean_score(entry: HistoryEntry) -> float:
    return fmean(get_scores(entry).values())
