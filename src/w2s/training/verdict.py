"""Whether training improved the model, from held-out scores before and after."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    """Scores in dB on the fields that `scored_on` describes.

    Attributes
    ----------
    kept_start
        Training did not help, so the model file has the initial weights.
    without_haze
        The scores before and after of the output without haze, if the model has one.
    """

    scored_on: str
    before: float
    after: float
    kept_start: bool
    without_haze: tuple[float, float] | None = None

    @property
    def text(self) -> str:
        scores = f"{self.before:.2f} dB before and {self.after:.2f} dB after, on {self.scored_on}."
        if self.without_haze:
            before, after = self.without_haze
            scores += f" With haze removed: {before:.2f} dB before and {after:.2f} dB after."
        if self.kept_start:
            return f"Training did not help, so the model keeps its initial weights. PSNR: {scores}"
        return f"PSNR {self.after - self.before:+.2f} dB: {scores}"
