import pytest

torch = pytest.importorskip("torch")

from w2s.networks.detail_unet import DetailUNet  # noqa: E402
from w2s.networks.unet import UNet  # noqa: E402
from w2s.networks.unet_base import transfer_weights  # noqa: E402

CHANNEL = torch.tensor([[0.1, 0.01, 0.3, 0.04]])
BLOCKS = [((1, 1, 2), (1, 2)), ((0, 1, 2), (1, 1)), ((1, 0, 0), (0, 0)), ((1, 1, 2), (1, 1))]


def build_random_network(architecture, scale, blocks=BLOCKS[0]):
    torch.manual_seed(0)
    network = architecture(scale, [8] * len(blocks[0]), *blocks).eval()
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
    return network


@pytest.mark.parametrize("architecture", [UNet, DetailUNet])
@pytest.mark.parametrize(
    ("scale", "output"), [(1, "result"), (2, "result"), (2, "result_without_haze")]
)
@pytest.mark.parametrize("blocks", BLOCKS)
def test_input_beyond_the_margin_does_not_affect_a_tile(architecture, scale, output, blocks):
    network = build_random_network(architecture, scale, blocks)
    margin = network.margin if output == "result" else network.haze_margin
    image = torch.rand(1, 1, 32, 2 * margin + 48, requires_grad=True)
    tile = slice(scale * (margin + 16), scale * (margin + 32))
    network(image, CHANNEL)[output][..., tile].square().sum().backward()
    columns = image.grad.abs().sum(dim=(0, 1, 2)).nonzero()
    assert columns.min() >= 16
    assert columns.max() < 2 * margin + 32


@pytest.mark.parametrize("architecture", [UNet, DetailUNet])
@pytest.mark.parametrize("scale", [1, 2, 3])
def test_flux_is_conserved_with_any_weights(architecture, scale):
    network, image = build_random_network(architecture, scale), torch.rand(2, 1, 48, 64)
    result = network(image, CHANNEL.repeat(2, 1))["result"]
    torch.testing.assert_close(result.mean(dim=(2, 3)), image.mean(dim=(2, 3)), atol=1e-4, rtol=0)


def test_detail_unet_ignores_the_crispness():
    network, image = build_random_network(DetailUNet, 2), torch.rand(1, 1, 32, 32)
    other_crispness = CHANNEL * torch.tensor([1, 1, 1, 8])
    torch.testing.assert_close(network(image, CHANNEL), network(image, other_crispness))


@pytest.mark.parametrize("architecture", [UNet, DetailUNet])
def test_transferred_weights_give_the_interpolated_result(architecture):
    network, image = build_random_network(architecture, 2).train(), torch.rand(1, 1, 32, 32)
    finer = transfer_weights(network, build_random_network(architecture, 3).train())
    coarse, fine = (model(image, CHANNEL)["result"] for model in (network, finer))
    blocks = coarse.reshape(16, 4, 16, 4).permute(0, 2, 1, 3)
    expected = torch.nn.functional.interpolate(blocks, (6, 6), mode="bicubic")
    actual = fine.reshape(16, 6, 16, 6).permute(0, 2, 1, 3)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
