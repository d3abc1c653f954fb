"""File sequences: images that are stored as one file per time point, plane, channel or site."""

from w2s.io.sequences.discovery import list_sequence_files
from w2s.io.sequences.grouping import (
    FileSequence,
    find_sequences,
    looks_like_sequence,
    read_sequence,
)
from w2s.io.sequences.names import is_thumbnail

__all__ = [
    "FileSequence",
    "find_sequences",
    "is_thumbnail",
    "list_sequence_files",
    "looks_like_sequence",
    "read_sequence",
]
