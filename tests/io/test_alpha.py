"""Only samples that a file declares as alpha are excluded from processing."""

import numpy as np
import pytest
import tifffile
from PIL import Image as PillowImage

import w2s
from w2s import io
from w2s.core.image import Image
from w2s.jobs.channels import broadcast_wavelengths, select_channels

RGBA = Image(np.zeros((5, 6, 4), np.uint8), "YXS", alpha_samples=(3,))


@pytest.fixture
def noisy_planes(simulate_frames):
    return simulate_frames(np.full((4, 32, 40), 30))


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((4, 8, 9), {}, ()),
        ((4, 8, 9), {"metadata": None}, ()),
        ((2, 4, 8, 9), {}, ()),
        ((4, 8, 9), {"extrasamples": ["assocalpha"]}, (3,)),
        ((4, 8, 9), {"extrasamples": ["unassalpha"], "software": "GIMP"}, (3,)),
        ((8, 9, 4), {"extrasamples": ["unassalpha"]}, (3,)),
        ((8, 9, 4), {"extrasamples": ["unspecified"]}, ()),
        ((8, 9, 5), {"extrasamples": ["assocalpha", "unspecified"]}, (3,)),
    ],
)
def test_tiff_extra_samples_tag_declares_alpha(tmp_path, shape, options, expected):
    planar = "separate" if shape[-1] == 9 else "contig"
    pixels = np.zeros(shape, np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", planarconfig=planar, **options)
    assert io.read(tmp_path / "a.tif").alpha_samples == expected


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(("mode", "expected"), [("RGBA", (3,)), ("LA", (1,)), ("RGB", ())])
def test_pillow_modes_declare_alpha(tmp_path, suffix, mode, expected):
    PillowImage.new(mode, (9, 8)).save(tmp_path / f"a{suffix}")
    assert io.read(tmp_path / f"a{suffix}").alpha_samples == expected


@pytest.mark.parametrize(("sample_count", "expected"), [(3, ()), (4, (3,))])
def test_czi_pixel_type_declares_alpha(tmp_path, vendor_writers, sample_count, expected):
    vendor_writers.write_czi(
        tmp_path / "a.czi", [(np.zeros((5, 6, sample_count), np.uint8), {"X": 0, "Y": 0})]
    )
    assert io.read(tmp_path / "a.czi").alpha_samples == expected


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize("name", ["planar.tif", "planar.npy", "interleaved.npy"])
def test_all_four_planes_of_a_bare_array_are_denoised(tmp_path, noisy_planes, name):
    axis = -1 if name.startswith("interleaved") else 0
    save = tifffile.imwrite if name.endswith(".tif") else np.save
    save(tmp_path / name, np.moveaxis(noisy_planes, 0, axis))
    result = np.moveaxis(np.asarray(w2s.denoise(w2s.read(tmp_path / name)).data), axis, 0)
    assert (result.std(axis=(1, 2)) < noisy_planes.std() / 2).all()


def test_declared_alpha_is_copied_with_a_message(tmp_path, noisy_planes, run_command):
    PillowImage.fromarray(np.uint8(np.moveaxis(noisy_planes, 0, -1))).save(tmp_path / "a.png")
    run = run_command("denoise", tmp_path / "a.png", "-o", tmp_path / "skipped.ome.tif")
    assert "--channels" in run.err
    result = io.read(tmp_path / "skipped.ome.tif")
    assert result.alpha_samples == (3,)
    np.testing.assert_array_equal(result.data[..., 3], noisy_planes[3])

    options = ("-o", tmp_path / "all.ome.tif", "--channels", "0,1,2,3")
    assert "--channels" not in run_command("denoise", tmp_path / "a.png", *options).err
    assert io.read(tmp_path / "all.ome.tif").data[..., 3].std() < noisy_planes.std() / 2


@pytest.mark.parametrize(
    ("sample_count", "alpha_samples", "channel_names"),
    [(4, (), None), (4, (3,), ("red", "green", "blue", "alpha")), (2, (1,), ("sample 0", "alpha"))],
)
def test_writers_preserve_the_declaration(tmp_path, sample_count, alpha_samples, channel_names):
    image = Image(np.zeros((sample_count, 5, 6), np.uint16), "SYX", alpha_samples=alpha_samples)
    for name in ("a.ome.tif", "a.tif"):
        io.write_image(tmp_path / name, image)
    assert io.read(tmp_path / "a.ome.tif").alpha_samples == alpha_samples
    assert io.read(tmp_path / "a.tif").channel_names == channel_names


def test_selecting_a_channel_does_not_select_its_alpha():
    image = Image(np.zeros((2, 5, 6, 2)), "CYXS", alpha_samples=(1,))
    indices, notes = select_channels(image, [1])
    assert (indices, len(notes)) == ([(1, 0)], 1)


def test_renaming_the_sample_axis_clears_alpha():
    assert len(select_channels(RGBA.with_axes("YXC"), None)[0]) == 4
    assert RGBA.with_axes("XYS").alpha_samples == (3,)


def test_alpha_needs_no_wavelength():
    assert broadcast_wavelengths(RGBA, [610, 525, 450])[0][:3] == [610, 525, 450]
    assert broadcast_wavelengths(RGBA, [610, 525, 450, 670]) == [[610, 525, 450, 670]]


def test_out_of_range_alpha_index_is_rejected():
    with pytest.raises(w2s.SettingError) as caught:
        Image(np.zeros((5, 6, 3)), "YXS", alpha_samples=(3,))
    assert caught.value.parameters == ("alpha_samples",)
