"""Scores over many seeds: can each scenario be flown, what a rig's errors cost, and how trackers and followers compare.

    python benchmarks/closed_loop.py FOLDER flyable rig trackers delay [--seeds 20] [--jobs 2]

Each run's scores are kept in the folder, so the command resumes. Use a new folder after changing the code.
`trackers` needs NanoTrack's files in $TESTBED_MODELS.
"""

import argparse
import json
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from testbed.loop.run import run_scenario
from testbed.reports.following import in_place
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario, shipped

FIRST_SEED = 1000  # lower seeds were used for tuning


class Case(NamedTuple):
    scenario: str
    tracker: str = "ossl"
    controller: str = "predictive"
    delay_ms: int | None = None  # from exposure to controller, where it is not the scenario's own
    rig: str = "typical"


RIGS = {"typical": {}, "ideal": {"rig": "ideal"}, "doubled": {"rig_scale": 2}}
GROUPS = {
    "flyable": [Case(name, "truth") for name in shipped() if load_scenario(name).renderer.backend == "embedded"],
    "rig": [
        *(
            Case(name, rig=rig)
            for rig in ("typical", "ideal")
            for name in ("night_chase", "fast_motion", "cheap_camera")
        ),
        Case("fast_motion", rig="doubled"),
        Case("fast_motion", delay_ms=200),
    ],
    "trackers": [Case(name, tracker) for tracker in ("ossl", "nanotrack") for name in ("night_chase", "occlusion")],
    "delay": [
        *(Case("fast_motion", "truth", "ibvs", delay_ms) for delay_ms in (0, 200, 300)),
        *(Case("fast_motion", "truth", delay_ms=delay_ms) for delay_ms in (200, 600)),
        *(Case("fast_motion", controller="ibvs", delay_ms=delay_ms) for delay_ms in (0, 200)),
    ],
}


def give_up_once_failed():
    """NanoTrack's runs are only counted, so one that can no longer pass its check on following is cut short."""
    missed = 0

    def watch(simulation):
        nonlocal missed
        tick, mission = simulation.tick, simulation.mission
        missed += not (tick.in_view and in_place(tick.range_m, mission.distance_m, tick.height_m, mission.height_m))
        if missed > 0.11 * simulation.scenario.duration_s * simulation.scenario.controller.rate_hz:
            raise KeyboardInterrupt

    return watch


def fly(path, case, seed):
    name, tracker, controller, delay_ms, rig = case
    latency_ms = load_scenario(name).tracker.latency_ms
    settings = {"autopilot.link": "direct", "tracker.latency_ms": latency_ms} | RIGS[rig]
    if delay_ms == 0:
        settings |= {f"{part}.latency_ms": 0 for part in ("camera", "tracker", "controller")}
    elif delay_ms:
        settings["camera.latency_ms"] = delay_ms - latency_ms - load_scenario(name).controller.latency_ms
    scenario = load_scenario(name, seed=seed, tracker=tracker, controller=controller, settings=settings)
    with tempfile.TemporaryDirectory() as folder:
        watch = give_up_once_failed() if tracker == "nanotrack" else None
        run_scenario(
            scenario, Path(folder), video=False, watch=watch, pictures="scene.mean_brightness" in scenario.checks
        )
        label = " ".join(str(part) for part in case if part is not None)
        path.write_text(json.dumps({"case": label, "seed": seed} | score(load_run(folder))))


def summary(folder):
    runs = pd.json_normalize([json.loads(path.read_text()) for path in folder.glob("*.json")])
    runs["reacquired"] = runs["occlusion.reacquired_1s"].astype(float) * runs["occlusion.count"]
    runs["failed"] = ~runs.passed
    cases = runs.groupby("case")
    table = cases.agg(
        seeds=("failed", "size"),
        failed=("failed", "sum"),
        hits=("follow.collisions", "sum"),
        following=("follow.following", "mean"),
        least=("follow.following", "min"),
        rmse_m=("follow.range_rmse_m", "mean"),
        median_m=("follow.range_rmse_m", "median"),
        jerk=("follow.jerk_rms_mps3", "mean"),
        on_target=("tracking.on_target", "mean"),
        auc=("tracking.auc", "mean"),
        delayed=("latency_aware.auc", "mean"),
        hidden=("occlusion.count", "sum"),
        found_1s=("reacquired", "sum"),
    )
    for part in ("compensated", "pvt"):
        table[f"{part}_won"] = (cases[f"{part}.auc"].mean() - table.delayed) / (table.auc - table.delayed)
    return table.round(3).to_string()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("groups", nargs="*")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--only", default="", help="Fly only the cases whose file name holds this.")
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        flights = []
        for seed in range(FIRST_SEED, FIRST_SEED + arguments.seeds):
            for case in (case for group in arguments.groups for case in GROUPS[group]):
                path = arguments.folder / f"{'-'.join(map(str, case))}-{seed}.json"
                if (
                    arguments.only in path.name
                    and not path.exists()
                    and (case.scenario != "long_chase" or seed < FIRST_SEED + 2)
                ):
                    flights.append(pool.submit(fly, path, case, seed))
        for flight in flights:
            flight.result()
    print(summary(arguments.folder))


if __name__ == "__main__":
    main()
