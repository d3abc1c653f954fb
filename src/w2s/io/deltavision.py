"""DeltaVision (Priism) and MRC2014 files, whose 1024-byte headers share their first fields.

`mrc` supplies the header layout and the lens table. Its `DVFile` is not used: it memory-maps the
pixels, and decodes the extended header in native byte order with a fixed count of integers.

The origin of both formats is at the lower left, so the rows are reversed, as in Bio-Formats.
Complex files hold spectra, whose rows start at frequency zero, and keep their order.
"""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from mrc.lenses import D as LENSES
from mrc.mrc import mrcHdr_dtype

from w2s.core.array_types import AnyArray
from w2s.core.image import Image
from w2s.io import raw
from w2s.io.lazy_pixels import FileFormatError, FrameIndex, FrameRegion, LazyPixels
from w2s.io.metadata import MetadataFields, build_image, build_pixel_size_fields
from w2s.io.optics_metadata import get_immersion_index

_HEADER_DTYPE = np.dtype(mrcHdr_dtype)
_DELTAVISION_ID = -16224
_MRC_DTYPES = {0: "i1", 1: "i2", 2: "f4", 4: "c8", 6: "u2", 12: "f2"}
_DELTAVISION_DTYPES = _MRC_DTYPES | {0: "u1", 5: "i2", 7: "i4"}
_SECTION_ORDERS = {0: "CTZ", 1: "TZC", 2: "TCZ"}
# Among the floats of the extended header: seconds, and the stage's x and y in micrometres.
_TIME_INDEX, _STAGE_INDICES = 1, (2, 3)


def read_images(path: Path) -> list[Image]:
    content = raw.read_bytes(path, 0, _HEADER_DTYPE.itemsize)
    little_endian, big_endian = (
        np.frombuffer(content, _HEADER_DTYPE.newbyteorder(order))[0] for order in ("<", ">")
    )
    for header in (little_endian, big_endian):
        if header["dvid"] == _DELTAVISION_ID:
            return [_build_deltavision_image(path, header)]
    # MRC2014 declares its byte order in the machine stamp, which follows "MAP ".
    is_big_endian = content[208:213] == b"MAP \x11"
    return [_build_mrc_image(path, big_endian if is_big_endian else little_endian)]


def _get_cell_lengths(header: np.void) -> list[float]:
    """Return the (x, y, z) cell lengths as the shortest decimals that round to their float32."""
    return [float(str(length)) for length in header["d"]]


def _open_pixels(
    path: Path, header: np.void, leading_shape: list[int], dtypes: dict[int, str]
) -> LazyPixels:
    width, height, _ = header["Num"].tolist()
    pixel_type, extended_header_bytes = int(header["PixelType"]), int(header["next"])
    if pixel_type not in dtypes or extended_header_bytes < 0:
        raise FileFormatError(
            f"it is not a DV or MRC file, or has an unknown pixel type ({pixel_type})"
        )
    dtype = np.dtype(dtypes[pixel_type]).newbyteorder(header.dtype["PixelType"].byteorder)
    offset = _HEADER_DTYPE.itemsize + extended_header_bytes
    stored = raw.open_raw_pixels(path, offset, [*leading_shape, height, width], dtype)

    def read_flipped_frame(index: FrameIndex, region: FrameRegion) -> AnyArray:
        rows = slice(height - region[0].stop, height - region[0].start)
        return stored.read_frame(index, (rows, region[1]))[::-1]

    return replace(stored, read_frame=read_flipped_frame) if _is_flipped(stored) else stored


def _is_flipped(pixels: LazyPixels) -> bool:
    return pixels.dtype.kind != "c"


def _build_common_fields(header: np.void, pixels: LazyPixels) -> MetadataFields:
    titles = (title.decode("latin-1").strip("\0 ") for title in header["title"])
    return {"is_y_flipped": _is_flipped(pixels), "description": "\n".join(filter(None, titles))}


def _build_mrc_image(path: Path, header: np.void) -> Image:
    x, y, z = (
        length_angstrom / (sample_count or 1) / 1e4
        for length_angstrom, sample_count in zip(
            _get_cell_lengths(header), header["m"].tolist(), strict=True
        )
    )
    pixels = _open_pixels(path, header, [int(header["Num"][2])], _MRC_DTYPES)
    fields = {**build_pixel_size_fields(x, y), "z_step_um": z}
    return build_image(pixels, "ZYX", fields, _build_common_fields(header, pixels))


def _build_deltavision_image(path: Path, header: np.void) -> Image:
    section_count = int(header["Num"][2])
    sizes = {"T": max(int(header["NumTimes"]), 1), "C": max(int(header["NumWaves"]), 1)}
    sizes["Z"], remainder = divmod(section_count, sizes["T"] * sizes["C"])
    if remainder:
        raise FileFormatError(
            f"its header is invalid: {section_count} sections cannot be divided into "
            f"{sizes['T']} time points of {sizes['C']} channels"
        )
    axes = _SECTION_ORDERS.get(int(header["ImgSequence"]), "CTZ")
    pixels = _open_pixels(path, header, [sizes[axis] for axis in axes], _DELTAVISION_DTYPES)
    x, y, z = _get_cell_lengths(header)
    lens = LENSES.get(int(header["LensNum"]), {})
    position_um = [_read_section_value(path, header, 0, index) for index in _STAGE_INDICES]
    fields: MetadataFields = {
        **_build_common_fields(header, pixels),
        **build_pixel_size_fields(x, y),
        "z_step_um": z,
        "wavelengths_nm": header["wave"][: sizes["C"]].tolist(),
        "na": lens.get("lensNA"),
        "immersion_index": get_immersion_index(str(lens.get("immersion"))),
        "position_um": position_um
        if any(position_um) and math.isfinite(sum(position_um))
        else None,
    }
    if last_section := (sizes["T"] - 1) * math.prod(sizes[a] for a in axes.partition("T")[2]):
        start_s, end_s = (
            _read_section_value(path, header, section, _TIME_INDEX) for section in (0, last_section)
        )
        fields["frame_interval_s"] = (end_s - start_s) / (sizes["T"] - 1)
    return build_image(pixels, axes + "YX", fields)


def _read_section_value(path: Path, header: np.void, section: int, index: int) -> float:
    """Read the float at `index` in the extended header of `section`, or return NaN."""
    integer_count, float_count = int(header["NumIntegers"]), int(header["NumFloats"])
    offset = 4 * (section * (integer_count + float_count) + integer_count + index)
    if float_count <= index or offset + 4 > int(header["next"]):
        return math.nan
    content = raw.read_bytes(path, _HEADER_DTYPE.itemsize + offset, 4)
    return float(np.frombuffer(content, header.dtype["d"].base)[0])
