import json

import numpy as np
import pytest
from scipy import ndimage

import w2s
from w2s.core.errors import InputError, OutputError, SettingError
from w2s.core.resampling import bin_pixels
from w2s.datasets import open_dataset, prepare

SIZE_PX = 96


def make_specimen(seed, scale=2):
    spots = np.random.default_rng(seed).random((SIZE_PX, SIZE_PX)) ** 8
    return 100 + 2000 * ndimage.gaussian_filter(
        np.kron(spots, np.ones((scale, scale))), 1.5 * scale
    )


def simulate_noisy_frames(truth, count=1):
    noise = np.random.default_rng(count).normal(0, 10, (count, SIZE_PX, SIZE_PX))
    return (bin_pixels(truth, len(truth) // SIZE_PX) + noise).squeeze()


@pytest.fixture
def write_pairs(save_image, tmp_path):
    def write_pairs(count):
        for seed in range(count):
            save_image(f"wf/cell{seed}.tif", simulate_noisy_frames(make_specimen(seed)))
            save_image(f"sim/cell{seed}.tif", make_specimen(seed))
        return tmp_path / "wf", tmp_path / "sim"

    return write_pairs


@pytest.fixture
def prepare_dataset(tmp_path):
    return lambda *directories, **options: prepare(
        *(tmp_path / directory for directory in directories), output=tmp_path / "data", **options
    )


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
def test_known_gain_offset_and_shift_are_recovered(save_image, prepare_dataset, scale):
    cases = [(0.05, 20.0, (0.4, -1.3)), (7.0, -300.0, (-1.9, 0.75))]
    for seed, (gain, offset, shift) in enumerate(cases):
        truth = make_specimen(seed, scale)
        shifted = ndimage.shift(truth, -scale * np.array(shift), mode="nearest")
        save_image(f"wf/{seed}.tif", simulate_noisy_frames(truth))
        save_image(f"sim/{seed}.tif", (shifted - offset) / gain)
    dataset = prepare_dataset("wf", "sim")
    assert dataset.scale == scale
    for seed, (item, (gain, offset, shift)) in enumerate(zip(dataset.items, cases, strict=True)):
        assert item.shift == pytest.approx(shift, abs=0.1)
        assert item.gain == pytest.approx(gain, rel=0.03)
        assert item.offset == pytest.approx(offset, abs=20)
        error = dataset.read_plane(item, "sim" if scale > 1 else "clean") - make_specimen(
            seed, scale
        )
        assert np.abs(error[12:-12, 12:-12]).mean() < 3


def test_large_shift_crops_both_images_to_their_overlap(save_image, prepare_dataset):
    for seed in range(2):
        save_image(f"wf/{seed}.tif", simulate_noisy_frames(make_specimen(seed)))
        save_image(f"sim/{seed}.tif", np.roll(make_specimen(seed), (-14, 10), axis=(0, 1)))
    dataset = prepare_dataset("wf", "sim")
    noisy, sim = (dataset.read_plane(dataset.items[0], level) for level in ("avg1", "sim"))
    assert noisy.shape == pytest.approx((SIZE_PX - 7, SIZE_PX - 5), abs=1)
    assert np.abs(bin_pixels(sim, 2) - noisy).max() < 60


def test_swapped_and_nonfinite_pairs_are_excluded(write_pairs, save_image, prepare_dataset):
    write_pairs(6)
    save_image("sim/cell1.tif", make_specimen(2))
    save_image("sim/cell2.tif", make_specimen(1))
    save_image("sim/cell3.tif", np.full((192, 192), np.nan))
    dataset = prepare_dataset("wf", "sim")
    assert [item.name for item in dataset.items] == ["cell0", "cell4", "cell5"]
    assert sorted(dataset.left_out) == ["cell1", "cell2", "cell3"]
    assert "cell2" in dataset.left_out["cell1"]
    assert "cell1" in dataset.left_out["cell2"]


def test_channels_of_a_field_share_a_split(save_image, prepare_dataset):
    for seed in range(8):
        truths = [make_specimen(seed), make_specimen(seed + 50)]
        options = {"imagej": True, "metadata": {"axes": "CYX"}}
        save_image(
            f"wf/WF_{seed}.tif",
            np.array([simulate_noisy_frames(truth) for truth in truths]),
            **options,
        )
        save_image(f"sim/0{seed}-sim.TIF", np.array(truths), **options)
    dataset = prepare_dataset("wf", "sim")
    splits = {item.field: item.split for item in dataset.items}
    assert not dataset.left_out
    assert all(item.split == splits[item.field] for item in dataset.items)
    item_counts = [len(dataset.select_items(split)) for split in ("train", "validation", "test")]
    assert item_counts == [12, 2, 2]


def test_single_field_is_split_by_rows(save_image, prepare_dataset):
    stack = np.array([simulate_noisy_frames(make_specimen(seed)) for seed in range(3)], np.float32)
    save_image("stack.tif", stack)
    dataset = prepare_dataset("stack.tif")
    assert {item.stack for item in dataset.items} == {"stack"}
    for split, rows in (("train", slice(72)), ("validation", slice(72, None))):
        planes = [dataset.read_plane(item, "avg1") for item in dataset.select_items(split)]
        np.testing.assert_array_equal(planes, stack[:, rows])


def test_bursts_are_averaged_with_bleaching_correction(save_image, prepare_dataset):
    bleaching = np.linspace(1.2, 0.8, 20)[:, None, None]
    for seed in range(2):
        save_image(f"wf/{seed}.tif", simulate_noisy_frames(make_specimen(seed), 20) * bleaching)
    drifting = [
        np.roll(frame, t // 4, axis=1)
        for t, frame in enumerate(simulate_noisy_frames(make_specimen(2), 20))
    ]
    save_image("wf/drifting.tif", np.array(drifting))
    dataset = prepare_dataset("wf", bursts=True)
    assert dataset.levels == ["avg1", "avg2", "avg4", "avg8", "clean"]
    assert list(dataset.left_out) == ["drifting"]
    item = dataset.items[0]
    for level, count in (("avg1", 1), ("avg8", 8)):
        error = dataset.read_plane(item, level) - bin_pixels(make_specimen(0), 2)
        assert error.mean() == pytest.approx(0, abs=1)
        assert error.std() == pytest.approx(10 / count**0.5, rel=0.1)


def test_raw_w2s_as_published_follows_the_papers_equations(save_image, prepare_dataset):
    bursts = {
        field: simulate_noisy_frames(make_specimen(field), 400).astype(np.uint16)
        for field in (80, 81)
    }
    for field, burst in bursts.items():
        save_image(f"raw/Image0{field}/wf_channel1.npy", burst)
        save_image(
            f"raw/Image0{field}/sim_channel1.npy", (9 * make_specimen(field)).astype(np.uint16)
        )
    dataset = prepare_dataset("raw", as_published=True)
    assert [(item.name, item.split) for item in dataset.items] == [
        ("080_1", "train"),
        ("081_1", "test"),
    ]
    all_frames = np.array([*bursts.values()], float)
    assert (dataset.mean, dataset.std) == pytest.approx(
        (all_frames.mean(), all_frames.std()), rel=1e-9
    )
    item, burst = dataset.items[0], bursts[80]
    np.testing.assert_array_equal(dataset.read_plane(item, "avg1"), burst[249])
    np.testing.assert_allclose(dataset.read_plane(item, "avg16"), burst[:16].mean(axis=0))
    np.testing.assert_allclose(dataset.read_plane(item, "clean"), burst.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(dataset.read_plane(item, "sim"), make_specimen(80), atol=1)


@pytest.mark.parametrize(
    ("layout", "std"),
    [("data/{split}/{level}/{name}.png", 255), ("data/normalized/{level}/{name}.npy", 1)],
)
def test_processed_w2s_is_registered_unless_as_published(save_image, prepare_dataset, layout, std):
    sim = np.roll(make_specimen(0), 2, axis=0) // 5
    for split, name in (("train", "001_0"), ("train", "002_0"), ("test", "081_2")):
        save_image(
            "w2s/" + layout.format(split=split, level="avg1", name=name),
            simulate_noisy_frames(make_specimen(0)) // 5,
        )
        save_image("w2s/" + layout.format(split=split, level="sim", name=name), sim)
    published = prepare_dataset("w2s", as_published=True)
    assert (published.mean, published.std) == (0, std)
    assert [item.split for item in published.items] == ["train", "train", "test"]
    np.testing.assert_array_equal(published.read_plane(published.items[0], "sim"), sim)
    registered = prepare_dataset("w2s", overwrite=True)
    assert registered.items[0].shift == pytest.approx((-1, 0), abs=0.1)
    assert sorted(item.split for item in registered.items) == ["test", "train", "validation"]


@pytest.mark.parametrize(
    ("name", "shape", "offending_values"),
    [
        ("wf/extra.tif", (96, 96), r"extra\.tif"),
        ("sim/cell1.tif", (190, 192), "cell1.*190.*192"),
        ("sim/cell1.tif", (288, 288), "2x.*cell0.*3x.*cell1"),
        ("sim/cell1.tif", (480, 480), "cell1.*5x.*4x"),
        ("sim/cell1.tif", (2, 192, 192), r"cell1.*\(2, 192, 192\)"),
        ("wf/cell1.npy", (96, 96), r"cell1\.npy.*cell1\.tif"),
    ],
)
def test_invalid_pairs_are_rejected_before_processing(
    write_pairs, save_image, prepare_dataset, name, shape, offending_values
):
    write_pairs(2)
    save_image(name, np.ones(shape))
    with pytest.raises(InputError, match=offending_values):
        prepare_dataset("wf", "sim", progress=pytest.fail)


def test_overwrite_replaces_only_a_dataset(write_pairs, save_image, tmp_path):
    directories = write_pairs(2)
    save_image("notes/keep.tif", np.ones((4, 4)))
    for output in (tmp_path / "notes", tmp_path / "wf", tmp_path):
        with pytest.raises(OutputError):
            prepare(*directories, output=output, overwrite=True)
    assert (tmp_path / "notes/keep.tif").exists()


def test_as_published_requires_a_w2s_download(write_pairs, prepare_dataset):
    write_pairs(2)
    with pytest.raises(SettingError) as caught:
        prepare_dataset("wf", "sim", as_published=True)
    assert caught.value.parameters == ("as_published",)


def test_burst_without_a_frame_axis_is_rejected(write_pairs, prepare_dataset):
    write_pairs(2)
    with pytest.raises(InputError) as caught:
        prepare_dataset("wf", bursts=True)
    assert caught.value.parameters == ("axes",)


def test_command_output_opens_as_a_dataset(write_pairs, tmp_path, run_command):
    process = run_command("prepare", *write_pairs(3), "-o", tmp_path / "data", "--json")
    dataset = open_dataset(tmp_path / "data")
    assert process.status == 0
    assert sorted(item.split for item in dataset.items) == ["train", "train", "validation"]
    printed_gains = [item["gain"] for item in json.loads(process.out)["items"]]
    assert printed_gains == [item.gain for item in dataset.items]


@pytest.mark.parametrize(
    ("pattern", "scale"), [({}, 2), ({"angles": 5, "phases": 5, "saturation": 10}, 3)]
)
def test_raw_sim_pairs_have_the_reconstruction_scale(
    save_image, tmp_path, run_command, pattern, scale
):
    illumination = w2s.Illumination(**pattern)
    for seed in range(2):
        beads = np.float32(np.random.default_rng(seed).random((384, 384)) > 0.998)
        raw = np.asarray(
            w2s.simulate(beads, illumination=illumination, photons=3000, scale=4).noisy.data
        )
        save_image(f"raw/{seed}.tif", raw)
    save_image(
        "raw/no stripes.tif", np.random.default_rng(0).normal(raw.mean(axis=0), 9, raw.shape)
    )
    pattern_arguments = ["--angles", 5, "--phases", 5] if pattern else ["--raw-sim"]
    process = run_command("prepare", tmp_path / "raw", "-o", tmp_path / "data", *pattern_arguments)
    dataset = open_dataset(tmp_path / "data")
    assert (dataset.scale, list(dataset.left_out)) == (scale, ["no stripes"])
    assert "no stripes" in process.err
    np.testing.assert_allclose(
        dataset.read_plane(dataset.items[1], "avg1"), raw.mean(axis=0), rtol=1e-5
    )
    assert dataset.items[1].shift == pytest.approx((0, 0), abs=0.1)
    assert sorted(path.name for path in dataset.folder.iterdir()) == ["avg1", "dataset.json", "sim"]
