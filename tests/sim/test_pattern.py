import json
from pathlib import Path

import numpy as np
import pytest

import w2s
from w2s.sim.pattern import load_patterns
from w2s.sim.search import PatternMismatchError, PatternNotFoundError

SAMPLE = Path(__file__).parent / "samples" / "pattern-1.json"


def test_a_saved_pattern_gives_the_same_result(raw, result, tmp_path):
    result.save_pattern(tmp_path / "pattern.json")
    repeated = w2s.reconstruct_sim(raw.frames, pattern=tmp_path / "pattern.json")
    assert repeated.pattern == result.pattern
    assert np.array_equal(repeated.image, result.image)


def test_format_version_1_loads(raw):
    assert raw.measure_vector_error(w2s.reconstruct_sim(raw.frames, pattern=SAMPLE)) < 0.0005


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_pattern_loads_with_other_encodings_and_newlines(tmp_path, encoding):
    (tmp_path / "edited").write_text(SAMPLE.read_text(), encoding, newline="\r\n")
    assert load_patterns(tmp_path / "edited") == load_patterns(SAMPLE)


@pytest.mark.parametrize(
    ("corrupt", "expected_value"),
    [
        (lambda document: document.update(version=27), r"bad\.json.* 27"),
        (lambda document: document.update(format="other"), r"bad\.json"),
        (lambda document: document.update(channels=[]), r"bad\.json"),
        (lambda document: document["channels"][0].update(cutoff=float("nan")), r"bad\.json"),
        (lambda document: document["channels"][0]["stripes"][1]["steps_rad"].pop(), r"bad\.json"),
    ],
)
def test_invalid_pattern_file_is_rejected(tmp_path, corrupt, expected_value):
    document = json.loads(SAMPLE.read_text())
    corrupt(document)
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(w2s.InputError, match=expected_value):
        load_patterns(tmp_path / "bad.json")


def test_saved_pattern_tracks_phase_drift(acquire, result, correlation):
    drifted_frames = acquire(seed=5).frames
    reused = w2s.reconstruct_sim(drifted_frames, pattern=result.pattern)
    assert correlation(reused.image, w2s.reconstruct_sim(drifted_frames).image) > 0.98


def test_mismatched_pattern_is_rejected(acquire, result):
    with pytest.raises(PatternMismatchError) as raised:
        w2s.reconstruct_sim(acquire(first_angle_rad=0.6).frames, pattern=result.pattern)
    assert raised.value.parameters == ("pattern",)
    with pytest.raises(w2s.SettingError) as raised:
        w2s.reconstruct_sim(np.zeros((15, 64, 64)), phases=5, pattern=result.pattern)
    assert raised.value.parameters == ("pattern", "angles", "phases")


@pytest.mark.parametrize("dim_index", [0, 2])
def test_dim_time_point_uses_the_pattern_of_bright_ones(acquire, raw, correlation, dim_index):
    dim = acquire(photons=1.5).frames
    with pytest.raises(PatternNotFoundError):
        w2s.reconstruct_sim(dim)
    result = w2s.reconstruct_sim(np.insert([raw.frames] * 2, dim_index, dim, axis=0))
    assert result.image.shape == (3, 192, 192)
    assert [quality.verdict == "poor" for quality in result.qualities] == [
        t == dim_index for t in range(3)
    ]
    assert correlation(result.image[dim_index], result.image[1]) > 0.2
    assert result.image[dim_index].mean() == pytest.approx(dim.mean(), rel=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"channels"', '"chanels"', "'channels' is missing; 'chanels' is not"),
        ('"cutoff"', '"cut_off"', "'cutoff' is missing; 'cut_off' is not"),
        ('"ky"', '"Ky"', "'ky' is missing; 'Ky' is not"),
        ('"kx": ', '"kx": "0,3", "old": ', "kx is '0,3', but must be a number"),
    ],
)
def test_mistyped_key_or_value_is_named(tmp_path, old, new, message):
    (tmp_path / "bad.json").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(w2s.InputError, match=message):
        load_patterns(tmp_path / "bad.json")


def test_version_1_pattern_is_mirrored_for_a_flipped_file(raw, tmp_path, correlation):
    expected = np.flip(w2s.reconstruct_sim(raw.frames, pattern=SAMPLE).image, 0)
    flipped = w2s.Image(np.flip(raw.frames, -2), "ZYX", is_y_flipped=True)
    result = w2s.reconstruct_sim(flipped, pattern=SAMPLE)
    assert correlation(np.asarray(result.image.data), expected) > 0.999
    result.save_pattern(tmp_path / "new.json")
    assert w2s.reconstruct_sim(flipped, pattern=tmp_path / "new.json").pattern == result.pattern
