import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import czifile
import numpy as np
import pytest

from w2s import io
from w2s.core.errors import DamagedFileError, UnsupportedFileError

ORIGIN = {"X": 0, "Y": 0}


@pytest.fixture
def write_czi(tmp_path, vendor_writers):
    def write_file(*arguments, **options):
        vendor_writers.write_czi(tmp_path / "a.czi", *arguments, **options)
        return tmp_path / "a.czi"

    return write_file


@pytest.mark.parametrize("compression", [0, 2, 4, 5, 6])
def test_mosaic_is_stitched_without_its_pyramid(write_czi, make_pixels, compression):
    lower_tile, upper_tile, small_tile = make_pixels(20, 30), make_pixels(20, 31), make_pixels(9, 9)
    tiles = [
        (upper_tile, {"X": -80, "Y": 55, "M": 1, "S": 0}),
        (lower_tile, {"X": -100, "Y": 50, "M": 0, "S": 0}),
        (small_tile, {"X": -100, "Y": 50, "S": 0, "zoom": 3}),
        (small_tile, {"X": 900, "Y": 900, "M": 0, "S": 1}),
    ]
    expected = np.zeros((25, 51), "uint16")
    expected[:20, :30] = lower_tile
    expected[5:, 20:] = upper_tile
    first, second = io.read_series(write_czi(tiles, compression))
    np.testing.assert_array_equal(first.data, expected)
    np.testing.assert_array_equal(first.data[3:22, 18:33], expected[3:22, 18:33])
    np.testing.assert_array_equal(second.data, small_tile)


@pytest.mark.parametrize("compression", [0, 2, 5])
def test_bgr_samples_become_rgb_for_any_compression(write_czi, make_pixels, compression):
    bgr = make_pixels(15, 16, 3, dtype="uint8")
    image = io.read(write_czi([(bgr, ORIGIN)], compression))
    np.testing.assert_array_equal(image.data, bgr[..., ::-1])


@pytest.mark.parametrize("compression", [0, 6])
@pytest.mark.parametrize("zooms", [(4, 4), (1, 2), (1, 0.25), (0.5, 0.5)])
def test_resampled_subblocks_match_czifile(write_czi, make_pixels, zooms, compression):
    tiles = [
        (make_pixels(round(16 / zoom), round(24 / zoom)) + c, ORIGIN | {"C": c, "zoom": zoom})
        for c, zoom in enumerate(zooms)
    ]
    path = write_czi(tiles, compression)
    data, expected = io.read(path).data, czifile.imread(path)
    assert data.shape == (2, 16, 24)
    np.testing.assert_array_equal(data, expected)
    np.testing.assert_array_equal(data[1, 3:14, 5:23], expected[1, 3:14, 5:23])


@pytest.mark.parametrize("compression", [0, 6])
def test_pickled_pixels_are_thread_safe(write_czi, make_pixels, compression):
    pixels = make_pixels(3, 20, 30)
    path = write_czi([(plane, ORIGIN | {"Z": z}) for z, plane in enumerate(pixels)], compression)
    data = pickle.loads(pickle.dumps(io.read(path).data))
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda y: data[:, y], range(20)))
    np.testing.assert_array_equal(np.stack(rows, axis=1), pixels)


def test_region_of_an_uncompressed_subblock_is_read_in_bounded_memory(write_czi):
    path = write_czi([(np.ones((2000, 2000), "uint16"), ORIGIN)])
    data = io.read(path).data
    tracemalloc.start()
    region = data[1000:1064, 1000:1064]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert region.sum() == 64 * 64
    assert peak_bytes < 2e6


@pytest.mark.parametrize(
    ("positions", "timestamps", "expected"),
    [
        ("<Interval><Increment>2</Increment></Interval>", [0, 5, 10], 2),
        ("<List><Offsets>1 3.5 7</Offsets></List>", [0, 5, 10], 3),
        ("<Interval><Increment>0</Increment></Interval>", [100, 104, 110], 5),
        ("<List><Offsets>0</Offsets></List>", [7], None),
        ("", None, None),
    ],
)
def test_frame_interval_sources(write_czi, make_pixels, positions, timestamps, expected):
    path = write_czi(
        [(make_pixels(5, 6), ORIGIN | {"T": t}) for t in range(3)],
        information=f"<Image><Dimensions><T><Positions>{positions}</Positions></T></Dimensions></Image>",
        timestamps=timestamps,
    )
    assert io.read(path).frame_interval_s == expected


@pytest.mark.parametrize(("reference", "expected"), [('<ObjectiveRef Id="b"/>', 1.2), ("", None)])
def test_na_is_that_of_the_referenced_objective(write_czi, make_pixels, reference, expected):
    information = (
        f"<Image><ObjectiveSettings>{reference}</ObjectiveSettings></Image><Instrument><Objectives>"
        '<Objective Id="a"><LensNA>0.4</LensNA></Objective>'
        '<Objective Id="b"><LensNA>1.2</LensNA></Objective></Objectives></Instrument>'
    )
    path = write_czi([(make_pixels(5, 6), ORIGIN)], information=information)
    assert io.read(path).na == expected


def test_h_dimension_is_phase_unless_the_channel_is_airyscan(write_czi, make_pixels):
    tiles = [(make_pixels(5, 6), ORIGIN | {"H": h}) for h in range(5)]
    assert io.read(write_czi(tiles)).axes == "PYX"
    information = (
        "<Image><Dimensions><Channels><Channel><ChannelType>AiryScanRawSr</ChannelType>"
        "</Channel></Channels></Dimensions></Image>"
    )
    with pytest.raises(UnsupportedFileError, match="Airyscan"):
        io.read(write_czi(tiles, information=information))


@pytest.mark.parametrize(
    ("start", "compression"), [(ORIGIN | {"file_part": 1}, 0), (ORIGIN, 100), ({"X": 0}, 0)]
)
def test_multi_part_camera_raw_and_line_scan_files_are_unsupported(
    write_czi, make_pixels, start, compression
):
    path = write_czi([(make_pixels(5, 6), ORIGIN), (make_pixels(5, 6), start)], compression)
    with pytest.raises(UnsupportedFileError, match=r"a\.czi"):
        io.read(path)


@pytest.mark.parametrize("segment_id", [b"ZISRAWDIRECTORY", b"ZISRAWMETADATA", b"ZISRAWSUBBLOCK"])
def test_missing_segment_is_rejected(write_czi, make_pixels, segment_id):
    path = write_czi([(make_pixels(5, 6), ORIGIN)], information="<Image/>")
    path.write_bytes(
        path.read_bytes().replace(segment_id, b"DELETED".ljust(len(segment_id), b"\0"))
    )
    with pytest.raises(DamagedFileError, match=r"a\.czi"):
        io.read(path)


def test_real_time_lapse_has_its_na_and_frame_interval(real_data_directory):
    image = io.read(real_data_directory / "failures" / "zeiss_time_lapse.czi")
    assert (image.na, image.frame_interval_s) == (1.0, 90.038)


def test_real_raw_airyscan_is_unsupported(real_data_directory):
    with pytest.raises(UnsupportedFileError, match="Airyscan"):
        io.read(real_data_directory / "failures" / "zeiss_raw_airyscan.czi")


def test_real_mosaic_matches_czifile(real_data_directory):
    path = real_data_directory / "failures" / "zeiss_mosaic_gaps.czi"
    with czifile.CziFile(path) as file:
        expected_scenes = [scene.asarray(maxworkers=1) for scene in file.scenes.values()]
    assert len(expected_scenes) == 3
    for image, expected in zip(io.read_series(path), expected_scenes, strict=True):
        np.testing.assert_array_equal(image.data, expected)
