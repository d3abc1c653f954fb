"""Peak memory of `w2s restore`, file to OME-TIFF. It needs Linux and 10 GB of free disk.

Run: python benchmarks/restore_memory.py [PLANESxSIDE ...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmark_utils import write_stack

# Read the child's peak RSS from VmHWM, because getrusage's value starts at the parent's.
CHILD_CODE = """
import atexit, pathlib, re, w2s.cli
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]))
w2s.cli.main()
"""

if __name__ == "__main__":
    for case in sys.argv[1:] or ["20x512", "200x512", "2000x512", "1x20000"]:
        plane_count, size = map(int, case.split("x"))
        with tempfile.TemporaryDirectory() as directory:
            source = write_stack(Path(directory, "input.tif"), plane_count, size)
            arguments = ["restore", source, "-o", Path(directory, "result.ome.tif"), "--quiet"]
            peak_kib = int(subprocess.check_output([sys.executable, "-c", CHILD_CODE, *arguments]))
        print(f"{plane_count} x {size}x{size}: {peak_kib * 1024 / 1e6:.0f} MB", flush=True)
