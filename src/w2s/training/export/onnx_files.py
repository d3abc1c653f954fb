"""Exports a torch network to a model file, and loads it back."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from w2s import io
from w2s.core.errors import InputError
from w2s.models import find_model, runtime
from w2s.models.card import METADATA_KEY, ModelCard
from w2s.models.paper_tiling import TILE_STRIDE_PX
from w2s.networks.layers import Network
from w2s.networks.published import load_published_network
from w2s.networks.registry import build_network
from w2s.training.checkpoint import CHECKPOINT_SUFFIX, read_checkpoint
from w2s.training.export.output_switches import add_output_switches, remove_output

OPSET = 17
PNG_UNITS = (0.0, 255.0)
UNTRAINED_OUTPUT_KEY = "untrained"
"""The key in a card's `about` that names an untrained output, which the graph omits."""
_FLOAT16_SUFFIX = ":half"


def build_card(
    network: Network,
    name: str,
    settings: Mapping[str, Any],
    units: tuple[float, float] | None,
    about: Mapping[str, str],
) -> ModelCard:
    """Build the card of the network that `build_network(**settings)` returns."""
    if network.margin is not None:
        card = ModelCard(name, network.scale, network.margin, network.grid, units, settings, about)
        return replace(card, haze_margin=network.haze_margin)
    note = (
        "The result depends on the tiling, since this network uses global pooling. w2s runs it as "
        "the paper did, on tiles of 128x128 pixels at a stride of 64."
    )
    about = {**about, "tiles": note}
    return ModelCard(
        name, network.scale, TILE_STRIDE_PX, TILE_STRIDE_PX, units, settings, about, True
    )


def export_model(network: Network, card: ModelCard, path: Path, *, overwrite: bool = False) -> None:
    """Write `network` to the ONNX file `path`, with `card` in its metadata."""
    inputs = {"image": torch.zeros(2, 1, 32, 32)}
    if network.takes_statistics:
        inputs["channel"] = torch.ones(2, 4)
    model = trace_network(network, inputs)
    if network.exports_half_precision:
        _store_as_float16(model.graph, set(network.state_dict()))
    if untrained := card.about.get(UNTRAINED_OUTPUT_KEY):
        remove_output(model.graph, untrained)
    add_output_switches(model.graph)
    onnx.helper.set_model_props(model, {METADATA_KEY: card.to_json()})
    with io.write_atomically(path, overwrite=overwrite) as temporary:
        temporary.write_bytes(model.SerializeToString())


def trace_network(network: nn.Module, inputs: dict[str, Tensor]) -> onnx.ModelProto:
    """Trace a graph that accepts planes of any size and keeps each weight's name."""
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    with torch.no_grad():
        example = network(*inputs.values())
    outputs = list(example) if isinstance(example, dict) else ["result"]
    axes = {name: {0: "planes", 2: f"{name}_y", 3: f"{name}_x"} for name in ["image", *outputs]}
    content = BytesIO()
    # Tracing is deprecated, but needs a second where `torch.export` needs minutes for RCAN.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            tuple(inputs.values()),
            content,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "planes"} for name in inputs} | axes,
            opset_version=OPSET,
            dynamo=False,
            # These two options prevent folding weights together and merging equal ones.
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
        )
    model = onnx.load_from_string(content.getvalue())
    del model.graph.input[len(inputs) :]
    return model


def load_network(
    source: str | Path, units: tuple[float, float] = PNG_UNITS
) -> tuple[Network, ModelCard]:
    """Load the network of a model, a checkpoint, or a `.pth` file normalised by `units`."""
    path = find_model(source)
    if path.suffix.lower() in (".pth", ".pt"):
        published = load_published_network(path)
        about = {"summary": f"{published.name} of the W2S paper, imported from {path.name}."}
        settings = {"name": published.name, **published.settings}
        return published.network, build_card(published.network, path.stem, settings, units, about)
    try:
        if path.suffix == CHECKPOINT_SUFFIX:
            state = read_checkpoint(path)
            card, weights = ModelCard.from_metadata(state["notes"], path), state["result"]
        else:
            card, weights = runtime.load_session(path, "cpu", 1).card, read_weights(path)
        network = build_network(**card.network)
        # A graph lacks batch normalisation's counters, which nothing reads.
        expected = network.state_dict()
        network.load_state_dict(
            {key: weights[key] for key in expected if expected[key].ndim}, strict=False
        )
    except KeyError, TypeError, RuntimeError:
        raise InputError(f"{source} lacks the weights of a network that w2s can build.") from None
    # A newly traced graph may have a larger receptive field than the stored one.
    return network.eval(), replace(card, margin=max(card.margin, network.margin or 0))


def read_weights(path: Path) -> dict[str, Tensor]:
    """Read the state dict of the network from which the model at `path` was exported."""
    return {
        initializer.name.removesuffix(_FLOAT16_SUFFIX): torch.from_numpy(
            numpy_helper.to_array(initializer).copy()
        )
        for initializer in onnx.load_from_string(path.read_bytes()).graph.initializer
    }


def _store_as_float16(graph: onnx.GraphProto, names: set[str]) -> None:
    """Store the weights `names` as float16, which halves the file. They run as float32."""
    for initializer in graph.initializer:
        if (name := initializer.name) in names:
            half = numpy_helper.to_array(initializer).astype(np.float16)
            initializer.CopyFrom(numpy_helper.from_array(half, name + _FLOAT16_SUFFIX))
            cast = onnx.helper.make_node(
                "Cast", [initializer.name], [name], to=onnx.TensorProto.FLOAT
            )
            graph.node.insert(0, cast)
