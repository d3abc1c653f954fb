from dataclasses import fields

import pytest

from w2s.benchmark import Preset, load_preset
from w2s.benchmark.preset import PRESET_DIRECTORY
from w2s.benchmark.preset_schema import PresetFile
from w2s.core.errors import SettingError


@pytest.fixture
def load_preset_text(tmp_path):
    def write_and_load(text):
        path = tmp_path / "custom.TOML"
        path.write_bytes(text.encode())
        return load_preset(path)

    return write_and_load


def test_file_schema_has_every_preset_field():
    assert list(PresetFile.__annotations__) == [field.name for field in fields(Preset)]


@pytest.mark.parametrize("name", ["paper", "quick", "shipped"])
def test_shipped_preset_passes_file_validation(name):
    assert load_preset(PRESET_DIRECTORY / f"{name}.toml") == load_preset(name)


@pytest.mark.parametrize(
    ("text", "offending_value"),
    [
        ('denoisers = "bm3d"', "'bm3d'"),
        ('denoisers = [["name", "module.py:run"]]', "module.py:run"),
        ("denoiser = []", "'denoiser'"),
        ('crop = "64"', "'64'"),
        ("images = true", "'images'"),
        ("as_published = 1", "'as_published'"),
        ("training = 3", "'training'"),
        ("training.rdn = 3", "'training.rdn'"),
        ("version = 987654", "987654"),
        ("crop =", "custom.TOML"),
    ],
)
def test_invalid_preset_error_names_the_value(load_preset_text, text, offending_value):
    with pytest.raises(SettingError) as caught:
        load_preset_text(text)
    assert offending_value in str(caught.value)


@pytest.mark.parametrize(
    ("text", "parameter"),
    [
        ('denoisers = ["module.py:run"]', "denoisers"),
        ("crop = 8", "crop"),
        ("images = 0", "images"),
    ],
)
def test_disallowed_value_error_names_the_parameter(load_preset_text, text, parameter):
    with pytest.raises(SettingError) as caught:
        load_preset_text(text)
    assert caught.value.parameters == (parameter,)


def test_preset_with_bom_and_crlf_loads(load_preset_text):
    preset = load_preset_text("\ufeffcrop = 64\r\n[training.rdn]\r\nnetwork.depth = 2\r\n")
    assert (preset.crop, preset.training) == (64, {"rdn": {"network.depth": 2}})
