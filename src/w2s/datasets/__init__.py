"""Prepares and opens data sets for training and benchmarks, from a user's files or from W2S."""

from w2s.datasets.dataset import CLEAN, SIM, Dataset, DatasetItem, open_dataset
from w2s.datasets.preparation import prepare

__all__ = ["CLEAN", "SIM", "Dataset", "DatasetItem", "open_dataset", "prepare"]
