"""The commands and environments: time and memory, cold and warm, at the usual size and at ten times it.

    python benchmarks/commands.py start sizes memory others environments

Cold means that nothing is compiled yet: no numba cache, no shader cache and no painted textures.
"""

import argparse
import os
import shlex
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
TINY = "--tracker truth --set duration_s=3 --set camera.width=128 --set camera.height=96"
# In order, since some read what others wrote. N is 1, and then 10.
OTHERS = (
    "--help",
    "scenarios",
    "doctor",
    "export day_chase --set duration_s=N --out longN",
    "export --random N --frames 30 --out manyN",
    "track longN/day_chase-1 --box 290,200,60,80 --out boxesN.txt",
    "eval manyN --tracker ossl --out scoresN",
    f"suite smoke {TINY} --seeds N --out suiteN",
    "report suiteN",
    "compare suiteN suiteN",
    "fit suiteN --out modelN.json",
)
ENVIRONMENTS = {
    "Chase-v0, 128x128": 'make("testbed/Chase-v0", observation="pixels", size=(128, 128))',
    "Chase-v0, 405x405": 'make("testbed/Chase-v0", observation="pixels", size=(405, 405))',
    "Follow-v0, 256": 'make_vec("testbed/Follow-v0", 256)',
    "Follow-v0, 2560": 'make_vec("testbed/Follow-v0", 2560)',
}
STEPPING = """
import time
began = time.perf_counter()
import gymnasium, testbed
env = gymnasium.{}
env.reset(seed=1)
env.step(action := 0 * env.action_space.sample())
first = time.perf_counter()
for _ in range(100):
    env.step(action)
print(f"first step at {{first - began:.1f}} s, then {{10 * (time.perf_counter() - first):.2f}} ms a step")
"""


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


def fresh_copy(scratch):
    shutil.copytree(testbed.__path__[0], scratch / "testbed", ignore=shutil.ignore_patterns("__pycache__"))
    return {"PYTHONPATH": str(scratch), "XDG_CACHE_HOME": str(scratch), "PYTHONDONTWRITEBYTECODE": ""}


def start(scratch):
    environment = fresh_copy(scratch)
    for title in ("cold, 1 s", "warm, 1 s", "warm, 1 s"):
        run_and_report(title, ["--set=duration_s=1"], scratch, environment)


def sizes(scratch):
    for title, options in SIZES.items():
        run_and_report(title, ["--set=duration_s=6", *options], scratch)


def memory(scratch):
    short, long = (run_and_report(f"{s} s, small", [*SMALL, f"--set=duration_s={s}"], scratch) for s in (60, 600))
    print(f"Ten minutes need {long / short:.2f} times the memory of one.")


def others(scratch):
    for command in OTHERS:
        times = [timed(shlex.split(command.replace("N", n)), scratch / "out")[1:] for n in ("1", "10")]
        print(
            f"{command}:", "; ".join("{:.2f} s, {:.2f} s of CPU, {:.0f} MB".format(*each) for each in times), flush=True
        )


def environments(scratch):
    environment = os.environ | fresh_copy(scratch) | {"OPENBLAS_NUM_THREADS": "1"}
    for number, (title, making) in enumerate(ENVIRONMENTS.items()):
        for state in ("cold", "warm")[number % 2 :]:
            print(f"{title}, {state}: ", end="", flush=True)
            subprocess.run([sys.executable, "-c", STEPPING.format(making)], env=environment, cwd=scratch, check=True)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (start, sizes, memory, others, environments)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", nargs="+", choices=jobs)
    for name in parser.parse_args().what:
        with tempfile.TemporaryDirectory() as scratch:
            jobs[name](Path(scratch))
