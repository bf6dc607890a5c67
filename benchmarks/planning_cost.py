"""The CPU time of mapping and planning for each depth frame, and the memory of a long flight.

    python benchmarks/planning_cost.py [SCENARIO ...] [--duration-s 60] [--seed 2000]

A frame is charged its mapping, and all the planning and guessing until the next frame. Collision prevention is
counted apart. The boxes are true ones.
"""

import argparse
import resource
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from fairness import HARD

from testbed.controllers.estimation.estimator import Estimator
from testbed.controllers.estimation.whereabouts import Whereabouts
from testbed.controllers.followers.avoiding import Avoiding
from testbed.controllers.obstacles.prevention import Prevention
from testbed.loop.run import run_scenario
from testbed.scenario.loading import load_scenario

TIMED = ((Estimator, "add_depth"), (Avoiding, "step"), (Whereabouts, "advance"), (Prevention, "instead"))


def measure(name, seed, duration_s):
    frames_ms, peaks_mb = [np.zeros(len(TIMED))], {}

    def timed(column, method):
        def call(*arguments):
            if column == 0:
                frames_ms.append(np.zeros(len(TIMED)))
            began_s, result = time.thread_time(), method(*arguments)
            frames_ms[-1][column] += (time.thread_time() - began_s) * 1e3
            return result

        return call

    def watch(simulation):
        peaks_mb[int(simulation.tick.t_s // 60) + 1] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024

    scenario = load_scenario(name, seed=seed, tracker="truth", settings={"duration_s": duration_s})
    with TemporaryDirectory() as folder, ExitStack() as patches:
        for column, (owner, method) in enumerate(TIMED):
            patches.enter_context(patch.object(owner, method, timed(column, getattr(owner, method))))
        run_scenario(scenario, Path(folder), video=False, pictures=False, watch=watch)
    costs_ms = np.array(frames_ms[1:])
    for what, each_ms in (("mapping and planning", costs_ms[:, :-1].sum(1)), ("prevention", costs_ms[:, -1])):
        median_ms, high_ms = np.percentile(each_ms, (50, 99))
        print(f"{name}, {what}: median {median_ms:.2f} ms, 99th percentile {high_ms:.2f} ms, of {len(each_ms)} frames")
    print(f"{name}, the process's peak in MB by each minute: {peaks_mb}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenarios", nargs="*", default=HARD)
    parser.add_argument("--duration-s", type=float, default=60)
    parser.add_argument("--seed", type=int, default=2000)
    asked = parser.parse_args()
    for name in asked.scenarios:
        measure(name, asked.seed, asked.duration_s)


if __name__ == "__main__":
    main()
