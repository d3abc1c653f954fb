"""`w2s info`."""

import textwrap
from typing import Any

import typer

from w2s.cli import console
from w2s.cli.options import Axes, Inputs, Json, SequenceFlag, SequencePattern, Series
from w2s.core.errors import InputError, W2SError

_MAX_NOTES_WIDTH = 80


def run_info(
    inputs: Inputs,
    series: Series = None,
    axes: Axes = None,
    sequence: SequenceFlag = False,
    sequence_pattern: SequencePattern = None,
    as_json: Json = False,
) -> None:
    """Show the axes, data type, calibration, channels and estimated noise of images."""
    from w2s.batch.inputs import find_inputs, select_series
    from w2s.batch.sources import InputSource, find_sources
    from w2s.jobs.info import describe_image

    if grouping := sequence_pattern or sequence:
        sources, missing = find_sources(inputs, grouping, (), console.print_message)
    else:  # `find_sources` omits results, which this command describes too.
        paths, missing = find_inputs(inputs)
        sources = list(map(InputSource, paths))
    errors: list[W2SError] = [InputError(reason) for reason in missing.values()]
    records = []
    for source in sources:
        try:
            images = select_series(source.path, source.read_images(), series, axes)
            for index, image in images.items():
                records.append({"input": source.path, "series": index, **describe_image(image)})
                if not as_json:
                    console.print_lines(_format_series(records[-1]))
        except W2SError as error:
            errors.append(error)
    if as_json:
        console.print_json({"series": records, "errors": errors})
    for failure in errors:
        console.print_error(str(failure))
    if errors:
        raise typer.Exit(1 if records else console.get_exit_status(errors))


def _format_series(series: dict[str, Any]) -> list[str]:
    name = f" ({series['name']})" if series["name"] else ""
    sizes = ", ".join(map("{} {}".format, series["axes"], series["shape"], strict=True))
    rows = [("axes", f"{series['axes']} ({sizes})"), ("data type", series["dtype"])]
    rows.append(("pixel size", _format_quantity(series["pixel_size_um"], "µm") or "not recorded"))
    rows.append(("z step", _format_quantity(series["z_step_um"], "µm")))
    rows.append(("frame interval", _format_quantity(series["frame_interval_s"], "s")))
    rows.append(("NA", _format_quantity(series["na"], "")))
    rows.append(("immersion", _format_quantity(series["immersion_index"], "(refractive index)")))
    rows.append(("well", series["well"]))
    rows.append(("field index", _format_quantity(series["field_index"], "")))
    position_um = series["position_um"]
    rows.append(("position", position_um and "x {:.1f} µm, y {:.1f} µm".format(*position_um)))
    rows.append(("description", textwrap.shorten(series["description"] or "", _MAX_NOTES_WIDTH)))
    for channel in series["channels"]:
        colour = f".{channel['colour']}" if "S" in series["axes"] else ""
        rows.append((f"channel {channel['channel']}{colour}", _format_channel(channel)))
    provenance = series["provenance"]
    if provenance.get("software") == "w2s":
        steps = [str(provenance[key]) for key in ("job", "model", "method") if key in provenance]
        rows.append(("created by", f"w2s {provenance.get('version')}: {', '.join(steps)}"))
    rows += [("note", note) for note in series["notes"]]
    heading = f"{series['input']}, series {series['series']}{name}"
    return [heading, *(f"  {label:<15}{text}" for label, text in rows if text)]


def _format_channel(channel: dict[str, Any]) -> str:
    gain, variance = channel["noise"]["gain"], channel["noise"]["variance"]
    background_std = max(gain * channel["background"] + variance, 0) ** 0.5
    parts = [
        channel["name"],
        _format_quantity(channel["wavelength_nm"], "nm"),
        channel["transmitted"] and "transmitted light",
        channel["pinhole_au"] and f"pinhole {channel['pinhole_au']:.2g} AU",
        channel["display_colour"] and f"colour #{bytes(channel['display_colour']).hex()}",
        channel["display_range"]
        and "display range {:.5g} to {:.5g}".format(*channel["display_range"]),
        f"background {channel['background']:.5g} with noise SD {background_std:.3g}",
        f"peak {channel['peak']:.5g}",
        f"gain {gain:.3g}",
        _format_cutoff(channel["cutoff"], channel["estimated_cutoff"]),
    ]
    return ", ".join(filter(None, parts))


def _format_cutoff(optical: float | None, estimated: float | None) -> str | None:
    if optical:
        return f"cut-off {optical:.2g} cycles/pixel"
    return f"cut-off about {estimated:.2g} cycles/pixel (from the image)" if estimated else None


def _format_quantity(value: float | None, unit: str) -> str | None:
    return None if value is None else f"{value:.5g} {unit}".strip()
