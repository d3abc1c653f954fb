import pytest

torch = pytest.importorskip("torch")

from w2s.training.export.onnx_files import load_network  # noqa: E402
from w2s.training.plan import make_plan  # noqa: E402
from w2s.training.recipe import load_recipe  # noqa: E402


def test_denoise_recipe_starts_a_1x_network_from_the_trunk_of_the_2x_network(tmp_path):
    changes = {"mix.fields": 2, "mix.size": 32, "mix.sources": [{"name": "a", "share": 1}]}
    plan = make_plan(load_recipe("w2s-denoise", changes), tmp_path, torch.device("cpu"))
    start, start_card = load_network("w2s-restore")
    assert (start.scale, plan.network.scale, plan.card.scale) == (2, 1, 1)
    assert plan.card.network == {**start_card.network, "scale": 1}
    for name in ("stem", "encoders", "downs", "ups", "decoders"):
        actual, expected = (getattr(n, name).state_dict() for n in (plan.network, start))
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    with torch.no_grad():
        outputs = plan.network(torch.rand(1, 1, 32, 32), torch.ones(1, 4))
    assert outputs["result"].shape == (1, 1, 32, 32)
