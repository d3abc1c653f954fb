"""What all commands share: the help, and flags in place of the library's parameter names."""

import json
import re
import warnings
from typing import Annotated

import pytest
import typer

import w2s
from w2s.cli import COMMANDS, console, create_app
from w2s.cli.command import Command
from w2s.cli.flag_formatter import FlagFormatter
from w2s.core.messages import format_parameters


@pytest.mark.parametrize("arguments", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_shows_no_python_type(run_command, arguments):
    run = run_command(*arguments, "--help")
    assert (run.status, "--help" in run.out) == (0, True)
    assert re.findall(r"<\S+>", run.out) == []


@pytest.mark.parametrize(
    ("command", "reference", "expected"),
    [
        ("restore", "`keep_haze=False`", "--remove-haze"),
        ("restore", "`keep_haze=True`", "--keep-haze"),
        ("restore", "`overwrite=True`", "--overwrite"),
        ("restore", "`neighbours=False`", "no --neighbours"),
        ("restore", "`channels=[0, 1, 2]`", "--channels 0,1,2"),
        ("restore", '`axes="YXS"`', "--axes YXS"),
        ("restore", "`output`", "--output"),
        ("restore", "`w2s sim` or `unknown`", "`w2s sim` or `unknown`"),
        ("denoise", "`method=bm3d`", "--method bm3d"),
        ("check", "`keep_haze=False`", "--remove-haze"),
        ("check", "`result`", "RESULT"),
        ("info", "`pixel_size_um`", "--pixel-size"),
        ("sim", "`z_step_um`", "--z-step"),
        ("simulate", "`phase_error_rad`", "--phase-error"),
        ("simulate", "`defocus_um`", "--defocus"),
        ("simulate", "`illumination`", "--sim"),
        ("prepare", "`as_published=True`", "--as-published"),
        ("prepare", "`reconstruct`", "--raw-sim"),
        ("prepare", "`targets`", "TARGETS"),
        ("train", "`start`", "--from"),
        ("train", "`changes`", "--set"),
        ("export", "`units`", "--units"),
        ("benchmark", "`dry_run=True`", "--dry-run"),
    ],
)
def test_parameter_reference_becomes_the_flag_of_the_command(command, reference, expected):
    parameters = typer.main.get_command(create_app([command])).commands[command].params
    assert format_parameters(reference, FlagFormatter.from_parameters(parameters)) == expected


def test_errors_warnings_notes_and_json_are_formatted(capsys):
    app = typer.Typer()

    @app.command(cls=Command)
    def run_example(z_step_um: Annotated[float, typer.Option("--z-step")] = 0):
        warnings.warn("Set `z_step_um`.", stacklevel=1)
        console.print_message("Set `z_step_um=1`.")
        console.print_json({"notes": ["Set `z_step_um=2`."]})
        raise w2s.SettingError("Set `z_step_um=3`.")

    with pytest.raises(SystemExit) as stop:
        app([])
    out, err = capsys.readouterr()
    assert stop.value.code == 2
    assert json.loads(out) == {"notes": ["Set --z-step 2."]}
    assert err.splitlines() == [
        "Warning: Set --z-step.",
        "Set --z-step 1.",
        "Error: Set --z-step 3.",
    ]


@pytest.mark.parametrize("command", ["train", "benchmark"])
@pytest.mark.parametrize(("flag", "value"), [("--threads", 0), ("--device", "tpu")])
def test_device_options_are_validated_before_any_work(run_command, tmp_path, command, flag, value):
    run = run_command(command, tmp_path, "-o", tmp_path / "output.onnx", flag, value)
    assert (run.status, flag in run.err, list(tmp_path.iterdir())) == (2, True, [])
