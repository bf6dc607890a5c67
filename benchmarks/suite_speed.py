"""What suites cost.

    python benchmarks/suite_speed.py report FOLDER [RUNS]    report on and compare that many made-up stored runs
    python benchmarks/suite_speed.py ARGUMENT...             any `testbed` command, such as: suite smoke --out FOLDER

CPU time counts every process that the command starts. On a busy machine wall-clock time says little, so it also gives
the cores asked for: how many of its threads were running or waiting for a core, on average, and at most as many as
there are cores. On an idle machine that is the cores used.
"""

import ctypes
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER: a fork server outlives its parent, and its time would go uncounted
SAMPLE_S = 0.1


def runnable(pid):
    count = 0
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(OSError):
            count += (task / "stat").read_text().rpartition(")")[2].split()[0] == "R"
            count += sum(map(runnable, (task / "children").read_text().split()))
    return count


def cpu_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(*arguments, quiet=False):
    cores, asked, began_cpu_s, began = len(os.sched_getaffinity(0)), [], cpu_s(), time.perf_counter()
    output = subprocess.DEVNULL if quiet else None
    process = subprocess.Popen([sys.executable, "-m", "testbed", *map(str, arguments)], stdout=output)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(OSError):
            asked.append(min(runnable(process.pid), cores))
        time.sleep(SAMPLE_S)
    wall_s, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(ended[1])
    with suppress(ChildProcessError):
        while os.wait():
            pass
    used_s = cpu_s() - began_cpu_s
    print(
        f"testbed {arguments[0]}: exit {process.returncode}, {wall_s:.1f} s, {used_s:.1f} s of CPU, "
        f"{ended[2].ru_maxrss / 1000:.0f} MB in the main process. Of {cores} cores it used {used_s / wall_s:.2f} and "
        f"asked for {sum(asked) / len(asked):.2f}. Load average {os.getloadavg()[0]:.1f}."
    )


def make_up(folder, runs):
    """As a killed suite leaves them, which is the slow way in: a file for each run."""
    import numpy as np

    from testbed.batch.suite.plan import Changes, load_plan
    from testbed.reports.measures import MEASURES
    from testbed.reports.rows import ATTRIBUTES
    from testbed.reports.suite_record import RECORD_NAME, RESULT_NAME, write_record

    rng, record = np.random.default_rng(0), load_plan("leaderboard", Changes(seeds=str(-(-runs // 56)))).record
    record.fill([])
    folder.mkdir(parents=True)
    write_record(folder / RECORD_NAME, record)
    for run in record.runs:
        run.status, run.passed = "completed", bool(rng.random() < 0.9)
        run.scores = dict(zip(MEASURES, rng.random(len(MEASURES)).tolist(), strict=True))
        run.attributes = {name: (100, float(rng.random())) for name in ATTRIBUTES}
        (folder / run.folder).mkdir(parents=True)
        (folder / run.folder / RESULT_NAME).write_text(run.model_dump_json())
    print(f"{len(record.runs):,} runs")


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(ADOPT_ORPHANS, 1, 0, 0, 0)
    if sys.argv[1] == "report":
        make_up(Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 10_000)
        measure("report", sys.argv[2], quiet=True)
        measure("compare", sys.argv[2], sys.argv[2], quiet=True)
    else:
        measure(*sys.argv[1:])
