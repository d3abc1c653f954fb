"""Runs a benchmark, from the input images to the report."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import w2s
from w2s import io
from w2s.benchmark import summary
from w2s.benchmark.candidates import parse_method_spec
from w2s.benchmark.cells import TableCell
from w2s.benchmark.duration_estimate import estimate_duration
from w2s.benchmark.execution import BenchmarkExecutor, ProgressBarFactory
from w2s.benchmark.external_methods import NamedFunction
from w2s.benchmark.grid import assign_identities, list_candidates, make_cells, read_sample_image
from w2s.benchmark.preset import METHOD_LIST_KEYS, CandidateSpec, Preset, load_preset
from w2s.benchmark.report import write_benchmark_report
from w2s.benchmark.results import (
    BenchmarkResults,
    read_results,
    write_image_scores_csv,
    write_means_csv,
)
from w2s.benchmark.scoring import FREQUENCIES
from w2s.benchmark.testbed import Testbed, find_dataset, make_testbed, select_levels
from w2s.core.cpu import count_usable_cores
from w2s.core.errors import InputError
from w2s.datasets import SIM
from w2s.execution.workers import start_workers
from w2s.execution_context import MAX_LOCAL_WORKER_COUNT
from w2s.io.atomic import PathLike
from w2s.metrics.blur import measure_kernel_width
from w2s.reports.private_paths import remove_directories

RESULTS_NAME = "results.json"
MEANS_NAME = "results.csv"
IMAGE_SCORES_NAME = "images.csv"
REPORT_NAME = "report.html"
PRESET_KEYWORD = "preset"
"""In a list of methods, this keyword expands to the preset's methods."""

ReportWriter = Callable[[Path, BenchmarkResults, Testbed, Sequence[TableCell]], None]


def run(
    data: PathLike,
    output: PathLike,
    preset: PathLike | Preset = "quick",
    *,
    targets: PathLike | None = None,
    denoisers: Iterable[CandidateSpec] | None = None,
    sr: Iterable[CandidateSpec] | None = None,
    joint: Iterable[CandidateSpec] | None = None,
    levels: Sequence[str] | None = None,
    device: str = "auto",
    threads: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    say: Callable[[str], None] = lambda message: None,
    progress: ProgressBarFactory = lambda label: nullcontext(lambda done, total: None),
    write_report: ReportWriter = write_benchmark_report,
) -> BenchmarkResults | None:
    """Score denoisers, SR methods, their chains and joint models, and train missing networks.

    Models and scores are cached in `output`, so a run that is resumed, or repeated with an
    additional method, computes only the missing cells.

    Parameters
    ----------
    data, targets
        A data set from `prepare`, a W2S download, or directories of images and of their targets.
    output
        The directory for report.html, results.json, results.csv and images.csv.
    preset
        "quick", "paper", "shipped", or a TOML file.
    denoisers, sr, joint, levels
        Replace the preset's lists. A method is a name, an ONNX file, a recipe, a function from
        one plane to one plane, or a (name, method) pair.
    overwrite
        Replace the results of a run with other settings. Its cached models and scores are reused.
    dry_run
        Only pass the estimated duration to `say`, and return None.
    say
        Receives each status message.
    write_report
        Writes report.html.

    Examples
    --------
    >>> from scipy.ndimage import gaussian_filter
    >>> blur = lambda image: gaussian_filter(image, 1)
    >>> results = run("W2S", "out", "shipped", denoisers=["bm3d", ("blur", blur)])  # doctest: +SKIP
    >>> results.row("avg1", "blur + bicubic").scores["fitted_psnr"].mean  # doctest: +SKIP

    References
    ----------
    Zhou et al. (2020), doi:10.48550/arXiv.2003.05961
    """
    resolved_preset = preset if isinstance(preset, Preset) else load_preset(preset)
    resolved_preset = _override_methods(resolved_preset, denoisers=denoisers, sr=sr, joint=joint)
    resolved_preset = replace(resolved_preset, levels=levels or resolved_preset.levels)
    data_path, output_directory = Path(data).absolute(), Path(output).absolute()
    settings, work_directory = (
        _serialize_settings(resolved_preset, data_path, targets),
        output_directory / "work",
    )
    _check_outputs(output_directory, settings, overwrite or dry_run)
    with start_workers(threads, scheduler) as workers:
        with progress("Preparing") as update_progress:
            targets_path = Path(targets).absolute() if targets else None
            dataset = find_dataset(
                data_path,
                targets_path,
                work_directory,
                resolved_preset.as_published,
                update_progress,
            )
        testbed = make_testbed(dataset, resolved_preset, work_directory)
        cells, notes = make_cells(
            resolved_preset,
            testbed,
            select_levels(testbed, resolved_preset.levels, bool(levels)),
            device,
        )
        notes += [f"Excluded {name}: {reason}." for name, reason in dataset.left_out.items()]
        for note in notes:
            say(note)
        with progress("Timing a trial of each method"):
            cells = assign_identities(cells, read_sample_image(testbed))
            core_count = min(threads or count_usable_cores(), MAX_LOCAL_WORKER_COUNT)
            estimate = estimate_duration(cells, testbed, core_count, threads, device)
        say(
            estimate.text
            + (" This work is divided among the cluster's workers." if scheduler else "")
        )
        if dry_run:
            return None
        executor = BenchmarkExecutor(testbed, workers, progress)
        executor.train_candidates(list_candidates(cells), threads, device)
        cells = assign_identities(cells, read_sample_image(testbed))
        kernels = executor.prepare_targets() if SIM in dataset.levels else []
        executor.score_cells(cells)
    results = _collect_results(settings, executor, cells, notes, kernels)
    directories = [data_path, targets_path or data_path, work_directory]
    results = _remove_local_directories(results, directories, cells)
    with io.write_atomically(output_directory / RESULTS_NAME, overwrite=True) as temporary_path:
        temporary_path.write_text(results.to_json(), encoding="utf-8")
    write_means_csv(output_directory / MEANS_NAME, results)
    write_image_scores_csv(output_directory / IMAGE_SCORES_NAME, results)
    write_report(output_directory / REPORT_NAME, results, testbed, cells)
    return results


def _override_methods(preset: Preset, **specs_by_role: Iterable[CandidateSpec] | None) -> Preset:
    overrides: dict[str, Any] = {}
    for role, specs in specs_by_role.items():
        if specs is not None:
            spec_list = [specs] if isinstance(specs, str | Path) or callable(specs) else specs
            preset_specs = getattr(preset, role)
            overrides[role] = [
                method
                for spec in spec_list
                for method in (preset_specs if spec == PRESET_KEYWORD else [spec])
            ]
    return replace(preset, **overrides)


def _serialize_settings(preset: Preset, data: Path, targets: PathLike | None) -> dict[str, Any]:
    """Return the settings after a JSON round trip, for comparison with those of a stored run."""
    methods = {
        role: [parse_method_spec(spec)[0] for spec in getattr(preset, role)]
        for role in METHOD_LIST_KEYS
    }
    input_names = [Path(path).resolve().name for path in (data, targets) if path]
    settings = vars(preset) | methods | {"data": input_names}
    if preset.vgg and Path(preset.vgg).is_dir():
        settings["vgg"] = Path(preset.vgg).name
    return dict(json.loads(json.dumps(settings, default=str), parse_constant=str))


def _check_outputs(directory: Path, settings: dict[str, Any], overwrite: bool) -> None:
    """Require `overwrite` to replace existing files, unless their run had the same `settings`."""
    with suppress(InputError):
        overwrite = overwrite or read_results(directory / RESULTS_NAME).settings == settings
    for name in (RESULTS_NAME, MEANS_NAME, IMAGE_SCORES_NAME, REPORT_NAME):
        io.check_output_path(directory / name, overwrite)


def _collect_results(
    settings: dict[str, Any],
    executor: BenchmarkExecutor,
    cells: list[TableCell],
    notes: list[str],
    kernels: list[Any],
) -> BenchmarkResults:
    testbed = executor.testbed
    descriptions = {
        candidate: summary.describe_candidate(candidate) for candidate in list_candidates(cells)
    }
    parameter_counts = {
        candidate: descriptions[candidate]["parameters"] for candidate in descriptions
    }
    rows = [
        summary.make_row(cell, testbed, executor.errors.get(cell), parameter_counts)
        for cell in cells
    ]
    kernel = np.mean(kernels, axis=0) if kernels else None
    return BenchmarkResults(
        settings,
        _describe_data(testbed),
        notes,
        list(
            {json.dumps(description): description for description in descriptions.values()}.values()
        ),
        summary.round_significant(FREQUENCIES),
        rows,
        summary.rank_rows(rows, {item.name: item.field for item in testbed.items}),
        None
        if kernel is None
        else {"width": measure_kernel_width(kernel), "kernel": summary.round_significant(kernel)},
    )


def _remove_local_directories(
    results: BenchmarkResults, directories: list[Path], cells: list[TableCell]
) -> BenchmarkResults:
    """Remove `directories`, and those of the methods' files, from the notes and the errors."""
    paths = [directory / "*" for directory in directories]
    for candidate in list_candidates(cells):
        source = candidate.file.source if isinstance(candidate.file, NamedFunction) else None
        paths += [path for path in (candidate.model, source) if isinstance(path, Path)]
    return replace(
        results,
        notes=[remove_directories(note, paths) for note in results.notes],
        rows=[
            replace(row, error=remove_directories(row.error, paths)) if row.error else row
            for row in results.rows
        ],
    )


def _describe_data(testbed: Testbed) -> dict[str, Any]:
    dataset = testbed.dataset
    return {
        "origin": dataset.origin,
        "as_published": dataset.as_published,
        "scale": dataset.scale,
        "split": testbed.items[0].split,
        "images": [item.name for item in testbed.items],
        "fields": len({item.field for item in testbed.items}),
        "z_units": list(testbed.z_units),
        "w2s": w2s.__version__,
    }
