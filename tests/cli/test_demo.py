"""`w2s demo`."""

import numpy as np
from PIL import Image


def test_result_correlates_better_with_sim_than_the_input(run_command, tmp_path):
    assert run_command("demo", "-o", tmp_path).status == 0
    figure = np.asarray(Image.open(tmp_path / "before_after.png"))
    before, after, sim = (figure[36:548, left : left + 512].ravel() for left in (8, 528, 1048))
    assert np.corrcoef(after, sim)[0, 1] > np.corrcoef(before, sim)[0, 1] + 0.03


def test_demo_is_repeatable_but_never_overwrites_other_content(run_command, tmp_path):
    run_command("demo", "-o", tmp_path)
    assert run_command("demo", "-o", tmp_path).status == 0
    (tmp_path / "widefield.tif").write_text("mine")
    assert run_command("demo", "-o", tmp_path).status == 1
    assert (tmp_path / "widefield.tif").read_text() == "mine"
