import pytest

from w2s.core.errors import SettingError

torch = pytest.importorskip("torch")

from w2s.networks.discriminator import Discriminator  # noqa: E402
from w2s.networks.registry import build_network  # noqa: E402

PARAMETER_COUNTS = {
    "dncnn": 556_032,
    "memnet": 194_922,
    "ridnet": 1_497_041,
    "rcan": 15_442_337,
    "rdn": 22_121_089,
    "san": 15_672_426,
    "srfbn": 2_134_748,
    "epsr": 1_367_553,
    "esrgan": 16_732_609,
    "joint": 8_818_945,
}
DENOISERS = ["dncnn", "memnet", "ridnet"]
SCALES = [
    (name, s) for name in PARAMETER_COUNTS for s in ([1] if name in DENOISERS else [1, 2, 3, 4])
]


def count_parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize(("name", "expected"), PARAMETER_COUNTS.items())
def test_each_network_has_the_papers_size(name, expected):
    with torch.device("meta"):
        assert count_parameters(build_network(name)) == expected


def test_the_discriminator_has_the_papers_size():
    with torch.device("meta"):
        assert count_parameters(Discriminator()) == 14_498_249
    assert Discriminator(side=72, width=2)(torch.rand(3, 1, 72, 72)).shape == (3, 1)
    assert Discriminator(side=32, width=2)(torch.rand(1, 1, 32, 32)).shape == (1, 1)


@pytest.mark.parametrize(("name", "scale"), SCALES)
def test_margin_covers_the_receptive_field(name, scale):
    torch.manual_seed(0)
    network = build_network(name, scale=scale, width=16, depth=1).double().eval()
    if network.margin is None:
        assert network.float()(torch.rand(2, 1, 7, 9)).shape == (2, 1, 7 * scale, 9 * scale)
        return
    centre = network.margin + 3
    planes = torch.rand(1, 1, 5, 2 * centre + 1, dtype=torch.float64, requires_grad=True)
    result = network(planes)
    assert result.shape == (1, 1, 5 * scale, (2 * centre + 1) * scale)
    result[..., centre * scale : (centre + 1) * scale].sum().backward()
    reach = (planes.grad.abs().sum(dim=(0, 1, 2)).nonzero() - centre).abs().max()
    assert network.margin - 2 <= reach <= network.margin


def test_second_order_attention_takes_the_square_root_of_the_covariance():
    torch.manual_seed(0)
    attention = build_network("san", width=4, depth=1, blocks=1).RG[0].soca
    features = torch.randn(1, 4, 20, 20) + torch.randn(1, 1, 20, 20) / 2 + 5
    values, vectors = torch.linalg.eigh(features[0].flatten(1).cov(correction=0))
    root = vectors @ values.sqrt().diag() @ vectors.T
    assert torch.allclose(
        attention.summarize_channels(features).flatten(), root.mean(dim=1), atol=1e-3
    )


def test_srfbn_returns_all_steps_in_training_and_the_last_in_evaluation():
    network, planes = build_network("srfbn", width=4, depth=2), torch.rand(1, 1, 8, 8)
    steps = network.train()(planes)
    assert steps.shape[1] == 4
    assert torch.equal(network.eval()(planes), steps[:, 3:])


@pytest.mark.parametrize(
    ("name", "settings", "expected_value"),
    [
        ("rcann", {}, "'rcann'.*rcan"),
        ("dncnn", {"scale": 2}, "dncnn.* 2"),
        ("rdn", {"widht": 8}, "'widht'.*scale, width, depth"),
        ("rdn", {"depth": 0}, "network.depth.* 0"),
    ],
)
def test_invalid_settings_are_rejected(name, settings, expected_value):
    with pytest.raises(SettingError, match=expected_value):
        build_network(name, **settings)
