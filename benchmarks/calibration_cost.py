"""The CPU time that our stack spends on calibration and ranging, for each frame of a flight with OSSL.

python benchmarks/calibration_cost.py [SCENARIO ...] [--seed 1000] [--seconds 15]
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

from testbed.controllers.estimation import estimator
from testbed.controllers.estimation.calibration import Calibration
from testbed.controllers.estimation.ranging import Ranging
from testbed.controllers.stack import OnboardStack
from testbed.loop.run import run_scenario
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

PARTS = {
    "corners": [(OnboardStack, "follow_corners")],
    "calibration": [(estimator, "learn_from"), (Calibration, "learn"), (Calibration, "pass_time")],
    "ranging": [(Ranging, name) for name in ("look", "could_stand", "survey")],
}
spent_s = Counter()


def charge(part, owner, name):
    inner = getattr(owner, name)

    def timed(*arguments):
        began = time.thread_time()
        result = inner(*arguments)
        spent_s[part] += time.thread_time() - began
        return result

    setattr(owner, name, timed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=("night_chase", "fast_motion", "cheap_camera", "hill_climb"))
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=15)
    arguments = parser.parse_args()
    for part, places in PARTS.items():
        for place in places:
            charge(part, *place)
    for name in arguments.scenarios:
        spent_s.clear()
        settings = {"autopilot.link": "direct", "duration_s": arguments.seconds}
        with tempfile.TemporaryDirectory() as folder:
            run_scenario(load_scenario(name, seed=arguments.seed, settings=settings), Path(folder), video=False)
            frames = load_run(folder).frames.tracked.sum()
        each = ", ".join(f"{part} {1000 * spent_s[part] / frames:.2f}" for part in PARTS)
        print(f"{name}: {1000 * sum(spent_s.values()) / frames:.2f} ms a frame ({each})")


if __name__ == "__main__":
    main()
