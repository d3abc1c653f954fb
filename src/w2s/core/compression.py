"""The names of the lossless codecs. Each output format supports some of them."""

COMPRESSIONS = ("none", "zlib", "lzw", "zstd")
