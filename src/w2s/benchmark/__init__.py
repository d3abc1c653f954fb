"""The W2S benchmark: denoisers, super-resolution networks, their chains and joint models."""

from w2s.benchmark.preset import Preset, load_preset
from w2s.benchmark.results import BenchmarkResults, ResultRow, read_results
from w2s.benchmark.runner import run

__all__ = ["BenchmarkResults", "Preset", "ResultRow", "load_preset", "read_results", "run"]
