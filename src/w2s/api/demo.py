"""A small real image that ships with w2s, and a figure of its restoration."""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from w2s import io
from w2s.api.restoration import restore
from w2s.core.image import Image

WIDEFIELD_PATH = Path(__file__).parent / "sample" / "widefield.tif"
SIM_PATH = WIDEFIELD_PATH.with_name("sim.tif")
CREDIT = "Microtubules from BioSR (C. Qiao and D. Li, doi:10.6084/m9.figshare.13264793, CC BY 4.0)"

_PANEL_PX, _GAP_PX, _MARGIN_PX = 512, 8, 36
_SCALE_BAR_UM = 2


def render_comparison() -> bytes:
    """Restore the sample, and draw it between its input and a real SIM image, as a PNG."""
    widefield = io.read(WIDEFIELD_PATH)
    return _render_panels(
        {
            "Before: noisy widefield": widefield,
            "After: w2s restore": restore(widefield),
            "Real SIM, for comparison": io.read(SIM_PATH),
        }
    )


def _render_panels(panels: Mapping[str, Image]) -> bytes:
    size = (len(panels) * (_PANEL_PX + _GAP_PX) + _GAP_PX, _PANEL_PX + 2 * _MARGIN_PX)
    figure = Pillow.new("L", size, "white")
    draw = ImageDraw.Draw(figure)
    title_font, caption_font = ImageFont.load_default(22), ImageFont.load_default(15)
    for index, (label, image) in enumerate(panels.items()):
        left = _GAP_PX + index * (_PANEL_PX + _GAP_PX)
        panel = Pillow.fromarray(_stretch_contrast(image))
        figure.paste(
            panel.resize((_PANEL_PX, _PANEL_PX), Pillow.Resampling.NEAREST), (left, _MARGIN_PX)
        )
        draw.text((left, _MARGIN_PX // 2), label, "black", title_font, anchor="lm")
        if image.pixel_size_um:
            length = _SCALE_BAR_UM / image.pixel_size_um * _PANEL_PX / panel.width
            x, y = left + 16, _MARGIN_PX + _PANEL_PX - 20
            draw.rectangle((x, y, x + length, y + 5), "white")
    caption = f"{CREDIT}. Scale bars: {_SCALE_BAR_UM * 1000} nm."
    draw.text((_GAP_PX, size[1] - _MARGIN_PX // 2), caption, "black", caption_font, anchor="lm")
    png = BytesIO()
    figure.save(png, "PNG")
    return png.getvalue()


def _stretch_contrast(image: Image) -> NDArray[np.uint8]:
    pixels = np.asarray(image.data, np.float32)
    scaled = np.interp(pixels, np.percentile(pixels, [0.5, 99.8]), [0, 255])
    return np.rint(scaled).astype(np.uint8)
