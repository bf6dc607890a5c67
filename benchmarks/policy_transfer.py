"""A policy that was trained without pictures, flown in the whole simulator through MAVSDK, beside `ibvs`.

    python benchmarks/policy_transfer.py FOLDER [--policy policy.onnx] [--tracker truth] [--seeds 20]

A case is a scenario, with `:MS` for another delay from exposure to controller, where `ibvs` then flies the same seeds.
Each run's scores are kept in the folder, so the command resumes. Use a new folder for another policy or other code.
"""

import argparse
import json
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
from scipy import stats

from testbed.loop.run import run_scenario
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

SCORES = "follow.following", "follow.range_rmse_m", "follow.jerk_rms_mps3", "tracking.on_target", "follow.collisions"


def fly(path, case, tracker, controller, seed):
    name, _, delay_ms = case.partition(":")
    usual = load_scenario(name)
    settings = {"tracker.latency_ms": usual.tracker.latency_ms}
    if delay_ms:
        settings["camera.latency_ms"] = float(delay_ms) - usual.tracker.latency_ms - usual.controller.latency_ms
    scenario = load_scenario(name, seed=seed, tracker=tracker, controller=controller, settings=settings)
    with tempfile.TemporaryDirectory() as folder:
        run = load_run(run_scenario(scenario, Path(folder), video=False, pictures=False))
        about = {"case": f"{case} {tracker}", "controller": Path(controller).name, "seed": seed}
        path.write_text(json.dumps(about | {"link": run.info.parts["autopilot"]["link"]} | score(run)))


def summarise(folder):
    runs = pd.json_normalize([json.loads(path.read_text()) for path in folder.glob("*.json")])
    groups = runs.groupby(["case", "controller"])
    table = groups[list(SCORES)].mean().rename(columns=lambda name: name.partition(".")[2])
    table = table.assign(least=groups["follow.following"].min(), passed=groups["passed"].sum(), seeds=groups.size())
    print(table.round(3).to_string(), f"\nLink: {', '.join(runs['link'].unique())}")
    for case, flown in runs.groupby("case"):
        errors = flown.pivot_table("follow.range_rmse_m", "seed", "controller").dropna()
        for policy in errors.columns.drop("ibvs") if "ibvs" in errors and len(errors) > 1 else ():
            gain = errors["ibvs"] - errors[policy]
            low, high = stats.ttest_1samp(gain, 0).confidence_interval()
            print(
                f"{case}: {policy} has the smaller range error on {(gain > 0).sum()} of {len(gain)} seeds, "
                f"by {gain.mean():.2f} m on average (95%: {low:.2f} to {high:.2f})"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--policy", default="ppo")
    parser.add_argument("--tracker", default="ossl")
    parser.add_argument("--cases", nargs="+", default=["day_chase", "cheap_camera", "fast_motion:200"])
    parser.add_argument("--first-seed", type=int, default=1001)  # nothing was trained, fitted or tuned on these
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        flights = []
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            for case in arguments.cases:
                for controller in (arguments.policy, "ibvs")[: 1 + (":" in case)]:
                    name = f"{case.replace(':', '-')}-{arguments.tracker}-{Path(controller).stem}-{seed}.json"
                    if not (path := arguments.folder / name).exists():
                        flights.append(pool.submit(fly, path, case, arguments.tracker, controller, seed))
        for flight in flights:
            flight.result()
    summarise(arguments.folder)


if __name__ == "__main__":
    main()
