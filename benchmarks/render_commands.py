"""`testbed run` and `testbed report`: time and memory, cold and warm, at the usual size and at ten times it.

    python benchmarks/render_commands.py start sizes memory

Cold means that nothing is compiled yet: no numba cache, no shader cache and no painted textures.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import testbed

SMALL = ["--tracker=truth", "--set=camera.width=128", "--set=camera.height=96"]
SIZES = {
    "6 s": [],
    "60 s": ["--set=duration_s=60"],
    "6 s, ten times the pixels": ["--set=camera.width=2024", "--set=camera.height=1518"],
    "6 s, 100 road users for 12": ["--set=world.traffic=100"],
}


def timed(words, folder, environment=None):
    """Wall-clock seconds to the first row of flight.csv if there is one to come; then wall, CPU and peak MB in all."""
    table, began, first_s = folder / "flight.csv", time.perf_counter(), None
    command = [sys.executable, "-m", "testbed", *words]
    child = subprocess.Popen(
        command, env=os.environ | (environment or {}), cwd=folder.parent, stdout=subprocess.DEVNULL
    )
    while words[0] == "run" and first_s is None:
        time.sleep(0.02)
        if table.exists() and table.read_text().count("\n") > 1:
            first_s = time.perf_counter() - began
        elif child.poll() is not None:
            sys.exit("The run did not start.")
    _, status, usage = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    return first_s, time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def run_and_report(title, options, scratch, environment=None):
    folder = Path(tempfile.mkdtemp(dir=scratch))
    first_s, wall_s, cpu_s, peak_mb = timed(["run", "night_chase", *options, f"--out={folder}"], folder, environment)
    _, *report = timed(["report", str(folder)], folder, environment)
    print(
        f"{title}: first step at {first_s:.1f} s; run {wall_s:.1f} s, {cpu_s:.1f} s of CPU, {peak_mb:.0f} MB; "
        "report {:.1f} s, {:.1f} s of CPU, {:.0f} MB; load {:.1f}".format(*report, os.getloadavg()[0]),
        flush=True,
    )
    return peak_mb


def start(scratch):
    shutil.copytree(testbed.__path__[0], scratch / "testbed", ignore=shutil.ignore_patterns("__pycache__"))
    environment = {"PYTHONPATH": str(scratch), "MESA_SHADER_CACHE_DIR": str(scratch), "PYTHONDONTWRITEBYTECODE": ""}
    for title in ("cold, 1 s", "warm, 1 s", "warm, 1 s"):
        run_and_report(title, ["--set=duration_s=1"], scratch, environment)


def sizes(scratch):
    for title, options in SIZES.items():
        run_and_report(title, ["--set=duration_s=6", *options], scratch)


def memory(scratch):
    short, long = (run_and_report(f"{s} s, small", [*SMALL, f"--set=duration_s={s}"], scratch) for s in (60, 600))
    print(f"Ten minutes need {long / short:.2f} times the memory of one.")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (start, sizes, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", nargs="+", choices=jobs)
    for name in parser.parse_args().what:
        with tempfile.TemporaryDirectory() as scratch:
            jobs[name](Path(scratch))
