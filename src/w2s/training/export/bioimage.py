"""Exports a model as a bioimage.io package."""

import re
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import tifffile
import torch
from bioimageio.spec import ValidationContext
from bioimageio.spec.model import v0_5 as spec
from bioimageio.spec.utils import write_yaml

from w2s import io
from w2s.core.array_types import Float32Array
from w2s.models.card import ModelCard
from w2s.models.paper_tiling import TILE_STRIDE_PX
from w2s.networks.layers import Network
from w2s.simulation.camera import Camera
from w2s.simulation.specimens import generate_specimen
from w2s.simulation.widefield import Widefield
from w2s.training.export.onnx_files import OPSET, trace_network
from w2s.training.export.standalone import StandaloneNetwork

TILE_SIDE_PX = 2 * TILE_STRIDE_PX
# In input pixels. With a network's full margin, the smallest valid tile would be very large.
MAX_HALO_PX = TILE_STRIDE_PX // 2
DESCRIPTION_FILE_NAME = "rdf.yaml"
# In this version `license` is optional, and `documentation` is still a string.
FORMAT_VERSION = "0.5.5"
PAPER_TITLE = (
    "Zhou et al. 2020, W2S: Microscopy Data with Joint Denoising and Super-Resolution "
    "for Widefield to SIM Mapping"
)
PAPER_DOI = "10.48550/arXiv.2003.05961"


def write_package(
    network: Network, card: ModelCard, path: Path, *, overwrite: bool = False
) -> None:
    """Write a zip file with the network in ONNX, its description, and a simulated example."""
    standalone = StandaloneNetwork(network, card.units).eval()
    image = torch.from_numpy(_simulate_example(card))[None, None]
    with torch.no_grad():
        planes = {"image": image.numpy(), "result": standalone(image).numpy()}
    graph = trace_network(standalone, {"image": image})
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / "weights.onnx").write_bytes(graph.SerializeToString())
        (directory / "README.md").write_text(_format_readme(card), encoding="utf-8")
        for name, plane in planes.items():
            np.save(directory / f"test_{name}.npy", plane)
            tifffile.imwrite(directory / f"sample_{name}.tif", plane[0, 0])
        description = _build_description(card, network.grid, directory)
        write_yaml(description, directory / DESCRIPTION_FILE_NAME)
        # The library's own packaging would convert the description to its latest format.
        with ValidationContext(root=directory, log_warnings=False):
            spec.ModelDescr.model_validate(description)
        with (
            io.write_atomically(path, overwrite=overwrite) as temporary,
            ZipFile(temporary, "w", ZIP_DEFLATED) as package,
        ):
            for file_path in sorted(directory.iterdir()):
                package.write(file_path, file_path.name)


def _simulate_example(card: ModelCard) -> Float32Array:
    """Simulate filaments in the intensity range that the model expects."""
    rng, microscope = np.random.default_rng(0), Widefield()
    specimen = generate_specimen(
        "filaments", (2 * TILE_SIDE_PX, 2 * TILE_SIDE_PX), microscope.optics.pixel_size_um / 2, rng
    )
    light = microscope.render_image(specimen, 2)
    counts = Camera().simulate_exposure(60 * light / light.max(), rng)
    if card.units is None:
        return counts
    offset, unit = card.units
    return np.asarray(offset + unit * (counts - counts.min()) / np.ptp(counts), np.float32)


def _build_description(card: ModelCard, grid: int, directory: Path) -> dict[str, Any]:
    """Describe the files in `directory`, in a form that both bioimageio.core and JDLL read.

    JDLL is the library that runs deepImageJ's models. It requires `authors`, an `id` or a nickname,
    and a plain string as `documentation`.
    """

    def describe_file(name: str) -> dict[str, str]:
        return {"source": name, "sha256": sha256((directory / name).read_bytes()).hexdigest()}

    def describe_tensor(name: str, space_axes: list[dict[str, object]]) -> dict[str, object]:
        return {
            "id": name,
            "axes": [
                {"type": "batch"},
                {"type": "channel", "channel_names": ["fluorescence"]},
                *({"type": "space", **axis} for axis in space_axes),
            ],
            "test_tensor": describe_file(f"test_{name}.npy"),
            "sample_tensor": describe_file(f"sample_{name}.tif"),
        }

    # An output's size is the input's times `input_scale / output_scale` by the specification, but
    # times `output_scale` in JDLL. These values satisfy both, and unlike fixed sizes allow a halo.
    input_scale, output_scale = float(card.scale**2), float(card.scale)
    input_axes: list[dict[str, object]] = []
    output_axes: list[dict[str, object]] = []
    for axis in "yx":
        size = TILE_SIDE_PX if card.tiles_matter else {"min": TILE_SIDE_PX, "step": max(grid, 16)}
        # True allows tiling without the default's claim that tiles reproduce the plane exactly.
        input_axes.append({"id": axis, "size": size, "scale": input_scale, "concatenable": True})
        output_axes.append(
            {
                "id": axis,
                "size": {"tensor_id": "image", "axis_id": axis},
                "scale": output_scale,
                "halo": card.scale * min(card.margin, MAX_HALO_PX),
            }
        )
    name = re.sub(r"[^\w\- ]", "_", f"w2s - {card.name}", flags=re.ASCII)[:64]
    action = "Denoises" if card.scale == 1 else f"Denoises and sharpens, at {card.scale}x,"
    return {
        "format_version": FORMAT_VERSION,
        "type": "model",
        "name": name,
        "description": f"{action} a widefield fluorescence image in its camera's values.",
        "authors": [{"name": "w2s export"}],
        "documentation": "README.md",
        "cite": [{"text": PAPER_TITLE, "doi": PAPER_DOI}],
        "tags": ["denoising", "fluorescence-light-microscopy", "2d", "onnx"],
        "inputs": [describe_tensor("image", input_axes)],
        "outputs": [describe_tensor("result", output_axes)],
        "weights": {"onnx": {**describe_file("weights.onnx"), "opset_version": OPSET}},
        "config": {"bioimageio": {"nickname": name}},
    }


def _format_readme(card: ModelCard) -> str:
    usage_note = (
        "It measures background and noise on each tile that it is given, so use large tiles, and "
        "use w2s itself to compare intensities between planes."
        if card.units is None
        else "Values must be on the scale of the images that it was trained on."
    )
    # Indented, so that Markdown shows whatever the card holds as plain text.
    about = [f"    {key}: {' '.join(text.split())}" for key, text in card.about.items()]
    return "\n\n".join(
        [
            "# A model exported by w2s",
            f"The input is one plane of one channel, without normalisation. The result keeps all "
            f"the light: haze is not removed. {usage_note}",
            "## Card",
            *about,
            "## Validation",
            "Compare a result with its input with `w2s check INPUT RESULT`.\n",
        ]
    )
