"""Lays out greyscale images in a labelled grid, for `make_figures.py`."""

from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

GAP_PX, LABEL_HEIGHT_PX = 6, 28
FONT = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 15)


@dataclass(frozen=True)
class Panel:
    """One plane. `width_um` adds a 2 µm scale bar, and `aspect` is a pixel's height over width."""

    label: str
    pixels: ArrayLike
    display_range: tuple[float, float] | None = None
    width_um: float | None = None
    aspect: float = 1.0


def compute_display_range(pixels):
    return tuple(np.percentile(pixels, [0.5, 99.8]))


def render_panel(panel, width_px):
    pixels = np.asarray(panel.pixels, np.float32)
    levels = np.interp(pixels, panel.display_range or compute_display_range(pixels), [0, 255])
    height_px = round(width_px * panel.aspect * pixels.shape[0] / pixels.shape[1])
    # BOX enlarges without smoothing, so the input's noise and pixel size stay visible.
    image = Image.fromarray(np.rint(levels).astype(np.uint8))
    image = image.resize((width_px, height_px), Image.Resampling.BOX)
    if panel.width_um:
        right = 10 + 2 / panel.width_um * width_px
        ImageDraw.Draw(image).rectangle((10, height_px - 14, right, height_px - 11), "white")
    return image


def save_grid(path, rows, width_px=320):
    """Save `rows`, a list of equally long lists of `Panel`, in the format of `path`'s suffix."""
    images = [[render_panel(panel, width_px) for panel in row] for row in rows]
    heights = [LABEL_HEIGHT_PX + row[0].height for row in images]
    size = (len(rows[0]) * (width_px + GAP_PX) + GAP_PX, sum(heights) + GAP_PX)
    figure = Image.new("L", size, "white")
    draw = ImageDraw.Draw(figure)
    for row_index, row in enumerate(rows):
        top = sum(heights[:row_index]) + LABEL_HEIGHT_PX
        for column_index, panel in enumerate(row):
            left = GAP_PX + column_index * (width_px + GAP_PX)
            figure.paste(images[row_index][column_index], (left, top))
            draw.text((left, top - 6), panel.label, "black", FONT, anchor="ls")
    figure.save(path, optimize=True, quality=85)
