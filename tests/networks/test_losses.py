import math

import pytest

from w2s.core.errors import InputError

torch = pytest.importorskip("torch")

from safetensors.torch import load_file, save_file  # noqa: E402

from w2s.networks import losses  # noqa: E402
from w2s.networks.vgg import load_vgg  # noqa: E402


def test_gram_matrix_equals_channel_covariance():
    features = torch.rand(2, 5, 6, 7) + 3
    expected = features[1].flatten(1).cov(correction=0)
    assert torch.allclose(losses.compute_centred_gram(features)[1], expected, atol=1e-6)


def test_texture_loss_is_invariant_to_shift_but_not_contrast():
    features = torch.rand(1, 4, 8, 8)
    shifted_features = features.roll(3, dims=3)
    assert losses.compute_texture_loss(shifted_features, features) < 1e-12
    assert losses.compute_perceptual_loss([shifted_features], [features]) > 0.05
    assert losses.compute_texture_loss(features / 2, features) > 1e-4


def test_the_perceptual_loss_sums_its_stages():
    zero = torch.zeros(1, 2, 3, 3)
    assert losses.compute_perceptual_loss([zero + 1, zero + 2], [zero, zero]) == 5


def test_adversarial_loss_depends_only_on_logit_difference():
    logits = torch.full((4, 1), 7.0)
    assert losses.compute_relativistic_loss(logits, logits) == pytest.approx(math.log(2))
    assert losses.compute_relativistic_loss(logits + 2, logits) == pytest.approx(
        math.log1p(math.exp(-2))
    )


def test_vgg19_feature_layers_match_the_paper(small_vgg_directory):
    weights, planes = load_file(small_vgg_directory / "model.safetensors"), torch.rand(1, 1, 32, 32)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    x, activations = (planes.repeat(1, 3, 1, 1) - mean) / std, []
    for layer_index in range(35):
        if (kernel := weights.get(f"features.{layer_index}.weight")) is not None:
            x = torch.conv2d(x, kernel, weights[f"features.{layer_index}.bias"], padding=1)
        else:
            x = torch.max_pool2d(x, 2) if layer_index in (4, 9, 18, 27) else x.relu()
        activations.append(x)
    expected = [activations[layer_index] for layer_index in (3, 8, 17, 26, 34)]
    torch.testing.assert_close(load_vgg(str(small_vgg_directory))(planes), expected)


def test_missing_or_non_vgg_weights_are_rejected(tmp_path):
    with pytest.raises(InputError, match=r"model\.safetensors"):
        load_vgg(str(tmp_path))
    save_file({"conv1.weight": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"model\.safetensors.* 0 "):
        load_vgg(str(tmp_path))


@pytest.mark.usefixtures("real_data_directory")  # marks a run that may fetch large files
def test_hub_weights_distinguish_blur_from_shift():
    vgg = load_vgg("timm/vgg16.tv_in1k")
    planes = (torch.rand(1, 1, 96, 96, generator=torch.manual_seed(0)) > 0.97).float()
    blurred = torch.nn.functional.avg_pool2d(planes, 5, stride=1, padding=2)
    sharp, shifted, blurred_features = vgg(torch.cat([planes, planes.roll(3, dims=3), blurred]))[
        -1
    ][:, None]
    assert sharp.shape == (1, 512, 6, 6)
    assert (
        losses.compute_texture_loss(shifted, sharp)
        < losses.compute_texture_loss(blurred_features, sharp) / 2
    )
