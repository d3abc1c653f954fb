"""Progress output."""

import sys

from w2s.cli import console


def test_log_lines_show_the_remaining_time_at_increasing_intervals(capsys):
    clock = iter(range(100))
    with console.show_progress("restore", clock=clock.__next__) as progress:
        for done in range(1, 20):
            progress(done, 20)
    expected = ["restore: 25% done, 0:00:15 left", "restore: 50% done, 0:00:10 left"]
    assert capsys.readouterr().err.splitlines() == expected


def test_remaining_time_excludes_the_setup_time(capsys):
    clock = iter([0, 300, 310])
    with console.show_progress("Training", clock=clock.__next__) as progress:
        progress(1, 100)
        progress(11, 100)
    assert capsys.readouterr().err == "Training: 11% done, 0:01:29 left\n"


def test_a_terminal_gets_a_bar_unless_quiet(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    for quiet in (False, True):
        with console.show_progress("restore", quiet=quiet) as progress:
            progress(1, 4)
        out, err = capsys.readouterr()
        assert (out, "25%" in err) == ("", not quiet)
