import errno
import shutil
import subprocess
import sys

import pytest

from w2s import io
from w2s.core.errors import OutputError


def test_output_exists_only_after_success(tmp_path):
    target = tmp_path / "new" / "report.html"
    with io.write_atomically(target) as temporary:
        temporary.write_text("done")
        assert temporary.suffix == ".html"
        assert not target.exists()
    assert target.read_text() == "done"
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize(
    ("failure", "expected_error", "message"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt, None),
        (OSError(errno.ENOSPC, "No space"), OutputError, "a.txt"),
    ],
)
def test_failure_keeps_the_old_file_and_removes_temporary_files(
    tmp_path, failure, expected_error, message
):
    target = tmp_path / "a.txt"
    target.write_text("old")

    def write_and_fail():
        with io.write_atomically(target, overwrite=True) as temporary:
            temporary.write_text("half")
            raise failure

    with pytest.raises(expected_error, match=message):
        write_and_fail()
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_interrupt_during_cleanup_leaves_no_temporary_directory(tmp_path, monkeypatch):
    def interrupt_once(*arguments, **keywords):
        monkeypatch.undo()
        raise KeyboardInterrupt

    def write_and_interrupt():
        with io.write_atomically(tmp_path / "a.txt") as temporary:
            temporary.write_text("whole")
            monkeypatch.setattr(shutil, "rmtree", interrupt_once)

    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert list(tmp_path.iterdir()) == [tmp_path / "a.txt"]


def test_concurrently_created_file_is_not_overwritten(tmp_path):
    target = tmp_path / "a.txt"

    def write_concurrently():
        with io.write_atomically(target) as temporary:
            temporary.write_text("ours")
            target.write_text("theirs")

    with pytest.raises(OutputError) as caught:
        write_concurrently()
    assert caught.value.parameters == ("overwrite",)
    assert target.read_text() == "theirs"


def test_directory_is_replaced_by_a_directory_but_not_by_a_file(tmp_path):
    target = tmp_path / "set"
    for name in ("old", "new"):
        with io.write_atomically(target, overwrite=True) as temporary:
            (temporary / name).mkdir(parents=True)
    with pytest.raises(OutputError), io.write_atomically(target, overwrite=True) as temporary:
        temporary.touch()
    assert sorted(tmp_path.rglob("*")) == [target, target / "new"]


def test_rerun_removes_temporary_files_of_a_killed_run(tmp_path):
    target = tmp_path / "a.txt"
    script = (
        "import os, sys; from w2s import io\n"
        "with io.write_atomically(sys.argv[1]) as path: path.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, target]).returncode == 9
    assert [path.name for path in tmp_path.iterdir()] == [".a.txt.partial"]
    with io.write_atomically(target) as temporary:
        temporary.write_text("whole")
    assert list(tmp_path.iterdir()) == [target]


def test_output_path_below_a_file_is_rejected(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match=r"a\.tif"):
        io.check_output_path(tmp_path / "file" / "deeper" / "a.tif")
