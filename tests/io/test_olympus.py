import struct

import numpy as np
import oirfile
import pytest

from w2s import io
from w2s.core.errors import DamagedFileError

PIXELS = np.random.default_rng(0).integers(0, 4096, (2, 3, 2, 7, 5), dtype="<u2")
CHANNEL_IDS = ("bb-1", "aa-2")
PROPERTIES = """<?xml version="1.0"?><lsmimage:imageProperties xmlns:lsmimage="urn:lsm">
<channel id="aa-2" order="2"><name>CH2</name></channel>
<channel id="bb-1" order="1"><name>CH1</name><pinholeDiameter>202</pinholeDiameter>
<startWavelength>500</startWavelength><endWavelength>540</endWavelength></channel>
<length><x>0.25</x><y>0.25</y></length>
<lsmimage:objectiveLens><naValue>1.3</naValue><immersion>SILICONE</immersion></lsmimage:objectiveLens>
</lsmimage:imageProperties>"""
FRAME = """<?xml version="1.0"?><frame><width>5</width><height>{height}</height><depth>2</depth>
<axisValue><axisType>TIMELAPSE</axisType><position>{time_ms}</position></axisValue>
<axisValue><axisType>ZSTACK</axisType><position>{z_um}</position></axisValue></frame>"""


def write_oir(path, time_indices=(0, 1), height=7):
    """Each plane is split into two blocks, within a row."""
    blocks = [(0, PROPERTIES.encode())]
    for t in time_indices:
        for z in range(3):
            frame = FRAME.format(height=height, time_ms=4000 * t + 10 * z, z_um=z / 2)
            blocks.append((1, frame.encode()))
            for channel_id, plane in zip(CHANNEL_IDS, PIXELS[t, z], strict=True):
                for number, part in enumerate(np.split(plane.ravel(), [12])):
                    uid = f"z{z + 1:03d}t{t + 1:03d}_0_1_{channel_id}_{number}".encode()
                    blocks += [(3, struct.pack("<8xI", len(uid)) + uid), (4, part.tobytes())]
    body, index = b"", b"\xff" * 4
    for block_type, content in blocks:
        index += struct.pack("<Q", 96 + len(body))
        body += struct.pack("<II", len(content), block_type) + content
    index_offset = 96 + len(body)
    header = struct.pack(
        "<16s16xQQ48x", b"OLYMPUSRAWFORMAT", index_offset + len(index), index_offset
    )
    path.write_bytes(header + body + index)
    return path


@pytest.mark.parametrize("is_split", [False, True])
def test_pixels_and_metadata_match_oirfile(tmp_path, is_split):
    path = write_oir(tmp_path / "a.oir", (0,) if is_split else (0, 1))
    if is_split:
        write_oir(tmp_path / "a_00001", (1,))
    image = io.read(path)
    with oirfile.OirFile(path) as file:
        np.testing.assert_array_equal(image.data, file.asarray())
        assert image.sizes == file.sizes
    np.testing.assert_array_equal(image.data[1, :, 0, 2:6, 1:], PIXELS[1, :, 0, 2:6, 1:])
    assert (image.pixel_size_um, image.z_step_um, image.frame_interval_s) == (0.25, 0.5, 4)
    assert (image.channel_names, image.wavelengths_nm) == (("CH1", "CH2"), (520, None))
    assert (image.na, image.immersion_index, image.pinholes_au) == (1.3, 1.406, (1, None))


@pytest.mark.parametrize("name", ["a.oir", "a_00001"])
@pytest.mark.parametrize("fraction", [0.005, 0.5, 0.999])
def test_truncated_part_is_refused(tmp_path, caplog, name, fraction):
    write_oir(tmp_path / "a.oir", (0,))
    write_oir(tmp_path / "a_00001", (1,))
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * fraction)])
    with pytest.raises(DamagedFileError, match=f"truncated.*{name}"):
        io.read(tmp_path / "a.oir")
    assert not caplog.records


def test_header_larger_than_its_planes_is_refused(tmp_path):
    with pytest.raises(DamagedFileError, match="400000 x 5"):
        io.read(write_oir(tmp_path / "a.oir", height=400_000))
