"""Prepares a data set from image files."""

import shutil
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from w2s import io
from w2s.core.errors import InputError, OutputError, SettingError
from w2s.datasets import matching
from w2s.datasets.averaging import Moments
from w2s.datasets.dataset import MANIFEST_NAME, Dataset, DatasetItem, get_plane_path
from w2s.datasets.directories import iterate_plane_sources, open_images
from w2s.datasets.raw_sim import ReconstructFunction, reconstruct_all
from w2s.datasets.source import ItemSource
from w2s.datasets.splits import split_by_field, split_by_rows
from w2s.datasets.w2s_layouts import W2SEdition, find_edition
from w2s.io.atomic import PathLike
from w2s.metrics import measure_registration

THREAD_COUNT = 4
MAX_SWAP_CHECK_PAIRS = 12


@dataclass(frozen=True)
class _StoreResult:
    items: list[DatasetItem]
    moments: Moments
    error: matching.UnusableItemError | None = None


def prepare(
    inputs: PathLike,
    targets: PathLike | None = None,
    *,
    output: PathLike,
    bursts: bool = False,
    reconstruct: ReconstructFunction | None = None,
    axes: str | None = None,
    as_published: bool = False,
    overwrite: bool = False,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> Dataset:
    """Average, register, match and split images, and write them as a data set in `output`.

    Parameters
    ----------
    inputs
        W2S in any of its published layouts, or a directory or file of widefield or noisy images.
    targets
        The corresponding SIM or clean images, 1 to 4 times as large. Without them, `inputs` are
        bursts, raw SIM stacks, or noisy images for self-supervised training.
    bursts
        Each input repeats one exposure. Implied if an input has one more axis than its target.
    reconstruct
        A function such as `w2s.reconstruct_sim`, if `targets` are raw SIM stacks. Without
        `targets`, it is applied to `inputs`, and the mean of each stack is its widefield image.
    axes
        The axes of the inputs, for files without axis metadata.
    as_published
        Follow the paper's protocol: W2S's own values and split, with no registration or checks.
    """
    input_paths = [Path(path) for path in (inputs, targets) if path is not None]
    _check_output(Path(output), input_paths, overwrite)
    edition = None if targets or reconstruct else find_edition(input_paths[0])
    if as_published and not edition:
        raise SettingError(f"`as_published=True` requires a W2S download; {inputs} is not one.")
    all_series = (
        []
        if edition
        else list(open_images(input_paths[0], input_paths[1] if targets else None, axes))
    )

    with io.write_atomically(output, overwrite=overwrite) as directory:
        scratch_directory, exclusions = directory / "reconstructed", dict[str, str]()
        if reconstruct:
            all_series, exclusions = reconstruct_all(
                all_series, reconstruct, scratch_directory, progress
            )
        edition = edition or W2SEdition(
            " and ".join(path.resolve().name for path in input_paths),
            [source for series in all_series for source in iterate_plane_sources(series, bursts)],
            None,
        )
        scale = _check_sources(edition.sources)
        results = _store_sources(edition.sources, directory, as_published, progress)
        items = [item for result in results for item in result.items]
        exclusions |= _explain_exclusions(edition.sources, results)
        shutil.rmtree(scratch_directory, ignore_errors=True)
        if not items:
            raise InputError(_explain_empty_dataset(exclusions))
        moments = sum((result.moments for result in results), Moments())
        mean, std = (as_published and edition.normalization) or (moments.mean, moments.std)
        items = items if as_published else split_by_field(items)
        dataset = Dataset(
            directory, edition.name, scale, mean, std, as_published, (*items,), exclusions
        )
        dataset.save_manifest()
    return replace(dataset, folder=Path(output))


def _explain_empty_dataset(exclusions: dict[str, str]) -> str:
    for name, reason in exclusions.items():
        return f"None of the images can be used. For example, {name}: {reason}."
    return "These images have only transmitted-light channels."


def _check_output(output: Path, input_paths: list[Path], overwrite: bool) -> None:
    io.check_output_path(output, overwrite)
    if any(path.resolve().is_relative_to(output.resolve()) for path in input_paths):
        raise OutputError(f"{output} contains the input images. Choose another `output`.")
    is_empty = output.is_dir() and not any(output.iterdir())
    if output.exists() and not is_empty and not (output / MANIFEST_NAME).is_file():
        raise OutputError(f"{output} exists and is not a data set. Choose another `output`.")


def _check_sources(sources: list[ItemSource]) -> int:
    """Check that names are unique and scales equal, and return the scale."""
    for name, count in Counter(source.item.name.casefold() for source in sources).items():
        if count > 1:
            raise InputError(f"Two planes would have the name {name}. Rename one of the files.")
    name_by_scale = {source.scale: source.item.name for source in sources if source.scale}
    if len(name_by_scale) > 1:
        scale_list = ", ".join(f"{scale}x for {name}" for scale, name in name_by_scale.items())
        raise InputError(
            f"The targets differ in scale: {scale_list}. Prepare each scale separately."
        )
    return next(iter(name_by_scale), 1)


def _store_sources(
    sources: list[ItemSource],
    directory: Path,
    as_published: bool,
    progress: Callable[[float, float], None],
) -> list[_StoreResult]:
    is_single_field = not as_published and len({source.item.field for source in sources}) == 1
    store_source = partial(
        _store_source,
        directory=directory,
        as_published=as_published,
        is_single_field=is_single_field,
    )
    results: list[_StoreResult] = []
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        for result in pool.map(store_source, sources):
            results.append(result)
            progress(len(results), len(sources))
    return results


def _store_source(
    source: ItemSource, directory: Path, as_published: bool, is_single_field: bool
) -> _StoreResult:
    try:
        planes = source.read_planes()
        matched = matching.match_target(source.item, planes, as_published=as_published)
    except matching.UnusableItemError as error:
        # Copy the error, because its traceback keeps the planes in memory.
        return _StoreResult([], Moments(), type(error)(str(error)))
    parts = split_by_rows(*matched) if is_single_field else [matched]
    for item, levels in parts:
        for level, plane in levels.items():
            path = get_plane_path(directory, item.name, level)
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, np.ascontiguousarray(plane, np.float32))
    return _StoreResult([item for item, _ in parts], planes.moments)


def _explain_exclusions(sources: list[ItemSource], results: list[_StoreResult]) -> dict[str, str]:
    """Return the reason for each excluded source. Mismatched pairs are tested for swapped files."""
    failures = [
        (source, result.error)
        for source, result in zip(sources, results, strict=True)
        if result.error
    ]
    reasons = {source.item.name: str(error) for source, error in failures}
    mismatched = [
        source for source, error in failures if isinstance(error, matching.TargetMismatchError)
    ]
    pairs = {}
    for source in mismatched[:MAX_SWAP_CHECK_PAIRS]:
        planes = source.read_planes()
        if level_pair := matching.get_input_and_target_levels(planes):
            pairs[source.item.name] = [planes.levels[level] for level in level_pair]
    for name, (input_plane, target) in pairs.items():
        for other_name, (other_plane, _) in pairs.items():
            is_comparable = other_name != name and other_plane.shape == input_plane.shape
            if is_comparable and matching.shows_same_field(
                measure_registration(target, other_plane), other_plane.shape
            ):
                reasons[name] = f"its target shows {other_name}, so the files are probably swapped"
    return reasons
