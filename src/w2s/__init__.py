"""Denoises widefield fluorescence images, and restores them at 2x with SIM-like detail."""

import lazy_loader

__version__ = "0.4.0"

# The public names are listed in __init__.pyi, and each loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
