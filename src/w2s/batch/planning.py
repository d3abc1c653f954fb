"""Turns the sources of a batch into tasks: opens them, and assigns outputs and fingerprints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from w2s import io
from w2s.batch.containers import ContainerOutput, MemberOutput
from w2s.batch.fingerprints import compute_files_digest, compute_fingerprint
from w2s.batch.inputs import get_file_identity, select_series
from w2s.batch.output_paths import (
    CONTAINER_SUFFIX,
    Destination,
    OutputPathRegistry,
    make_unique_stems,
)
from w2s.batch.outputs import ExistingFilePolicy, FileOutput, TaskOutput
from w2s.batch.series_names import build_series_tags
from w2s.batch.settings import BatchSettings
from w2s.batch.sources import InputSource
from w2s.batch.tasks import BatchTask, TaskOutcome
from w2s.core.errors import SettingError, W2SError
from w2s.core.image import Image
from w2s.io.containers import ContainerLayout, build_layout, read_layout
from w2s.io.lazy_pixels import translate_input_errors
from w2s.io.writing import select_compression
from w2s.jobs.job import build_provenance


@dataclass(frozen=True)
class ContainerCompletion:
    """Follows the last task of the input `path`, whose results are in `container`."""

    path: Path
    container: ContainerOutput


# A step of a batch, and its progress weight in input bytes. A `TaskOutcome` is an input that
# cannot be opened.
WeightedStep = tuple[BatchTask | TaskOutcome | ContainerCompletion, float]


@dataclass(frozen=True)
class _OpenedSource:
    """A source with its selected `images` by series index. `layout` is that of an OME-Zarr."""

    source: InputSource
    stem: str
    images: Mapping[int, Image]
    tags: Sequence[str]
    files: Sequence[Path]
    layout: ContainerLayout | None


class BatchPlan:
    """Creating it raises if the outputs cannot hold the results of `sources`."""

    def __init__(self, settings: BatchSettings, sources: Sequence[InputSource]) -> None:
        self.settings, self.sources = settings, sources
        self.destinations = [Destination.parse(path, settings.format) for path in settings.outputs]
        files = [file for source in sources for file in source.files]
        self.path_registry = OutputPathRegistry([*files, *settings.auxiliary_paths])
        self._check_destinations()
        self._fingerprint_values = settings.fingerprint_values
        self._weights = {get_file_identity(file): _get_size(file) + 1 for file in files}
        self.total_weight = sum(self._weights.values())

    def _check_destinations(self) -> None:
        settings = self.settings
        paths = [destination.build_path("result") for destination in self.destinations]
        if len(set(map(get_file_identity, paths))) < len(paths):
            raise SettingError("Two outputs have the same path. Give each output a different path.")
        if settings.format and all(destination.stem for destination in self.destinations):
            self.destinations[0].check_format(settings.format)
        for destination, path in zip(self.destinations, paths, strict=True):
            self.path_registry.check_directory(destination.directory)
            if destination.stem and len(self.sources) > 1 and not _is_one_file_set(self.sources):
                raise SettingError(
                    f"Cannot write {len(self.sources)} inputs to the single file {path}. "
                    "`output` must be a directory."
                )
            io.check_output_path(path, overwrite=True)
            if destination.suffix:
                select_compression(path, settings.compression)

    def iterate_steps(self) -> Iterator[WeightedStep]:
        """Open the inputs in order, so that every run reserves the same output paths."""
        stems = make_unique_stems(self.sources)
        companion_identities: set[object] = set()
        for source, stem in zip(self.sources, stems, strict=True):
            if companion_identities and get_file_identity(source.path) in companion_identities:
                continue
            try:
                opened = self._open_source(source, stem)
                companion_identities.update(map(get_file_identity, opened.files[1:]))
                tasks, containers = self._create_tasks(opened)
            except (W2SError, OSError) as error:
                yield TaskOutcome.from_error(source.path, None, error), self._weigh(source.files)
                continue
            weight = self._weigh(opened.files) / len(tasks)
            tasks.reverse()
            while tasks:  # A finished task, which holds its result, must not stay referenced.
                yield tasks.pop(), weight
            for container in containers:
                yield ContainerCompletion(source.path, container), 0

    def _weigh(self, files: Sequence[Path]) -> float:
        return sum(self._weights.get(get_file_identity(file), 0) for file in files)

    def _open_source(self, source: InputSource, stem: str) -> _OpenedSource:
        all_images = source.read_images()
        images = select_series(source.path, all_images, self.settings.series, self.settings.axes)
        files = list(source.files)
        if not source.sequence:
            identity = get_file_identity(source.path)
            companions = {file for image in images.values() for file in _get_files(image)}
            files += sorted(file for file in companions if get_file_identity(file) != identity)
            self.path_registry.protect_inputs(files[1:])
        layout = None
        if not source.sequence and source.path.is_dir():
            with translate_input_errors(source.path):
                layout = read_layout(source.path)
        return _OpenedSource(source, stem, images, build_series_tags(all_images), files, layout)

    def _create_tasks(self, opened: _OpenedSource) -> tuple[list[BatchTask], list[ContainerOutput]]:
        layouts = [self._choose_layout(opened, destination) for destination in self.destinations]
        digests = _compute_digests(opened)
        outputs: dict[int, list[TaskOutput]] = {series: [] for series in opened.images}
        containers = []
        for index, (destination, layout) in enumerate(zip(self.destinations, layouts, strict=True)):
            records = {
                series: self._build_source_record(opened, series, digests[series], index)
                for series in opened.images
            }
            if layout:
                containers.append(self._create_container(opened, destination, layout, records))
            for series, record in records.items():
                outputs[series].append(
                    MemberOutput(containers[-1], layout.members[series].path)
                    if layout
                    else self._create_file_output(opened, destination, series, record)
                )
        tasks = [
            BatchTask(opened.source, series, opened.tags[series], image, outputs[series])
            for series, image in opened.images.items()
        ]
        return tasks, containers

    def _choose_layout(
        self, opened: _OpenedSource, destination: Destination
    ) -> ContainerLayout | None:
        """Return the layout of one container for all results, or None for a file for each."""
        image_count = len(opened.images)
        is_plate = opened.layout is not None and opened.layout.plate is not None
        is_zarr = destination.suffix.lower().endswith(".zarr") if destination.suffix else is_plate
        if is_zarr and is_plate and self.settings.series is None:
            return opened.layout
        if is_zarr and image_count > 1:
            layout = build_layout(list(opened.images.values()), opened.source.stem)
            return layout if layout.plate or destination.stem else None
        if destination.stem and image_count > 1:
            raise SettingError(
                f"{opened.source.path} has {image_count} series, but {destination.build_path('')} "
                "can hold only one. Set `output` to a directory or to an .ome.zarr path, or select "
                "one with `series`."
            )
        return None

    def _build_source_record(
        self, opened: _OpenedSource, series: int, digest: str, output_index: int
    ) -> dict[str, Any]:
        image = opened.images[series]
        optics = [image.pixel_size_um, image.z_step_um, image.na, image.wavelengths_nm]
        fingerprint = compute_fingerprint(
            self._fingerprint_values, digest, image.sizes, image.axes, optics, output_index
        )
        name, job = opened.source.path.name, self.settings.job.name
        return {"job": job, "name": name, "series": series, "fingerprint": fingerprint}

    def _create_container(
        self,
        opened: _OpenedSource,
        destination: Destination,
        layout: ContainerLayout,
        records: Mapping[int, Mapping[str, Any]],
    ) -> ContainerOutput:
        destination = destination.with_default_suffix(CONTAINER_SUFFIX)
        path = self.path_registry.reserve_path(destination, opened.stem, "")
        self.path_registry.check_path(path, path)
        select_compression(path, self.settings.compression)
        job = self.settings.job.name
        provenance = build_provenance(job, opened.images[0])
        provenance.pop("input_provenance", None)
        container = ContainerOutput(
            path,
            layout,
            {layout.members[series].path: record for series, record in records.items()},
            provenance | {"source": {"job": job, "name": opened.source.path.name}},
            self.settings.overwrite,
        )
        self.path_registry.check_path(container.staged_path, path)
        container.find_finished_members()
        return container

    def _create_file_output(
        self,
        opened: _OpenedSource,
        destination: Destination,
        series: int,
        source_record: Mapping[str, Any],
    ) -> FileOutput:
        policy: ExistingFilePolicy = "resume"
        if self.settings.overwrite:
            policy = "overwrite"
        elif len(opened.images) == 1 and self.destinations[0].stem:
            policy = "refuse"
        path = self.path_registry.reserve_path(destination, opened.stem, opened.tags[series])
        return FileOutput(path, source_record, policy, self.path_registry, bool(destination.stem))


def _compute_digests(opened: _OpenedSource) -> dict[int, str]:
    """Return a digest that identifies each image and its pixels.

    Where an image has its own files, the digest ignores the other images, so wells can be added.
    """
    if opened.layout:
        members = opened.layout.members
        return {
            series: members[series].path
            + compute_files_digest([opened.source.path / members[series].path])
            for series in opened.images
        }
    if opened.source.sequence:
        sites = groupby(opened.source.sequence.members, lambda member: (member.well, member.site))
        site_files = [[member.path for member in members] for _, members in sites]
        if len(site_files) == len(opened.tags):
            return {
                series: compute_fingerprint([file.name for file in site_files[series]])
                + compute_files_digest(site_files[series])
                for series in opened.images
            }
    digest = compute_files_digest(opened.files)
    return {series: f"{series},{digest}" for series in opened.images}


def _get_files(image: Image) -> frozenset[Path]:
    """Return the files that hold the pixels of `image`, if its format can span several."""
    return getattr(image.data, "files", frozenset())


def _get_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:  # reported when the file is opened
        return 0


def _is_one_file_set(sources: Sequence[InputSource]) -> bool:
    """Return whether the first source is a multi-file set that includes all the others."""
    others = {source.path.resolve() for source in sources[1:]}
    return not sources[0].sequence and others <= io.find_companion_files(sources[0].path)
