"""`w2s calibrate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from w2s.cli import console
from w2s.cli.options import Axes, Json, create_series_option


def run_calibrate(
    frames: Annotated[
        Path, Argument(metavar="IN", help="Repeated frames of a stationary specimen.")
    ],
    series: Annotated[int, create_series_option("The series, scene or position.", "0")] = 0,
    axes: Axes = None,
    as_json: Json = False,
) -> None:
    """Measure a camera's noise from repeated frames, and show the --gain to use."""
    from w2s.api.calibration import calibrate_channel_noise
    from w2s.batch.inputs import open_series
    from w2s.jobs.channels import format_channel_label, select_channels

    (image,) = open_series(frames, series, axes)[0].values()
    indices, _ = select_channels(image, None)
    noise_models = {index: calibrate_channel_noise(image, index) for index in indices}
    if as_json:
        records = [
            {"channel": channel, "colour": colour, **asdict(noise)}
            for (channel, colour), noise in noise_models.items()
        ]
        console.print_json({"input": frames, "channels": records})
        return
    for index, noise in noise_models.items():
        equation = f"variance = {noise.gain:.5g} x value {noise.variance:+.6g}"
        print(f"{format_channel_label(image, index)}: {equation}. Use --gain {noise.gain:.5g}")
