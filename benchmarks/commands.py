"""A table of the commands and environments: time and memory at a small size, and at ten times it.

    python benchmarks/commands.py [GROUP ...] [--small] [--log LOG.ulg] [--track GPX] [--map OSM]

With no group, all are timed. CPU time and memory include every process that a command starts. `fly` is left out, since
it keeps to the wall clock, and so is `train`, whose cost the model card gives.
"""

import argparse
import ctypes
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import testbed

ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER
TESTBED = [sys.executable, "-m", "testbed"]
SMALL = "--tracker truth --set camera.width=128 --set camera.height=96"
TINY = f"{SMALL} --set duration_s=3"
FAILING = f"{SMALL} --set duration_s=8 --set follow.max_speed_mps=1"
STACK = shlex.quote(str(Path(__file__).resolve().parents[1] / "examples/my_stack.py"))
SEED = "--seed 731"  # which nothing was tuned on
# Each row is a title and a command. {3} stands for 3 and then for 30, and {a|b} for a and then for b. Rows are in
# order, since some read what others wrote.
GROUPS = {
    "basics": {name: name for name in ("--help", "scenarios", "doctor", "compile", "examples", "airsim settings")},
    "runs": {
        "run night_chase, 6 s": f"run night_chase {SEED} --set duration_s={{6}} --out video{{1}}",
        "report of that": "report video{1}",
        "run night_chase --no-video, 6 s": f"run night_chase {SEED} --no-video --set duration_s={{6}}",
        "the same for 3 s at 640x480": f"run night_chase {SEED} --no-video --set duration_s=3 "
        "--set camera.width={640|2024} --set camera.height={480|1518}",
        "the same for 3 s with 10 road users": f"run night_chase {SEED} --no-video --set duration_s=3 "
        "--set world.traffic={10}",
        "run day_chase --tracker truth --no-video, 60 s": f"run day_chase {SEED} --no-video --tracker truth "
        "--set duration_s={60}",
        "run day_chase --stack CLASS --no-video, 3 s": f"run day_chase {SEED} --no-video --set duration_s={{3}} "
        f"--stack {STACK}:Mine",
    },
    "worlds": {
        f"run {name} --no-video, 4 s": f"run {name} {SEED} --no-video --set duration_s={{4}}"
        for name in ("hill_climb", "forest_trail", "street_canyon", "search")
    },
    "batches": {
        "suite, 3 runs of 3 s with truth": f"suite smoke {TINY} --seeds {{1}} --out suite{{1}}",
        "report of that": "report suite{1}",
        "compare of that": "compare suite{1} suite{1}",
        "fit of that": "fit suite{1} --out model{1}.json",
        "limit, 1 seed": f"limit day_chase {TINY} --vary delay --seeds {{1}} --out limit{{1}}",
        "run that fails, 8 s with truth": f"run day_chase {FAILING} --no-video --set duration_s={{8}} --out lost{{1}}",
        "explain of that": "explain lost{1}",
        "hunt, 8 runs of 8 s with truth": f"hunt day_chase {SMALL} --set duration_s=8 --runs {{8}} --findings 1 "
        "--out hunt{1}",
    },
    "footage": {
        "export, 30 frames": "export day_chase --set duration_s={1} --out long{1}",
        "export --random, 1 sequence of 30 frames": "export --random {1} --frames 30 --out many{1}",
        "track, 30 frames": "track long{1}/day_chase-1 --box 290,200,60,80 --out boxes{1}.txt",
        "eval, 1 sequence of 30 frames": "eval many{1} --tracker ossl --out scores{1}",
    },
}
ENVIRONMENTS = {
    "Chase-v0, 128x128": 'make("testbed/Chase-v0", observation="pixels", size=({128|405}, {128|405}))',
    "Chase-v0 in forest_trail, depth of 160x120": 'make("testbed/Chase-v0", scenario="forest_trail", tracker="truth", '
    'observation="depth", settings=dict(depth=dict(width={160|506}, height={120|380})))',
    "Follow-v0, 256 environments": 'make_vec("testbed/Follow-v0", {256})',
}
STEPPING = """
import time
import gymnasium, testbed
env = gymnasium.{}
env.reset(seed=731)
env.step(action := 0 * env.action_space.sample())
first_s = time.process_time()
for _ in range(100):
    env.step(action)
print(f"{{first_s:.1f}} s to the first step, then {{10 * (time.process_time() - first_s):.2f}} ms a step")
"""


def sizes_of(command, small):
    def sized(large):
        return re.sub(r"{(\d+)(?:\|(\d+))?}", lambda n: (n[2] or f"{n[1]}0") if large else n[1], command)

    return [sized(False)] if small or sized(True) == command else [sized(False), sized(True)]


def timed(command, scratch, environment=None):
    """A suite's workers outlive it by a moment, so its whole process group is waited for."""
    began, cpu_s, peak_mb = time.perf_counter(), 0.0, 0.0
    words, variables = [*TESTBED, *shlex.split(command)], os.environ | (environment or {})
    with (said := scratch / "said.txt").open("w") as log:
        child = subprocess.Popen(words, env=variables, cwd=scratch, stdout=log, stderr=log, preexec_fn=os.setpgrp)
    with suppress(ChildProcessError):
        while True:
            pid, status, usage = os.wait4(-child.pid, 0)
            cpu_s, peak_mb = cpu_s + usage.ru_utime + usage.ru_stime, max(peak_mb, usage.ru_maxrss / 1024)
            if pid == child.pid:
                wall_s, child.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 1):
        sys.exit(f"testbed {command} ended with status {child.returncode}:\n{said.read_text()}")
    return f"{wall_s:.1f} s, {cpu_s:.1f} s of CPU, {peak_mb:.0f} MB"


def show(title, cells):
    print("|", " | ".join([title, *cells, ""][:3]), f"| {os.getloadavg()[0]:.1f} |", flush=True)


def time_rows(rows, scratch, arguments):
    for title, command in rows.items():
        show(title, [timed(each, scratch) for each in sizes_of(command, arguments.small)])


def cold(scratch, arguments):
    """With no compiled code, shaders or painted textures, as after an installation."""
    shutil.copytree(testbed.__path__[0], scratch / "testbed", ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run([sys.executable, "-m", "compileall", "-q", scratch], check=True)
    run = "run night_chase --set duration_s=1"
    for title, command, cache in (
        ("first run, 1 s, with nothing compiled", run, "one"),
        ("compile, with nothing compiled", "compile", "two"),
        ("first run, 1 s, after that", run, "two"),
    ):
        show(title, [timed(command, scratch, {"PYTHONPATH": str(scratch), "XDG_CACHE_HOME": str(scratch / cache)})])


def record(scratch, seconds):
    from simulated_fly import fly_simulated

    from testbed.scenario.loading import load_scenario

    fly_simulated(load_scenario("day_chase", seed=731, settings={"duration_s": seconds}), scratch / f"{seconds}s")


def records(scratch, arguments):
    with ProcessPoolExecutor(1) as elsewhere:  # a command's peak memory starts from this process's
        for seconds in (3, 30)[: 1 if arguments.small else 2]:
            elsewhere.submit(record, scratch, seconds).result()
    rows = {"replay, 3 s": "replay {3}s --tracker ossl --out replay{1}", "report of that flight": "report {3}s"}
    if arguments.log:
        rows[f"identify {arguments.log.name}"] = f"identify {quoted(arguments.log)} --out drone.yaml"
    for setting, path in (("target.route", arguments.track), ("world.site.map", arguments.map)):
        if path:
            command = f"run day_chase --no-video --set {setting}={quoted(path)} --set duration_s={{4}}"
            rows[f"run on {path.name} --no-video, 4 s"] = command
    time_rows(rows, scratch, arguments)


def quoted(path):
    return shlex.quote(str(path.resolve()))


@contextmanager
def serving(command, scratch):
    """Gives its port. Its own time is not counted."""
    words, pipes = [*TESTBED, *command.split(), "--port=0"], {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(words, cwd=scratch, text=True, **pipes) as server:
        try:
            yield next(found[1] for line in server.stdout if (found := re.search(r"127\.0\.0\.1:(\d+)", line)))
        finally:
            server.terminate()


def servers(scratch, arguments):
    with serving("hil serve", scratch) as port:
        rows = {
            "hil check, 30 frames": "hil check --tracker ossl --frames {30}",
            "hil profile on loopback, 2 s": f"hil profile 127.0.0.1:{port} --set duration_s={{2}} --out {{1}}.json",
        }
        time_rows(rows, scratch, arguments)
    with serving("airsim serve airsim_night", scratch) as port:
        rows = {
            "airsim check, against airsim serve": f"airsim check --port {port}",
            "run airsim_night against it, 1 s": f"run airsim_night --no-video --set renderer.airsim.port={port} "
            "--set duration_s={1}",
        }
        time_rows(rows, scratch, arguments)


def environments(scratch, arguments):
    """In CPU time."""
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    for title, making in ENVIRONMENTS.items():
        programs = ([sys.executable, "-c", STEPPING.format(each)] for each in sizes_of(making, arguments.small))
        show(title, [subprocess.check_output(each, env=variables, cwd=scratch, text=True).strip() for each in programs])


def main():
    jobs = {name: lambda *given, rows=rows: time_rows(rows, *given) for name, rows in GROUPS.items()}
    jobs |= {job.__name__: job for job in (records, servers, environments, cold)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(jobs))
    parser.add_argument("--small", action="store_true", help="leave out the large size")
    parser.add_argument("--log", type=Path, help="a PX4 log, for identify")
    parser.add_argument("--track", type=Path, help="a GPS track, for a run")
    parser.add_argument("--map", type=Path, help="an OpenStreetMap file, for a run")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - jobs.keys():
        parser.error(f"there is no group {unknown.pop()}")
    ctypes.CDLL(None).prctl(ADOPT_ORPHANS, 1)
    print("| What | Small | Ten times the size | Load |\n| --- | --- | --- | --- |")
    for name in arguments.groups or jobs:
        with tempfile.TemporaryDirectory() as scratch:
            jobs[name](Path(scratch), arguments)


if __name__ == "__main__":
    main()
