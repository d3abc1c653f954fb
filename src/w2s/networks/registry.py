"""The networks by name. A new network needs its own module and an entry in `NETWORKS`."""

import inspect
from collections.abc import Callable
from typing import Any

from w2s.core.errors import SettingError
from w2s.networks.detail_unet import DetailUNet
from w2s.networks.dncnn import DnCNN
from w2s.networks.epsr import EPSR
from w2s.networks.esrgan import ESRGAN
from w2s.networks.joint import Joint
from w2s.networks.layers import Network
from w2s.networks.memnet import MemNet
from w2s.networks.rcan import RCAN
from w2s.networks.rdn import RDN
from w2s.networks.ridnet import RIDNet
from w2s.networks.san import SAN
from w2s.networks.srfbn import SRFBN
from w2s.networks.stretched import StretchedUNet
from w2s.networks.unet import UNet

MAX_SETTING_VALUE = 1024

NETWORKS: dict[str, Callable[..., Network]] = {
    "dncnn": DnCNN,
    "memnet": MemNet,
    "ridnet": RIDNet,
    "rcan": RCAN,
    "rdn": RDN,
    "san": SAN,
    "srfbn": SRFBN,
    "epsr": EPSR,
    "esrgan": ESRGAN,
    "joint": Joint,
    "unet": UNet,
    "detail_unet": DetailUNet,
    "stretched": StretchedUNet,
}


def build_network(name: str, **settings: Any) -> Network:
    """Build a network with initial weights. The default `settings` are those of the paper.

    Examples
    --------
    >>> build_network("rdn", scale=3, width=16, depth=2).scale
    3
    """
    if name not in NETWORKS:
        raise SettingError(f"Unknown network '{name}'. Choose from: {', '.join(NETWORKS)}.")
    parameters = inspect.signature(NETWORKS[name]).parameters
    if "scale" not in parameters and (scale := settings.pop("scale", 1)) != 1:
        raise SettingError(f"{name} only denoises, so it does not support scale {scale}.")
    for key, value in settings.items():
        if key not in parameters:
            raise SettingError(
                f"{name} has no setting '{key}'. Its settings: {', '.join(parameters)}."
            )
        if isinstance(parameters[key].default, tuple):
            if not isinstance(value, list | tuple):
                raise SettingError(f"`network.{key}` is {value!r}, but {name} requires a list.")
        elif not (isinstance(value, int) and 1 <= value <= MAX_SETTING_VALUE):
            raise SettingError(
                f"`network.{key}` is {value!r}, but {name} requires an integer from 1 to "
                f"{MAX_SETTING_VALUE}."
            )
    return NETWORKS[name](**settings)
