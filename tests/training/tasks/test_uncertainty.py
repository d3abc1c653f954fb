import numpy as np
import pytest

torch = pytest.importorskip("torch")

from w2s.training.export.onnx_files import load_network  # noqa: E402
from w2s.training.recipe import load_recipe  # noqa: E402
from w2s.training.run import train  # noqa: E402
from w2s.training.tasks.uncertainty import calibrate_uncertainty  # noqa: E402


def test_calibration_recovers_the_variance_factor_of_each_output():
    torch.manual_seed(0)
    zeros = torch.zeros(2, 1, 600, 600)
    batch = dict.fromkeys(("image", "channel", "result", "haze"), zeros)
    batch["haze_weight"] = torch.tensor([1, 0.02])  # the second haze target is unreliable
    haze_error_std = torch.tensor([2.5, 100]).view(2, 1, 1, 1)
    outputs = {
        "result": 6 * torch.randn_like(zeros),
        "result_without_haze": haze_error_std * torch.randn_like(zeros),
        "uncertainty": zeros + 3,
        "haze_uncertainty": zeros + 4,
    }
    calibration = calibrate_uncertainty(lambda image, channel: outputs, [batch])
    assert calibration["result"].own == pytest.approx((6 / 3) ** 2, rel=0.03)
    assert calibration["result_without_haze"].own == pytest.approx((2.5 / 5) ** 2, rel=0.03)


def test_card_of_a_mix_model_gives_90_percent_coverage(tmp_path):
    changes = {"start": None, "network": {"name": "detail_unet", "scale": 1, "widths": [4, 4, 4]}}
    changes |= {"schedule.steps": 4, "schedule.validations": 1}
    changes |= {"mix.fields": 48, "mix.size": 32, "mix.sources": [{"name": "a", "share": 1}]}
    recipe = load_recipe("w2s-denoise", changes)
    network, card = load_network(train(tmp_path, tmp_path / "m.onnx", recipe).model)
    examples = list(recipe.mix.generate_validation_examples(tmp_path, 1, 48))
    image, channel, target = (
        torch.tensor(np.stack([example[name] for example in examples])).float()
        for name in ("image", "channel", "result")
    )
    with torch.no_grad():
        outputs = network(image[:, None], channel)
    result, estimate = (outputs[name][:, 0].numpy() for name in ("result", "uncertainty"))
    std = card.calibration["result"].compute_std(estimate, result)
    assert np.mean(np.abs(result - target.numpy()) < 1.645 * std) == pytest.approx(0.9, abs=0.02)
