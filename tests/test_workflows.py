import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import w2s

PAGE = Path(__file__).parents[1] / "docs" / "workflows.md"


@pytest.mark.skipif(not shutil.which("snakemake"), reason="requires Snakemake on the PATH")
def test_snakefile_restores_each_readable_file(tmp_path, simulate_frames, make_filaments):
    snakefile = re.search(r"```snakemake\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1]
    (tmp_path / "Snakefile").write_text(snakefile)
    w2s.write(tmp_path / "raw" / "Bob's cells.tif", simulate_frames(make_filaments()))
    (tmp_path / "raw" / "broken.tif").write_bytes(b"not an image")
    process = subprocess.run(
        ["snakemake", "--cores", "1", "--keep-going"],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert [path.name for path in (tmp_path / "restored").iterdir()] == ["Bob's cells.ome.tif"]
    assert w2s.read(tmp_path / "restored" / "Bob's cells.ome.tif").sizes == {"Y": 128, "X": 128}
    assert (tmp_path / "reports" / "Bob's cells.html").is_file()
    assert "broken.tif" in (tmp_path / "logs" / "broken.log").read_text()
