import json

import numpy as np

import w2s


def test_info_shows_the_optics_and_display_of_a_sequence(tmp_path, run_command):
    image = w2s.Image(
        np.random.default_rng(0).poisson(50, (32, 32)).astype("uint16"),
        "YX",
        immersion_index=1.33,
        pinholes_au=(1.2,),
        channel_colours=((0, 161, 255),),
        display_ranges=((10, 90),),
        description="fixed cells",
    )
    for time_index in range(2):
        w2s.write(tmp_path / f"plate_B03_s2_t{time_index}.ome.tif", image)
    (series,) = json.loads(run_command("info", tmp_path, "--sequence", "--json").out)["series"]
    assert (series["axes"], series["well"], series["field_index"]) == ("TYX", "B03", 1)
    text = run_command("info", tmp_path, "--sequence").out
    for expected in ("1.33", "pinhole 1.2 AU", "#00a1ff", "range 10 to 90", "fixed cells", "B03"):
        assert expected in text
