"""Draws the figures of sim-principle.md with the simulator.

python docs/figures/sim_principle.py
"""

from pathlib import Path

import numpy as np
import PIL.Image
from matplotlib.figure import Figure
from matplotlib.patches import Circle

import w2s
from w2s.physics.optics import compute_ideal_otf
from w2s.simulation.sim_microscope import SimMicroscope
from w2s.simulation.specimens import generate_specimen

OPTICS = w2s.Optics()
CUTOFF = OPTICS.cutoff


def save_figure(figure: Figure, name: str) -> None:
    path = Path(__file__).with_name(f"sim-{name}.png")
    figure.savefig(path, dpi=80)
    PIL.Image.open(path).convert("RGB").quantize(48).save(path, optimize=True)


def plot_moire_fringes() -> None:
    """Plot a grating beyond the cut-off, under uniform and under striped illumination."""
    x = (np.arange(384) + 0.5) / 8 - 0.5
    specimen = np.tile(1 + np.cos(2 * np.pi * 1.2 * CUTOFF * x, dtype=np.float32), (32, 1))
    illumination = w2s.Illumination(angles=1, contrast=1, first_angle_rad=0)
    frames = SimMicroscope(illumination=illumination).render_frames(
        specimen, 8, np.random.default_rng(0)
    )
    rows = {
        "A specimen with a period of 156 nm": (x, specimen[:1]),
        "Its widefield image": (np.arange(48), w2s.Widefield().render_image(specimen, 8)[:1]),
        "Under 208 nm stripes, at three phases: moiré fringes": (np.arange(48), frames[0, :, 0]),
    }
    figure = Figure((8, 4.5), layout="constrained")
    for axes, (title, (positions, lines)) in zip(
        figure.subplots(3, sharex=True), rows.items(), strict=True
    ):
        axes.plot(positions * OPTICS.pixel_size_um, lines.T)
        axes.set(title=title, ylim=(0, 2.1), xlim=(0.3, 2.7))
    axes.set_xlabel("x (µm)")
    save_figure(figure, "signal")


def plot_otfs() -> None:
    rho = np.linspace(-2.1, 2.1, 400)
    figure = Figure((8, 2.6), layout="constrained")
    for axes, shifts in zip(figure.subplots(1, 2, sharey=True), ([0], [0, -0.9, 0.9]), strict=True):
        for shift in shifts:
            axes.fill_between(
                rho, compute_ideal_otf(abs(rho - shift)) * (0.45 if shift else 1), alpha=0.5
            )
        title = "With the two shifted bands" if len(shifts) > 1 else "Widefield OTF"
        axes.set(title=title, xlabel="Specimen's frequency over the cut-off")
    save_figure(figure, "otf")


def compute_log_spectrum(image: np.ndarray) -> np.ndarray:
    window = np.hanning(len(image))
    magnitude = np.abs(np.fft.fft2((image - image.mean()) * window * window[:, None]))
    return np.fft.fftshift(np.log10(magnitude / magnitude.max() + 1e-6))


def plot_bands_and_support() -> None:
    rng = np.random.default_rng(4)
    specimen = sum(generate_specimen("filaments", (256, 256), 0.032, rng) for _ in range(6))
    raw = w2s.simulate(specimen, illumination=w2s.Illumination(), photons=5000).noisy
    result = w2s.reconstruct_sim(raw)

    bands = np.fft.fft(raw.data[:3], axis=0)
    panels = {"One raw frame": raw.data[0], "Band 0": bands[0], "Band +1": bands[1]}
    figure = Figure((8, 2.3), layout="constrained")
    for axes, (title, image) in zip(
        figure.subplots(1, 4), (panels | {"Band -1": bands[2]}).items(), strict=True
    ):
        axes.imshow(compute_log_spectrum(image), "gray", vmin=-3, vmax=0)
        axes.set_title(title)
        axes.set_axis_off()
    save_figure(figure, "bands")

    figure = Figure((8, 2.3), layout="constrained")
    grid = figure.subplots(1, 4)
    images = {"Widefield": result.widefield.data, "SIM": result.image.data}
    for column, (title, image) in enumerate(images.items()):
        max_frequency, quarter = (column + 1) / 2, len(image) // 4
        grid[column].imshow(image[quarter:-quarter, quarter:-quarter], "gray")
        grid[column].set_title(title)
        axes = grid[column + 2]
        axes.imshow(
            compute_log_spectrum(image),
            "gray",
            vmin=-3.5,
            vmax=0,
            extent=(-max_frequency, max_frequency, max_frequency, -max_frequency),
        )
        axes.set(title=f"{title} spectrum", xlim=(-0.7, 0.7), ylim=(0.7, -0.7), facecolor="black")
        for centre in [(0, 0), *result.wave_vectors, *-result.wave_vectors][: 1 + 6 * column]:
            axes.add_patch(Circle(centre, CUTOFF, fill=False, color="orange", linewidth=0.7))
    for axes in grid:
        axes.set(xticks=[], yticks=[])
    save_figure(figure, "support")


if __name__ == "__main__":
    plot_moire_fringes()
    plot_otfs()
    plot_bands_and_support()
