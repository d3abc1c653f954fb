"""Image input and output: one module per format, imported on first use."""

from w2s.io.atomic import check_output_path, write_atomically
from w2s.io.dtypes import convert_dtype
from w2s.io.formats import get_stem, has_writable_suffix, is_image_path
from w2s.io.reading import find_companion_files, read, read_positions, read_series
from w2s.io.sequences import (
    FileSequence,
    find_sequences,
    is_thumbnail,
    list_sequence_files,
    looks_like_sequence,
)
from w2s.io.writing import (
    ImageWriter,
    WriteSummary,
    get_output_paths,
    make_placeholder_array,
    open_writer,
    write_image,
)

__all__ = [
    "FileSequence",
    "ImageWriter",
    "WriteSummary",
    "check_output_path",
    "convert_dtype",
    "find_companion_files",
    "find_sequences",
    "get_output_paths",
    "get_stem",
    "has_writable_suffix",
    "is_image_path",
    "is_thumbnail",
    "list_sequence_files",
    "looks_like_sequence",
    "make_placeholder_array",
    "open_writer",
    "read",
    "read_positions",
    "read_series",
    "write_atomically",
    "write_image",
]
