"""Writers of small DV, MRC, CZI and LIF files, which follow the published layouts."""

import struct
from types import SimpleNamespace

import imagecodecs
import numpy as np
import pytest


@pytest.fixture
def make_pixels():
    """A function that returns seeded random pixels of any shape and dtype."""

    def generate_pixels(*shape, dtype="uint16"):
        return np.random.default_rng(sum(shape)).integers(0, 120, shape).astype(dtype)

    return generate_pixels


@pytest.fixture
def vendor_writers():
    return SimpleNamespace(
        write_dv=write_dv, write_mrc=write_mrc, write_czi=write_czi, write_lif=write_lif
    )


def write_dv(path, pixels, order=0, byte_order="<", interval_s=2.5):
    """`pixels` has the axes CTZ, TZC or TCZ (`order` 0, 1 or 2), then YX."""
    sizes = dict(zip(("CTZ", "TZC", "TCZ")[order], pixels.shape, strict=False))
    times = np.indices(pixels.shape[:3])[list(sizes).index("T")].ravel()
    extended = np.zeros((times.size, 40), f"{byte_order}f4")
    extended[:, 9] = 7 + times * interval_s
    mode = {"uint16": 6, "float32": 2, "complex64": 4}[pixels.dtype.name]
    header = bytearray(1024)
    for offset, layout, *values in (
        (0, "4i", *pixels.shape[:2:-1], times.size, mode),
        (40, "3f", 0.08, 0.08, 0.125),
        (92, "ih", extended.nbytes, -16224),
        (128, "2h", 8, 32),
        (162, "h", 10612),
        (180, "2h", sizes["T"], order),
        (196, "3h", sizes["C"], 528, 683),
    ):
        struct.pack_into(byte_order + layout, header, offset, *values)
    stored = pixels.astype(pixels.dtype.newbyteorder(byte_order))
    path.write_bytes(header + extended.tobytes() + stored.tobytes())


def write_mrc(path, pixels):
    header = bytearray(1024)
    struct.pack_into("<4i", header, 0, *pixels.shape[::-1], 6)
    cell = np.multiply(pixels.shape[::-1], (1000, 1000, 3000))
    struct.pack_into("<3i3f", header, 28, *pixels.shape[::-1], *cell)
    header[208:214] = b"MAP DD"
    path.write_bytes(header + pixels.astype("<u2").tobytes())


def write_czi(path, tiles, compression=0, *, information="", timestamps=None):
    """Write `tiles`, each a pair of pixels (YX or YXS) and start indices by CZI dimension.

    The start indices may include `zoom` (logical size / stored size) and `file_part`.
    `information` is the content of the XML element `Information`.
    """
    header_bytes, body, entries = 544, bytearray(), []

    def pack_segment(segment_id, content):
        return struct.pack("<16sqq", segment_id, len(content), len(content)) + content

    def append_segment(segment_id, content):
        position = header_bytes + len(body)
        body.extend(pack_segment(segment_id, content))
        return position

    for pixels, start in tiles:
        start, stored_sizes = dict(start), dict(zip("YX", pixels.shape, strict=False))
        zoom, file_part = start.pop("zoom", 1), start.pop("file_part", 0)
        pixel_type = {3: 3, 4: 9}[pixels.shape[2]] if pixels.ndim == 3 else 1
        position = header_bytes + len(body)
        entry = struct.pack(
            "<2siqii6xi", b"DV", pixel_type, position, file_part, compression, len(start)
        )
        for axis, index in start.items():
            stored_size = stored_sizes.get(axis, 1)
            size = round(stored_size * zoom) if axis in "YX" else 1
            entry += struct.pack("<4siifi", axis.encode(), index, size, 0, stored_size)
        data = encode_czi_pixels(pixels, compression)
        subblock_header = (struct.pack("<iiq", 4, 0, len(data)) + entry).ljust(256, b"\0")
        append_segment(b"ZISRAWSUBBLOCK", subblock_header + b"<a/>" + data)
        entries.append(entry)
    metadata_position = attachments_position = 0
    if information:
        text = f"<Document><Metadata><Information>{information}</Information></Metadata></Document>"
        content = struct.pack("<i252x", len(text)) + text.encode()
        metadata_position = append_segment(b"ZISRAWMETADATA", content)
    if timestamps is not None:
        data = struct.pack(f"<ii{len(timestamps)}d", 0, len(timestamps), *timestamps)
        position = header_bytes + len(body)
        entry = struct.pack("<2s10xq20x8s80s", b"A1", position, b"CZTIMS", b"TimeStamps")
        append_segment(b"ZISRAWATTACH", struct.pack("<i12x128s112x", len(data), entry) + data)
        attachments_position = append_segment(b"ZISRAWATTDIR", struct.pack("<i252x", 1) + entry)
    directory = struct.pack("<i124x", len(entries)) + b"".join(entries)
    directory_position = append_segment(b"ZISRAWDIRECTORY", directory)
    header = struct.pack(
        "<52xqq4xq432x", directory_position, metadata_position, attachments_position
    )
    path.write_bytes(pack_segment(b"ZISRAWFILE", header) + body)


def encode_czi_pixels(pixels, compression):
    byte_planes = np.ascontiguousarray(pixels).view("u1").reshape(-1, pixels.itemsize).T
    return {
        2: imagecodecs.lzw_encode(pixels.tobytes()),
        4: imagecodecs.jpegxr_encode(pixels),
        5: imagecodecs.zstd_encode(pixels.tobytes()),
        6: b"\3\1\1" + imagecodecs.zstd_encode(byte_planes.tobytes()),
    }.get(compression, pixels.tobytes())


def write_lif(path, pixels, axes, attachment=""):
    strides = dict(zip(axes, np.ascontiguousarray(pixels).strides, strict=True))
    sizes = dict(zip(axes, pixels.shape, strict=True))
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="{3 - s if "S" in axes else 0}" '
        f'Resolution="{8 * pixels.itemsize}" NameOfMeasuredQuantity="" Min="0" Max="1" Unit="" '
        'LUTName="Gray" IsLUTInverted="0" BitInc="0" '
        f'BytesInc="{c * strides.get("C", 0) + s * strides.get("S", 0)}"/>'
        for c, s in np.ndindex(sizes.get("C", 1), sizes.get("S", 1))
    )
    dimensions = "".join(
        f'<DimensionDescription DimID="{number}" NumberOfElements="{sizes[axis]}" Origin="0" '
        f'Length="{(sizes[axis] - 1) * 1e-7}" Unit="m" BitInc="0" BytesInc="{strides[axis]}"/>'
        for axis, number in {"X": 1, "Y": 2, "Z": 3, "M": 10}.items()
        if axis in axes
    )
    text = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Children>'
        f'<Element Name="cells"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
        f"<Dimensions>{dimensions}</Dimensions></ImageDescription>{attachment}</Image></Data>"
        f'<Memory Size="{pixels.nbytes}" MemoryBlockID="M"/></Element>'
        "</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(text) + 5, 0x2A, len(text))
    block = struct.pack("<IIBQBI", 0x70, 16, 0x2A, pixels.nbytes, 0x2A, 1) + b"M\0"
    path.write_bytes(header + text.encode("utf-16-le") + block + pixels.tobytes())
