"""The parts that all reports use: templates, embedded images and an atomic write."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import PIL.Image
from markupsafe import Markup, escape
from numpy.typing import NDArray

from w2s.core.errors import SettingError
from w2s.core.messages import format_parameters
from w2s.io.atomic import PathLike, check_output_path, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("w2s.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _format_message(message: str) -> Markup:
    """Escape `message`, and mark up its parameter references as code."""
    return Markup(
        format_parameters(
            str(escape(message)),
            lambda name, value: f"<code>{name}={value}</code>" if value else f"<code>{name}</code>",
        )
    )


_TEMPLATES.filters["format_message"] = _format_message


def check_report_path(path: PathLike, overwrite: bool) -> None:
    """Refuse, before processing, a `path` that exists or has no HTML suffix."""
    if Path(path).suffix.lower() not in (".html", ".htm") or Path(path).is_dir():
        raise SettingError(f"`report` must be a file whose name ends in .html, but is {path}.")
    check_output_path(path, overwrite)


def write_page(path: PathLike, template: str, *, overwrite: bool = False, **values: Any) -> None:
    """Fill a template that extends `base.html` and save it. All text in `values` is escaped."""
    page = _TEMPLATES.get_template(template).render(values)
    with write_atomically(path, overwrite=overwrite) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def encode_figure(figure: Figure) -> str:
    """A Matplotlib figure as the `src` of an `<img>`."""
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return _encode_data_uri(png)


def encode_plane(
    plane: NDArray[Any], limits: tuple[float, float] | None = None, colormap: str = "gray"
) -> str:
    """A plane as the `src` of an `<img>`, pixel for pixel. NaN is drawn like the lower limit."""
    low, high = limits or compute_display_limits(plane)
    normalised = np.nan_to_num((plane.astype(np.float32) - low) / (high - low or 1)).clip(0, 1)
    picture = PIL.Image.fromarray((255 * normalised).round().astype(np.uint8))
    if colormap != "gray":
        from matplotlib import colormaps

        picture.putpalette(colormaps[colormap](np.linspace(0, 1, 256), bytes=True)[:, :3].tobytes())
    png = io.BytesIO()
    picture.save(png, format="png", compress_level=3)
    return _encode_data_uri(png)


def compute_display_limits(plane: NDArray[Any]) -> tuple[float, float]:
    """The values to draw as black and white, so that a few extreme pixels do not dim the rest."""
    finite = plane[np.isfinite(plane)]
    low, high = np.percentile(finite, [0.1, 99.9]) if finite.size else (0, 1)
    return float(low), float(high)


def _encode_data_uri(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
