"""The registry of formats by suffix. A new format needs a module and an entry here."""

from collections.abc import Iterable
from pathlib import Path

from w2s.io.atomic import PathLike

# Modules with a function `read_images(path) -> list[Image]`.
READERS = {
    **dict.fromkeys((".tif", ".tiff", ".btf", ".tf2", ".tf8", ".lsm", ".stk"), "tiff"),
    ".png": "png",
    ".npy": "npy",
    ".nd2": "nikon",
    ".czi": "zeiss",
    ".lif": "leica",
    **dict.fromkeys((".dv", ".r3d", ".mrc", ".otf"), "deltavision"),
    ".ims": "imaris",
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5"),
    ".oir": "olympus",
    ".zarr": "ome_zarr",
}
# Modules and the names of their `OutputFormat` objects. The first matching suffix is used.
WRITERS = {
    **dict.fromkeys((".ome.tif", ".ome.tiff", ".ome.btf"), ("tiff_writer", "OME_TIFF")),
    **dict.fromkeys((".tif", ".tiff"), ("tiff_writer", "IMAGEJ")),
    **dict.fromkeys((".ome.zarr", ".zarr"), ("ome_zarr_writer", "OME_ZARR")),
    ".png": ("png", "PNG"),
}


def match_suffix(path: PathLike, suffixes: Iterable[str]) -> str | None:
    """Return the first of `suffixes` that ends the name of `path`, ignoring case."""
    name = Path(path).name.lower()
    return next((suffix for suffix in suffixes if name.endswith(suffix)), None)


def is_image_path(path: PathLike) -> bool:
    """Return whether `path` has a readable suffix. OTFs and hidden files are excluded."""
    suffix = match_suffix(path, READERS)
    if suffix in (None, ".otf") or Path(path).name.startswith("."):
        return False
    return suffix == ".zarr" or not Path(path).is_dir()


def has_writable_suffix(path: PathLike) -> bool:
    """Return whether the suffix of `path` selects an output format."""
    return match_suffix(path, WRITERS) is not None


def get_stem(path: PathLike) -> str:
    """Return the name without its format suffix: `cells` for `cells.ome.tif`."""
    name = Path(path).stem
    return name[:-4] if name.lower().endswith(".ome") else name
