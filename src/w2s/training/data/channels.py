"""Measures the inputs of a data set as `restore` and `denoise` will measure a user's image."""

from collections import defaultdict
from collections.abc import Sequence

from w2s.datasets.pairs import ImagePair, subsample_pairs
from w2s.estimation.channel_statistics import ChannelStatistics, measure_channel
from w2s.estimation.sampling import CROP_SIDE_PX, SAMPLE_CROP_COUNT
from w2s.jobs.channels import find_cutoff


def measure_channels(pairs: Sequence[ImagePair]) -> list[ChannelStatistics]:
    """Return the statistics of each pair's input. The planes of one stack are measured together."""
    stacks = defaultdict(list)
    for pair in pairs:
        stacks[pair.item.stack, pair.level].append(pair)
    channels = {key: _measure_stack(stack) for key, stack in stacks.items()}
    return [channels[pair.item.stack, pair.level] for pair in pairs]


def _measure_stack(stack: list[ImagePair]) -> ChannelStatistics:
    item = stack[0].item
    cutoff, _ = find_cutoff(item.pixel_size_um, item.na, item.wavelength_nm)
    sample = [
        pair.read_central_crop(2 * CROP_SIDE_PX)[0]
        for pair in subsample_pairs(stack, SAMPLE_CROP_COUNT)
    ]
    return measure_channel(sample, cutoff=cutoff)
