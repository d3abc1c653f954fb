"""Runs a call in a subprocess, so that a segmentation fault does not end the benchmark."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

_SUBPROCESS_CODE = f"from {__name__} import serve_call; serve_call()"


class CandidateError(Exception):
    """A method produced no usable result. The message is one line."""


def run_in_subprocess[Value](call: Callable[[], Value]) -> Value:
    """Return the value of the picklable `call`, or raise its error. Its output is discarded."""
    with tempfile.TemporaryDirectory() as directory:
        result_path = Path(directory) / "answer"
        command = [sys.executable, "-c", _SUBPROCESS_CODE, str(result_path)]
        process = subprocess.run(command, input=pickle.dumps(call), capture_output=True)
        if not result_path.exists():
            last_error_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise CandidateError(
                f"its process exited with status {process.returncode}. {last_error_line}".strip()
            )
        value: Value | Exception = pickle.loads(result_path.read_bytes())
    if isinstance(value, Exception):
        raise value
    return value


def serve_call() -> None:
    """Run the pickled call from stdin, and pickle its value or error to the path `sys.argv[1]`."""
    try:
        value = pickle.load(sys.stdin.buffer)()
    except Exception as error:
        value = error
    Path(sys.argv[1]).write_bytes(pickle.dumps(value))
