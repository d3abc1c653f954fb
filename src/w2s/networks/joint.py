"""The W2S paper's own network for joint denoising and super-resolution."""

from w2s.networks.esrgan import ESRGAN


class Joint(ESRGAN):
    """ESRGAN's generator at half its depth. The paper trains it with the texture loss."""

    def __init__(self, scale: int = 2, width: int = 64, depth: int = 12) -> None:
        super().__init__(scale, width, depth)
