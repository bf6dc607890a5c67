"""What the other hil_*.py benchmarks share: an agent in another process."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

TESTBED = sys.executable, "-m", "testbed"
PARTS = Path(__file__).resolve().parents[1] / "tests/hil/slow_parts.py"


@contextmanager
def serving(*arguments, prefix=()):
    """Gives the process, which has an `address`."""
    command = [*prefix, *TESTBED, "hil", "serve", "--port=0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            process.address = process.stdout.readline().split()[2]
            yield process
        finally:
            process.terminate()
