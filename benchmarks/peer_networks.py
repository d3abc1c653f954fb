"""Times CAREamics' default U-Net or Cellpose 3's restoration network on one 512x512 plane.

`restore_plane.py --peers PYTHON` runs this in a separate environment without w2s:

    python3.14 -m venv peers && peers/bin/pip install torch numpy pydantic
    peers/bin/pip install --no-deps careamics==0.3.5 cellpose==3.1.1.3

It times only the forward pass, with untrained weights, which does not affect the duration.
"""

import importlib.util
import sys
import timeit

import torch


def register_package(name):
    """Make the modules of package `name` importable without running its `__init__`."""
    sys.modules[name] = importlib.util.module_from_spec(importlib.util.find_spec(name))


def build_careamics_network():
    register_package("careamics")
    for package in ("careamics.config", "careamics.models"):
        register_package(package)
    from careamics.models.unet import UNet

    # The defaults of its `UNetConfig`.
    return UNet(conv_dims=2, depth=2, num_channels_init=32, use_batch_norm=True).eval()


def build_cellpose_network():
    from cellpose.resnet_torch import CPnet

    # The configuration of its `DenoiseModel`.
    return CPnet([1, 32, 64, 128, 256], 1, sz=3, max_pool=True).eval()


if __name__ == "__main__":
    builders = {"careamics": build_careamics_network, "cellpose": build_cellpose_network}
    network = builders[sys.argv[1]]()
    plane = torch.rand(1, 1, 512, 512)
    with torch.inference_mode():
        print(min(timeit.repeat(lambda: network(plane), number=1, repeat=6)))
