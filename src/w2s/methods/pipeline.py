"""Composes the wrappers around a method, in their required order."""

from w2s.core.array_types import Float32Array
from w2s.estimation.channel_statistics import ChannelStatistics
from w2s.method import Method, MethodSpec
from w2s.methods.batching import Batching
from w2s.methods.dark_frames import DarkSubtraction
from w2s.methods.defects import DefectCorrection
from w2s.methods.interpolation import Interpolation, OutputInterpolation
from w2s.methods.plane_statistics import PerPlaneStatistics
from w2s.methods.temporal_fusion import TemporalFusion
from w2s.physics.noise import NoiseModel

UNMEASURED_STATISTICS = ChannelStatistics(NoiseModel(0.0, 0.0), background=0.0, peak=0.0)
"""The statistics of an unselected channel, whose pipeline does not use them."""


def build_pipeline(
    method: Method,
    *,
    interpolation_scale: int = 1,
    fusion_axis: str | None = None,
    fixed_pattern: Float32Array | None = None,
) -> Method:
    """Wrap `method` for one selected channel. Each wrapper runs before the ones that it encloses.

    Parameters
    ----------
    interpolation_scale
        The factor by which the outputs of `method` are interpolated.
    fusion_axis
        The axis along which adjacent planes are fused, for a "YX" method.
    fixed_pattern
        The camera's fixed pattern (Y, X), to be subtracted.
    """
    pipeline: Method = Batching(method)
    if interpolation_scale > 1:
        pipeline = OutputInterpolation(pipeline, interpolation_scale)
    if fusion_axis:
        pipeline = TemporalFusion(pipeline, fusion_axis)
    if not method.spec.stack_axis:  # a volume or a series is processed with one noise model
        pipeline = PerPlaneStatistics(pipeline)
    return add_corrections(pipeline, fixed_pattern)


def add_corrections(method: Method, fixed_pattern: Float32Array | None) -> Method:
    """Correct the camera's `fixed_pattern` and all defects before `method` runs."""
    pipeline = DefectCorrection(method)
    return pipeline if fixed_pattern is None else DarkSubtraction(pipeline, fixed_pattern)


def build_unselected_pipeline(spec: MethodSpec) -> Method:
    """Return the method that interpolates an unselected channel to match the outputs of `spec`."""
    return DefectCorrection(Interpolation(spec.lateral_scale, spec.outputs), nonfinite_only=True)
