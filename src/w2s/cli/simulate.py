"""`w2s simulate`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from w2s.cli import console, options
from w2s.core.errors import SettingError
from w2s.jobs.option_spec import get_option_spec
from w2s.jobs.options import SimOptions

_OPTICS, _SIM, _CAMERA = "Microscope", "Raw SIM", "Camera"
_ILLUMINATION_PRESETS: dict[str, dict[str, Any]] = {
    "2-beam": {},
    "3-beam": {"beams": 3, "phases": 5},
    "nonlinear": {"angles": 5, "phases": 5, "saturation": 10.0, "contrast": 1.0},
}
_DEFAULT_PIXEL_SIZE_UM = 0.064


def _create_option(
    group: str | None, metavar: str, help_text: str, *flags: str, default_text: str | bool = True
) -> Any:
    return Option(
        *flags, metavar=metavar, help=help_text, rich_help_panel=group, show_default=default_text
    )


def run_simulate(
    output: Annotated[Path, _create_option(None, "FILE", "The simulated image.", "--output", "-o")],
    truth: Annotated[
        Path | None,
        Argument(metavar="TRUTH", readable=False, help="A ground-truth image of the specimen."),
    ] = None,
    *,
    structure: Annotated[
        Literal[
            "filaments",
            "twins",
            "puncta",
            "membranes",
            "networks",
            "diffuse",
            "speckle",
            "foci",
            "nuclei",
            "empty",
        ],
        _create_option(
            None,
            "NAME",
            "The specimen to generate without TRUTH: filaments, twins, puncta, membranes, "
            "networks, diffuse, speckle, foci, nuclei (requires --planes) or empty.",
        ),
    ] = "filaments",
    size: Annotated[
        int, _create_option(None, "PIXELS", "Side of a generated field, in camera pixels.")
    ] = 512,
    scale: Annotated[
        int, _create_option(None, "N", "Specimen pixels per camera pixel, along each axis.")
    ] = 2,
    seed: Annotated[
        int, _create_option(None, "N", "Random seed of the specimen and the noise.")
    ] = 0,
    save_clean: Annotated[
        Path | None, _create_option(None, "FILE", "Also write the noise-free image.")
    ] = None,
    save_truth: Annotated[
        Path | None, _create_option(None, "FILE", "Also write the ground truth, in counts.")
    ] = None,
    pixel_size_um: Annotated[
        float | None,
        _create_option(
            _OPTICS,
            "VALUE",
            "Camera pixel size in the specimen, in µm.",
            "--pixel-size",
            default_text=f"from TRUTH, or {_DEFAULT_PIXEL_SIZE_UM}",
        ),
    ] = None,
    na: Annotated[
        float, _create_option(_OPTICS, "VALUE", "Numerical aperture of the objective.", "--na")
    ] = 1.4,
    wavelength_nm: Annotated[
        float, _create_option(_OPTICS, "VALUE", "Emission wavelength in nm.", "--wavelength")
    ] = 525,
    defocus_um: Annotated[
        float, _create_option(_OPTICS, "VALUE", "Defocus in µm.", "--defocus")
    ] = 0,
    haze: Annotated[
        float, _create_option(_OPTICS, "RATIO", "Ratio of out-of-focus to in-focus light.")
    ] = 0,
    spherical_waves: Annotated[
        float,
        _create_option(
            _OPTICS, "VALUE", "Spherical aberration of a z-stack, in wavelengths.", "--spherical"
        ),
    ] = 0,
    sim: Annotated[
        Literal["2-beam", "3-beam", "nonlinear"] | None,
        _create_option(
            _SIM,
            "MODE",
            "Simulate raw SIM: 2-beam (3 angles x 3 phases), 3-beam (3x5) or nonlinear (5x5).",
        ),
    ] = None,
    angles: Annotated[
        int | None, _create_option(_SIM, "N", "Number of pattern orientations.")
    ] = None,
    phases: Annotated[
        int | None, _create_option(_SIM, "N", "Number of phase steps per angle.")
    ] = None,
    fineness: Annotated[
        float | None,
        _create_option(
            _SIM,
            "RATIO",
            "Ratio of the highest pattern frequency to the cut-off.",
            default_text="0.9",
        ),
    ] = None,
    contrast: Annotated[
        float | None,
        _create_option(_SIM, "VALUE", "Modulation contrast, up to 1.", default_text="0.9"),
    ] = None,
    saturation: Annotated[
        float | None,
        _create_option(
            _SIM,
            "RATIO",
            "Ratio of peak to saturation intensity, for nonlinear SIM.",
            default_text="10",
        ),
    ] = None,
    phase_error_rad: Annotated[
        float | None,
        _create_option(
            _SIM, "VALUE", "Standard deviation of the phase, in radians.", "--phase-error"
        ),
    ] = None,
    flicker: Annotated[
        float | None,
        _create_option(_SIM, "VALUE", "Relative intensity variation between frames, such as 0.05."),
    ] = None,
    frame_order: Annotated[
        str, options.create_option(replace(get_option_spec(SimOptions, "frame_order"), group=_SIM))
    ] = "azp",
    planes: Annotated[
        int, _create_option(None, "N", "Number of z planes of a generated specimen.")
    ] = 1,
    z_step_um: Annotated[
        float | None,
        _create_option(
            _OPTICS,
            "VALUE",
            "Distance between planes in µm.",
            "--z-step",
            default_text="from TRUTH, or 0.125",
        ),
    ] = None,
    excitation_nm: Annotated[
        float | None,
        _create_option(_SIM, "VALUE", "Excitation wavelength for 3D SIM, in nm.", "--excitation"),
    ] = None,
    camera: Annotated[
        Literal["scmos", "emccd", "pmt"],
        _create_option(_CAMERA, "NAME", "Detector: scmos, emccd or pmt."),
    ] = "scmos",
    photons: Annotated[
        float, _create_option(_CAMERA, "VALUE", "Photons in a frame's brightest pixel.")
    ] = 200,
    average: Annotated[int, _create_option(_CAMERA, "N", "Frames averaged per image.")] = 1,
    repeats: Annotated[int, _create_option(_CAMERA, "N", "Images of the same field, along T.")] = 1,
    gain: Annotated[float | None, _create_option(_CAMERA, "VALUE", "Counts per photon.")] = None,
    offset: Annotated[
        float | None, _create_option(_CAMERA, "VALUE", "Pixel value with no light.")
    ] = None,
    read_noise: Annotated[
        float | None, _create_option(_CAMERA, "VALUE", "Standard deviation in counts.")
    ] = None,
    stripes: Annotated[
        float,
        _create_option(
            _CAMERA, "VALUE", "Standard deviation of row and column offsets, in counts."
        ),
    ] = 0,
    hot_pixels: Annotated[
        float, _create_option(_CAMERA, "VALUE", "Fraction of hot pixels, such as 0.0001.")
    ] = 0,
    bits: Annotated[
        int | None, _create_option(_CAMERA, "N", "Bit depth, to which counts are clipped.")
    ] = None,
    dtype: Annotated[
        Literal["float32", "uint16"],
        _create_option(None, "TYPE", "Output data type: float32 or uint16."),
    ] = "float32",
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Simulate widefield images, z-stacks or raw SIM of a ground truth or a generated specimen."""
    import w2s
    from w2s.sim.layout import parse_frame_order, reorder_frames
    from w2s.simulation.camera import CAMERA_PRESETS

    paths = _drop_none(noisy=output, clean=save_clean, truth=save_truth)
    _check_output_paths(list(paths.values()), truth, overwrite)

    specimen = w2s.read(truth) if truth else None
    if pixel_size_um is None:
        truth_pixel_um = specimen.pixel_size_um if specimen else None
        pixel_size_um = scale * truth_pixel_um if truth_pixel_um else _DEFAULT_PIXEL_SIZE_UM
    optics = w2s.Optics(pixel_size_um, na, wavelength_nm)
    detector = replace(
        CAMERA_PRESETS[camera],
        stripes=stripes,
        hot_pixels=hot_pixels,
        **_drop_none(gain=gain, offset=offset, read_noise=read_noise, bits=bits),
    )
    pattern_overrides = _drop_none(
        angles=angles,
        phases=phases,
        fineness=fineness,
        contrast=contrast,
        saturation=saturation,
        phase_error_rad=phase_error_rad,
        flicker=flicker,
    )
    if pattern_overrides and not sim:
        names = ", ".join(f"`{name}`" for name in pattern_overrides)
        raise SettingError(f"{names} can only be used with raw SIM. Add `sim=2-beam`.")
    illumination = (
        w2s.Illumination(**_ILLUMINATION_PRESETS[sim] | pattern_overrides) if sim else None
    )
    order = parse_frame_order(frame_order)
    simulation = w2s.simulate(
        specimen or structure,
        microscope=w2s.Widefield(
            optics, defocus_um=defocus_um, haze=haze, spherical_waves=spherical_waves
        ),
        illumination=illumination,
        excitation_nm=excitation_nm,
        camera=detector,
        photons=photons,
        average=average,
        repeats=repeats,
        size=size,
        planes=planes,
        z_step_um=z_step_um,
        scale=scale,
        seed=seed,
    )
    for role, path in paths.items():
        image = getattr(simulation, role)
        if illumination and role != "truth":
            image = reorder_frames(image, illumination.angles, illumination.phases, order)
        w2s.write(path, image, dtype=dtype, overwrite=overwrite)
    console.print_message(f"Wrote {', '.join(map(str, paths.values()))}.", quiet=quiet)
    if as_json:
        document = {**paths, "optics": asdict(optics), "camera": asdict(detector)}
        if illumination:
            vectors = illumination.compute_wave_vectors(optics).tolist()
            document |= {"illumination": asdict(illumination), "wave_vectors": vectors}
        console.print_json(document)


def _drop_none(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _check_output_paths(paths: list[Path], truth: Path | None, overwrite: bool) -> None:
    from w2s import io

    resolved_paths = [path.resolve() for path in [*paths, truth] if path]
    if len(set(resolved_paths)) < len(resolved_paths):
        raise SettingError(
            "`truth`, `output`, `save_clean` and `save_truth` must be distinct files."
        )
    for path in paths:
        if not io.has_writable_suffix(path):
            raise SettingError(f"Unknown output format: {path}. Use .tif, .ome.tif or .ome.zarr.")
        io.check_output_path(path, overwrite)
