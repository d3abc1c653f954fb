"""Loads the W2S authors' checkpoints into the networks of this package."""

import re
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from w2s.core.errors import InputError
from w2s.networks.layers import Network
from w2s.networks.pth import read_tensors
from w2s.networks.registry import build_network

# Every network at the paper's size, and the joint one at the default depth of the authors' code.
CANDIDATE_NETWORKS: list[tuple[str, dict[str, int]]] = [
    *((name, {}) for name in ("dncnn", "memnet", "ridnet", "epsr", "srfbn", "joint", "esrgan")),
    *((name, {}) for name in ("rdn", "san", "rcan")),
    ("joint", {"depth": 16}),
]
WRAPPER_PREFIX = re.compile(r"^(model\.)?(module\.)?")
# Tensors in the authors' files that have no effect on the result.
UNUSED_WEIGHT_NAME = re.compile(
    r"(sub_mean|add_mean|upconv\d|HRconv|conv_last|non_local\.soca)\..*"
    r"|RG\.\d+\.gamma|.*\.num_batches_tracked"
)


@dataclass(frozen=True)
class PublishedNetwork:
    """A trained network, with the `name` and `settings` from which `build_network` rebuilds it."""

    name: str
    settings: dict[str, int]
    network: Network


def load_published_network(path: Path) -> PublishedNetwork:
    """Identify the network of a `.pth` file by its tensors' names and shapes, and load it."""
    weights = _drop_unused_weights(
        {WRAPPER_PREFIX.sub("", key): value for key, value in read_tensors(path).items()}
    )
    for name, settings in CANDIDATE_NETWORKS:
        with torch.device("meta"):
            expected = _drop_unused_weights(build_network(name, **settings).state_dict())
        if _get_shapes(expected) == _get_shapes(weights):
            network = build_network(name, **settings)
            network.load_state_dict(weights, strict=False)
            return PublishedNetwork(name, settings, network.eval())
    raise InputError(
        f"The {len(weights)} tensors in {path} match none of the W2S paper's networks."
    )


def _drop_unused_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key: value for key, value in weights.items() if not UNUSED_WEIGHT_NAME.fullmatch(key)}


def _get_shapes(weights: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {key: value.shape for key, value in weights.items()}
