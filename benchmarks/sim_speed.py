"""Times SIM reconstruction versus the processor class of napari-sim-processor.

    pip install --no-deps napari-sim-processor==0.1.1
    python benchmarks/sim_speed.py [--large]

The peer's package imports napari, so only its `processors` directory is loaded. The fastest of its
installed CPU methods is used.
"""

import contextlib
import importlib
import importlib.util
import io
import sys
import tempfile
import types
from pathlib import Path

import numpy as np
from benchmark_utils import measure_best_seconds, run_command

import w2s
from w2s.simulation.specimens import generate_specimen

OPTICS = w2s.Optics()
OPTICS_OPTIONS = {"pixel_size_um": OPTICS.pixel_size_um, "na": OPTICS.na, "wavelength_nm": 525}
THREE_BEAMS = w2s.Illumination(beams=3, phases=5)
TIME_POINT_COUNT = 21


def simulate_raw_frames(size, illumination=None):
    rng = np.random.default_rng(0)
    specimen = sum(
        generate_specimen(name, (size, size), 0.064, rng) for name in ("filaments", "networks")
    )
    illumination = illumination or w2s.Illumination()
    simulation = w2s.simulate(specimen, illumination=illumination, scale=1, photons=500)
    return simulation.noisy.data.astype(np.uint16)


def import_peer_class():
    directory = Path(importlib.util.find_spec("napari_sim_processor").origin).parent / "processors"
    sys.modules["peer"] = package = types.ModuleType("peer")
    package.__path__ = [str(directory)]
    return importlib.import_module("peer.convSimProcessor").ConvSimProcessor


def time_peer(frames):
    """Return the seconds for the first and for each further time point, and the method's name."""
    processor = import_peer_class()(angleSteps=3, phaseSteps=3)
    processor.debug, processor.magnification, processor.pixelsize = False, 100, 6.4
    processor.NA, processor.n, processor.wavelength, processor.eta = 1.4, 1.515, 0.525, 0.8
    frames = frames.astype(np.float32)
    calibration_seconds = measure_best_seconds(lambda: processor.calibrate(frames), 3)
    seconds_by_method = {}
    for name in ("rfftw", "fftw", "ocv", "pytorch"):
        with contextlib.suppress(AssertionError, AttributeError, NameError):
            method = getattr(processor, f"reconstruct_{name}")
            seconds_by_method[name] = measure_best_seconds(lambda method=method: method(frames), 7)
    fastest = min(seconds_by_method, key=seconds_by_method.get)
    return calibration_seconds + seconds_by_method[fastest], seconds_by_method[fastest], fastest


def time_reconstruction(frames, repeat_count=5, **options):
    return measure_best_seconds(
        lambda: w2s.reconstruct_sim(frames, **OPTICS_OPTIONS, **options), repeat_count
    )


def time_further_time_point(frames, first_seconds):
    series = np.repeat(frames[None], TIME_POINT_COUNT, axis=0)
    return (time_reconstruction(series, 3) - first_seconds) / (TIME_POINT_COUNT - 1)


def main():
    frames = simulate_raw_frames(512)
    with contextlib.redirect_stdout(io.StringIO()):
        peer_first, peer_further, method = time_peer(frames)
    first_seconds = time_reconstruction(frames)
    further_seconds = time_further_time_point(frames, first_seconds)
    print(f"{'9 x 512 x 512':<32}{'w2s':>8}{'peer':>8}  (reconstruct_{method})")
    rows = {
        "estimate and reconstruct": (first_seconds, peer_first),
        "each further": (further_seconds, peer_further),
    }
    for label, (w2s_time, peer_time) in rows.items():
        print(
            f"{label:<32}{w2s_time:8.3f}{peer_time:8.3f}  {peer_time / w2s_time:.1f} times faster"
        )

    three_beam_frames = simulate_raw_frames(512, THREE_BEAMS)
    first_seconds = time_reconstruction(three_beam_frames)
    further_seconds = time_further_time_point(three_beam_frames, first_seconds)
    print(f"{'15 x 512 x 512':<32}{first_seconds:8.3f}, each further {further_seconds:.3f}")
    with tempfile.TemporaryDirectory() as directory:
        w2s.write(f"{directory}/raw.tif", frames)
        arguments = ("sim", f"{directory}/raw.tif", "-o", f"{directory}/sim.tif", "--overwrite")
        print(
            f"{'w2s sim, 9 x 512 x 512':<32}"
            f"{measure_best_seconds(lambda: run_command(*arguments), 3):8.3f}"
        )
    if "--large" in sys.argv:
        print(f"{'9 x 2048 x 2048':<32}{time_reconstruction(simulate_raw_frames(2048), 2):8.3f}")
        simulation = w2s.simulate(
            "networks", illumination=THREE_BEAMS, size=512, planes=16, scale=1
        )
        seconds = time_reconstruction(simulation.noisy.data, 2, z_step_um=0.125)
        print(f"{'15 x 16 planes x 512 x 512':<32}{seconds:8.3f}")


if __name__ == "__main__":
    main()
