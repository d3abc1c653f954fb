import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import yaozarrs
import zarr

from w2s import io
from w2s.core.image import Image

IMAGE = Image(
    np.arange(2 * 2 * 3 * 6 * 10, dtype="uint16").reshape(2, 2, 3, 6, 10),
    "TCZYX",
    pixel_size_um=0.5,
    pixel_aspect=2.0,
    z_step_um=0.25,
    frame_interval_s=1.5,
    channel_names=("DAPI", "细胞"),
    channel_colours=((0, 128, 255), None),
    display_ranges=((5.0, 2000.0), None),
)


def read_edges(path):
    """Return the (y, x) of the first and last edge of each level."""
    group = zarr.open_group(path, mode="r")
    edges = []
    for level in group.attrs["multiscales"][0]["datasets"]:
        scale, translation = (np.array(t[t["type"]]) for t in level["coordinateTransformations"])
        start = translation - scale / 2
        edges.append([start[-2:], (start + scale * group[level["path"]].shape)[-2:]])
    return np.array(edges)


@pytest.mark.parametrize("compression", ["none", "zlib", "zstd"])
def test_validator_finds_axes_calibration_names_and_colours(tmp_path, compression):
    io.write_image(tmp_path / "a.ome.zarr", IMAGE, compression=compression)
    document = yaozarrs.validate_zarr_store(tmp_path / "a.ome.zarr").ome_metadata()
    (multiscale,), (channel, other_channel) = document.multiscales, document.omero.channels
    assert [axis.name for axis in multiscale.axes] == list("tczyx")
    assert [axis.unit for axis in multiscale.axes] == ["second", None, *["micrometer"] * 3]
    assert multiscale.datasets[0].coordinateTransformations[0].scale == [1.5, 1, 0.25, 1, 0.5]
    assert (channel.label, other_channel.label) == IMAGE.channel_names
    assert (channel.color, channel.window.start, channel.window.end) == ("0080FF", 5, 2000)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"position_um": (100.0, -20.0)}, [[-23, 97.5], [-17, 102.5]]),
        ({}, [[-0.5, -0.25], [5.5, 4.75]]),
        ({"pixel_size_um": None, "pixel_aspect": 1.0}, [[-0.5, -0.5], [5.5, 9.5]]),
    ],
)
def test_every_level_of_an_upsampled_result_overlays_its_input(tmp_path, fields, expected):
    io.write_image(tmp_path / "input.zarr", replace(IMAGE, **fields))
    source = io.read(tmp_path / "input.zarr")
    result = replace(
        source,
        data=IMAGE.data.repeat(2, -1).repeat(2, -2),
        pixel_size_um=source.pixel_size_um and source.pixel_size_um / 2,
        provenance={"scale": 2},
    )
    io.write_image(tmp_path / "result.zarr", result)
    for name in ("input.zarr", "result.zarr"):
        np.testing.assert_allclose(read_edges(tmp_path / name), [expected] * 2)


def test_concurrent_writers_never_extend_a_chunk_beyond_their_own_pixels(tmp_path):
    """On Windows, two writers that each resize a new chunk can double its size."""
    pixels = np.arange(1, 1201, dtype="uint16").reshape(30, 40)
    path = tmp_path / "a.zarr"
    with io.open_writer(path, Image(pixels, "YX"), compression="none") as writer:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(writer.write_block, range(20), pixels))
        assert (writer.stores[()].directory / "0/0/0").stat().st_size == pixels[:20].nbytes
    assert json.loads((path / "0/.zarray").read_text())["compressor"] is None
    pixels[20:] = 0
    assert (path / "0/0/0").read_bytes() == pixels.tobytes()
