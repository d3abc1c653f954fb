"""Regenerates the manual's pictures of results.

    W2S_DATA=DIRECTORY python docs/figures/make_figures.py [NAME ...]

NAME is a picture's file name without its suffix; the default is all. `report` and `batch` are
screenshots, and require Playwright and Chromium. Each page credits the data of its pictures.
"""

import os
import shutil
import sys
import warnings
from functools import partial
from pathlib import Path
from subprocess import run
from tempfile import TemporaryDirectory

import numpy as np
from panels import Panel, compute_display_range, save_grid

import w2s
from w2s.api.demo import WIDEFIELD_PATH, render_comparison

DATA_DIRECTORY = Path(os.environ["W2S_DATA"])
BIOSR_OPTICS = {"pixel_size_um": 0.0626, "na": 1.3, "wavelength_nm": 525}
# The file in biosr/pairs, and the top left corner of the crop in widefield pixels.
BIOSR_CROPS = {
    "Microtubules": ("test/{}/microtubules_07.tif", 170, 170),
    "Clathrin pits": ("dose/{}/pits_50_level05.tif", 48, 48),
    "Pits, too dim": ("dose/{}/pits_50_level01.tif", 48, 48),
    "ER": ("dose/{}/er_38_level01.tif", 48, 48),
    "Actin": ("dose/{}/actin_04_level04.tif", 170, 170),
}
CROP_PX = 160
BIOSR_WIDTH_UM = CROP_PX * BIOSR_OPTICS["pixel_size_um"]


def read_pixels(name):
    return np.asarray(w2s.read(DATA_DIRECTORY / name).data)


def crop_square(pixels, top, left, scale=1, side=CROP_PX):
    return pixels[..., scale * top : scale * (top + side), scale * left : scale * (left + side)]


def restore_biosr_crop(structure, **options):
    """Return crops of the widefield image, of its restoration and of the SIM image."""
    pattern, top, left = BIOSR_CROPS[structure]
    widefield, sim = (read_pixels(f"biosr/pairs/{pattern.format(k)}") for k in ("widefield", "sim"))
    result = w2s.restore(widefield, **BIOSR_OPTICS, **options)
    return crop_square(widefield, top, left), *(crop_square(x, top, left, 2) for x in (result, sim))


def read_hagen_crops(name, top, left):
    """Return 320 x 320 pixels of the low and of the high exposure."""
    return [
        crop_square(read_pixels(f"hagen/{exposure}/{name}.tif"), top, left, side=320)
        for exposure in ("noisy", "clean")
    ]


def draw_gallery(path):
    columns = []
    for structure in ("Microtubules", "Clathrin pits", "ER"):
        widefield, result, _ = restore_biosr_crop(structure)
        columns.append(
            [Panel(structure, widefield, width_um=BIOSR_WIDTH_UM), Panel("w2s restore", result)]
        )
    noisy, _ = read_hagen_crops("nucleus", 96, 96)
    columns.append([Panel("Nucleus", noisy), Panel("w2s denoise", w2s.denoise(noisy))])
    save_grid(path, list(zip(*columns, strict=True)), 240)


def draw_demo(path):
    path.write_bytes(render_comparison())


def draw_restore(path):
    rows = []
    for structure in ("ER", "Clathrin pits", "Pits, too dim"):
        widefield, result, sim = restore_biosr_crop(structure)
        input_panel = Panel(f"{structure}: widefield", widefield, width_um=BIOSR_WIDTH_UM)
        rows.append([input_panel, Panel("w2s restore", result), Panel("Real SIM", sim)])
    save_grid(path, rows)


def draw_haze(path):
    widefield, result, _ = restore_biosr_crop("Actin")
    without_haze = restore_biosr_crop("Actin", keep_haze=False)[1]
    display_range = (compute_display_range(without_haze)[0], compute_display_range(result)[1])
    row = [
        Panel("Actin: widefield", widefield, display_range, BIOSR_WIDTH_UM),
        Panel("w2s restore", result, display_range),
        Panel("w2s restore --remove-haze", without_haze, display_range),
    ]
    save_grid(path, [row])


def draw_denoise(path):
    rows = []
    for name, top, left in (("mitochondria", 200, 500), ("nucleus", 96, 96)):
        noisy, clean = read_hagen_crops(name, top, left)
        rows.append(
            [
                Panel(f"{name.capitalize()}: low exposure", noisy),
                Panel("w2s denoise", w2s.denoise(noisy)),
                Panel("High exposure", clean),
            ]
        )
    save_grid(path, rows)


def draw_classical(path):
    noisy, _ = read_hagen_crops("mitochondria", 200, 500)
    results = {name: w2s.denoise(noisy, method=name) for name in ("bm3d", "epll", "purelet")}
    planes = {"Low exposure": noisy} | results
    save_grid(path, [[Panel(name, crop_square(x, 80, 80)) for name, x in planes.items()]], 240)


def draw_neighbours(path):
    simulation = w2s.simulate("networks", photons=8, repeats=7, size=CROP_PX, seed=2)
    planes = {
        "One frame": simulation.noisy.data[3],
        "w2s denoise": w2s.denoise(simulation.noisy).data[3],
        "with --neighbours": w2s.denoise(simulation.noisy, neighbours=True).data[3],
        "Without noise": np.asarray(simulation.clean.data).reshape(-1, CROP_PX, CROP_PX)[0],
    }
    save_grid(path, [[Panel(label, plane) for label, plane in planes.items()]], 240)


def draw_deconvolution(path):
    image = w2s.read(DATA_DIRECTORY / "volumes/widefield/actin.ome.tif")
    stacks = {
        "Widefield": np.asarray(image.data),
        "w2s deconvolve": np.asarray(w2s.deconvolve(image).data),
        "Confocal": read_pixels("volumes/confocal/actin.ome.tif"),
    }
    depth, height, width = image.data.shape
    lateral = partial(Panel, width_um=width * image.pixel_size_um)
    axial = partial(Panel, aspect=image.z_step_um / image.pixel_size_um)
    rows = [
        [lateral(f"{label}: XY", stack[depth // 2]) for label, stack in stacks.items()],
        [axial("XZ", stack[:, height // 2]) for stack in stacks.values()],
    ]
    save_grid(path, rows, 336)


def draw_sim(path):
    frames = read_pixels("sim-raw/dlsim-nsim-mt/raw.tif")
    result = w2s.reconstruct_sim(frames, angles=3, phases=5)
    row = [
        Panel("One of 15 raw frames", frames[0], width_um=frames.shape[-1] * 0.03),
        Panel("Their mean: widefield", frames.mean(axis=0)),
        Panel("w2s sim", result.image),
    ]
    save_grid(path, [row])


def draw_plate(path):
    row = []
    for well in ("A01", "A02"):
        pixels = crop_square(read_pixels(f"failures/plate/well_{well}.tif"), 160, 160, side=240)
        display_range = compute_display_range(pixels)
        row += [
            Panel(f"Well {well}", pixels, display_range),
            Panel("w2s denoise", w2s.denoise(pixels), display_range),
        ]
    save_grid(path, [row], 240)


def draw_pair(path):
    widefield, _, sim = restore_biosr_crop("Microtubules")
    row = [Panel("Input: widefield", widefield, width_um=BIOSR_WIDTH_UM), Panel("Target: SIM", sim)]
    save_grid(path, [row])


def draw_simulator(path):
    seeds = {"filaments": 0, "foci": 0, "membranes": 3, "networks": 3, "diffuse": 0}
    simulations = {
        name: w2s.simulate(name, photons=30, size=96, seed=seed) for name, seed in seeds.items()
    }
    rows = [
        [Panel(f"{name}: {role}", getattr(x, role).data) for name, x in simulations.items()]
        for role in ("truth", "noisy")
    ]
    save_grid(path, rows, 192)


def save_screenshot(page_path, path, height_px):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": height_px})
        page.goto(page_path.as_uri())
        page.screenshot(path=path)


def draw_report(path):
    image = w2s.read(WIDEFIELD_PATH)
    pixels = np.array(w2s.restore(image).data)
    # A false filament, for the report to flag.
    pixels[70:73, 200:290] += np.ptp(compute_display_range(pixels)) / 2
    with TemporaryDirectory() as directory:
        w2s.check(image, pixels, report=Path(directory, "report.html"))
        save_screenshot(Path(directory, "report.html"), path, 870)


def draw_batch(path):
    with TemporaryDirectory() as directory:
        for name in ("er_38_level01", "er_38_level05", "pits_50_level05"):
            shutil.copy(DATA_DIRECTORY / f"biosr/pairs/dose/widefield/{name}.tif", directory)
        arguments = ["restore", ".", "-o", "results", "--report", "report.html", "--quiet"]
        run([sys.executable, "-m", "w2s", *arguments], cwd=directory, check=True)
        save_screenshot(Path(directory, "report.html"), path, 420)


FIGURES = {
    "gallery.jpg": draw_gallery,
    "demo.png": draw_demo,
    "restore.jpg": draw_restore,
    "haze.jpg": draw_haze,
    "denoise.jpg": draw_denoise,
    "classical.jpg": draw_classical,
    "neighbours.jpg": draw_neighbours,
    "deconvolution.png": draw_deconvolution,
    "sim.jpg": draw_sim,
    "plate.jpg": draw_plate,
    "pair.jpg": draw_pair,
    "simulator.jpg": draw_simulator,
    "report.png": draw_report,
    "batch.png": draw_batch,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for file_name, draw_figure in FIGURES.items():
        figure_path = Path(__file__).with_name(file_name)
        if figure_path.stem in sys.argv[1:] or not sys.argv[1:]:
            draw_figure(figure_path)
            print(f"{file_name}: {figure_path.stat().st_size // 1000} kB", flush=True)
