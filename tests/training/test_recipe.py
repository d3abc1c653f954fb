from dataclasses import replace

import pytest

from w2s.core.errors import SettingError

pytest.importorskip("pydantic")

from w2s.training.recipe import RECIPE_DIRECTORY, LossWeights, list_recipe_names, load_recipe

DENOISERS = {"dncnn": (128, 1e-3), "memnet": (128, 1e-3), "ridnet": (64, 5e-4)}
SUPER_RESOLUTION_RECIPES = {
    **dict.fromkeys(["rcan", "rdn", "san", "srfbn"], (1e-4, LossWeights(l1=1))),
    "epsr": (5e-5, LossWeights(mse=0.05, vgg_mse=1, adversarial=0.4)),
    "esrgan": (1e-4, LossWeights(l1=0.01, vgg_l1=1, adversarial=0.005)),
    "joint": (1e-4, LossWeights(mse=1, perceptual=0.01, texture=0.01)),
}


def compute_rate_per_epoch(schedule):
    return [
        replace(schedule, steps=500).compute_learning_rate(10 * epoch, 0) for epoch in range(50)
    ]


@pytest.mark.parametrize("name", [*DENOISERS, *SUPER_RESOLUTION_RECIPES])
def test_paper_recipes_have_common_settings(name):
    recipe = load_recipe(name)
    schedule = recipe.schedule
    assert recipe.network == {"name": name}
    assert (schedule.epochs, schedule.patch, recipe.data.stride) == (50, 64, 32)
    assert (schedule.betas, schedule.weight_decay, schedule.averaging) == ((0.9, 0.999), 0, 0)
    assert recipe.data.augmented == 0.5


@pytest.mark.parametrize("name", DENOISERS)
def test_denoiser_recipes_match_the_paper(name):
    recipe, (batch, rate) = load_recipe(name), DENOISERS[name]
    assert (recipe.schedule.batch, recipe.loss, recipe.data.target) == (
        batch,
        LossWeights(half_sum=1),
        "clean",
    )
    assert compute_rate_per_epoch(recipe.schedule) == pytest.approx([rate] * 30 + [rate / 10] * 20)


@pytest.mark.parametrize("name", SUPER_RESOLUTION_RECIPES)
def test_super_resolution_recipes_match_the_paper(name):
    recipe, (rate, loss) = load_recipe(name), SUPER_RESOLUTION_RECIPES[name]
    assert (recipe.schedule.batch, recipe.loss, recipe.data.target) == (16, loss, "sim")
    assert recipe.data.inputs == (("avg1",) if name == "joint" else ("clean",))
    assert compute_rate_per_epoch(recipe.schedule) == [
        rate / 2 ** (epoch // 10) for epoch in range(50)
    ]


def test_time_limit_spans_the_whole_rate_schedule():
    schedule = load_recipe("dncnn", {"schedule.minutes": 1}).schedule
    assert [schedule.compute_learning_rate(5, seconds) for seconds in (35, 37)] == pytest.approx(
        [1e-3, 1e-4]
    )
    assert schedule.compute_completed_fraction(5, 60) == 1


def test_shipped_recipes_are_listed():
    assert {"fine-tune", *DENOISERS, *SUPER_RESOLUTION_RECIPES} <= set(list_recipe_names())


@pytest.mark.parametrize("name", list_recipe_names())
def test_recipe_with_bom_and_crlf_loads_unchanged(tmp_path, name):
    path = tmp_path / f"{name}.TOML"
    path.write_text((RECIPE_DIRECTORY / f"{name}.toml").read_text(), "utf-8-sig", newline="\r\n")
    assert load_recipe(path) == load_recipe(name)


@pytest.mark.parametrize(
    ("name", "old", "new", "expected_value"),
    [
        ("rdn", "batch =", "btach =", "'schedule.btach'.*'batch'"),
        ("rdn", "[loss]", "[losses]", "'losses'.*'loss'"),
        ("rdn", "l1 =", "colour =", "'loss.colour'.*l1, mse"),
        ("rdn", "l1 = 1.0", "l1 = 0", "loss.l1"),
        ("rdn", "patch = 64", "", "'schedule.patch'"),
        ("rdn", "batch = 16", "batch = 0", "'schedule.batch'.* 0"),
        ("rdn", "rate = 1e-4", "rate = nan", "'schedule.rate'.* nan"),
        ("rdn", "rate = 1e-4", "rate = 0,0001", "mine.toml"),
        ("rdn", "version = 1", "version = 2", "mine.toml.* 2"),
        ("rdn", "version = 1", 'version = "1"', "version"),
        ("w2s-restore", "real_noise =", "real_nose =", "real_nose.*'real_noise'"),
    ],
)
def test_invalid_recipe_error_names_the_key_or_value(tmp_path, name, old, new, expected_value):
    (tmp_path / "mine.toml").write_text(
        (RECIPE_DIRECTORY / f"{name}.toml").read_text().replace(old, new)
    )
    with pytest.raises(SettingError, match=expected_value):
        load_recipe(tmp_path / "mine.toml")
