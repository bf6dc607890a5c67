"""The same scenarios flown by the embedded autopilot and by PX4, back to back. Needs PX4: see docs/px4.md.

python benchmarks/px4_compare.py OUT [--tracker truth] [--seeds 1 2 3] [--scenarios night_chase]
"""

import argparse
import os
from itertools import product
from pathlib import Path

import pandas as pd

from testbed.loop.run import run_scenario
from testbed.reports.publish import publish
from testbed.scenario.loading import load_scenario


def fly(name, seed, backend, tracker, out):
    scenario = load_scenario(name, seed=seed, tracker=tracker, settings={"autopilot.backend": backend})
    began = sum(os.times()[:4])
    folder = run_scenario(scenario, out / f"{name}-{seed}-{backend}", video=False, pictures=False)
    cpu_s, metrics = sum(os.times()[:4]) - began, publish(folder)
    return {
        "scenario": name,
        "seed": seed,
        "autopilot": backend,
        "status": metrics["status"],
        "following": metrics["follow"]["following"],
        "range_rmse_m": metrics["follow"]["range_rmse_m"],
        "real_time_factor": metrics["timing"]["real_time_factor"],
        "cpu_s": cpu_s,  # with PX4's, the start-up and the take-off
        "load": os.getloadavg()[0],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tracker", help="Left out, the scenario's. `truth` flies without pictures.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--scenarios", nargs="+", default=["night_chase", "occlusion", "fast_motion"])
    given = parser.parse_args()
    runs = product(given.scenarios, given.seeds, ("embedded", "px4"))
    table = pd.DataFrame([fly(*run, given.tracker, given.out) for run in runs])
    print(table.round(3).to_string(index=False))
    scores = table.pivot(index=["scenario", "seed"], columns="autopilot", values=["following", "range_rmse_m"])
    scores["following", "difference"] = scores["following", "px4"] - scores["following", "embedded"]
    scores["range_rmse_m", "ratio"] = scores["range_rmse_m", "px4"] / scores["range_rmse_m", "embedded"]
    print(scores.sort_index(axis=1).round(3).to_string())
