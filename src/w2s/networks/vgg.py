"""Features of an ImageNet VGG, which the perceptual and texture losses compare."""

import re
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from w2s.core.errors import InputError

VGG19 = "timm/vgg19.tv_in1k"
WEIGHTS_FILE_NAME = "model.safetensors"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
STAGE_COUNT = 5
MIN_SIDE_PX = 2 ** (STAGE_COUNT - 1)


class VGGFeatures(nn.Module):
    """A frozen VGG of any depth. Its layout follows from timm's layer indices in `weights`."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.stages = nn.ModuleList()
        layer_indices = sorted(int(key.split(".")[1]) for key in weights if key.endswith(".weight"))
        stage = nn.Sequential()
        for layer_index in layer_indices:
            # Within a stage only a ReLU lies between convolutions; between stages, a pooling too.
            if layer_index - 2 in layer_indices:
                stage.append(nn.ReLU(inplace=True))
            else:
                stage = nn.Sequential()
                self.stages.append(stage)
            kernel, bias = (
                weights[f"features.{layer_index}.{part}"] for part in ("weight", "bias")
            )
            layer = nn.Conv2d(kernel.shape[1], kernel.shape[0], 3, padding=1)
            layer.load_state_dict({"weight": kernel, "bias": bias})
            stage.append(layer)
        self.mean = nn.Buffer(torch.tensor(IMAGENET_MEAN).view(1, 3, 1, 1))
        self.std = nn.Buffer(torch.tensor(IMAGENET_STD).view(1, 3, 1, 1))
        self.requires_grad_(False)

    def forward(self, planes: Tensor) -> list[Tensor]:
        """Return each stage's features: after its last ReLU, but before it in the last stage."""
        x = (planes - self.mean) / self.std
        features = []
        for stage in self.stages[:-1]:
            features.append(stage(x).relu())
            x = nn.functional.max_pool2d(features[-1], 2)
        return [*features, self.stages[-1](x)]


def load_vgg(source: str = VGG19) -> VGGFeatures:
    """Read timm's weights from a directory, a file, or a repository on the Hugging Face hub."""
    path = Path(source).expanduser()
    file = (
        path / WEIGHTS_FILE_NAME
        if path.is_dir()
        else path
        if path.is_file()
        else _download_weights(source)
    )
    try:
        with safe_open(file, "pt") as stored:
            names = stored.keys()
            feature_names = [
                key for key in names if re.fullmatch(r"features\.\d+\.(weight|bias)", key)
            ]
            vgg = VGGFeatures({key: stored.get_tensor(key) for key in feature_names})
    except (OSError, SafetensorError, LookupError, RuntimeError) as error:
        raise InputError(f"{file} does not contain plain VGG weights like {VGG19}.") from error
    if len(vgg.stages) != STAGE_COUNT:
        raise InputError(f"{file} has {len(vgg.stages)} VGG stages; the losses need {STAGE_COUNT}.")
    return vgg


def _download_weights(name: str) -> Path:
    try:
        return Path(hf_hub_download(name, WEIGHTS_FILE_NAME))
    except (OSError, ValueError) as error:
        raise InputError(
            f"'{name}' is not a directory, and its download from the Hugging Face hub failed. "
            f"Download {WEIGHTS_FILE_NAME} of {VGG19} elsewhere, and set `loss.vgg` to its "
            "directory."
        ) from error
