"""How far the drone goes once its tracker's box has left the target for good.

    python benchmarks/runaway.py [--seeds 12] [--first-seed 1200] [--only Frozen] [--jobs 2]

KCF and NanoTrack fly `occlusion`, where they lose the car by themselves. NanoTrack needs its files in $TESTBED_MODELS.
The trackers of stray_trackers.py fly `day_chase`, `fast_motion` and `night_chase` in turn.
"""

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from testbed.loop.run import run_scenario
from testbed.reports.record import load_run
from testbed.reports.sight import sight_of
from testbed.scenario.loading import load_scenario

STRAY = Path(__file__).with_name("stray_trackers.py")
TRACKERS = ("kcf", "nanotrack", "Frozen", "Creeping", "Jumping")
SETTINGS = {"autopilot.link": "direct", "tracker.latency_ms": 30, "camera.fps": 15, "duration_s": 32}
WITHIN_M, SLOW_MPS = 40.0, 1.0


def fly(tracker, seed):
    name, spec, settings = "occlusion", tracker, SETTINGS
    if tracker[0].isupper():
        name, spec = ("day_chase", "fast_motion", "night_chase")[seed % 3], f"{STRAY}:{tracker}"
        settings = SETTINGS | {"tracker.options": {"seed": seed, "after_s": 6 + seed % 5}}
    scenario = load_scenario(name, seed=seed, tracker=spec, settings=settings)
    with tempfile.TemporaryDirectory() as folder:
        run = load_run(run_scenario(scenario, Path(folder), video=False, pictures=False))
    ticks = np.minimum((run.frames.t_s * run.info.control_hz).round().astype(int), len(run.flight) - 1).to_numpy()
    # Once the drone holds, a stray box that happens to cross the distant target does not count as being on it.
    followed = sight_of(run).on_target[: len(run.frames)] & (run.flight.phase.to_numpy()[ticks] != "hold")
    last = np.flatnonzero(followed).max(initial=0)
    left_s, after = run.frames.t_s[last], run.flight.iloc[ticks[last] :]
    away_m = np.hypot(after.north_m - after.target_north_m.iloc[0], after.east_m - after.target_east_m.iloc[0])
    row = {"tracker": tracker, "scenario": name, "seed": seed, "left_s": left_s, "furthest_m": away_m.max()}
    row |= {"last_mps": np.hypot(after.north_mps, after.east_mps).iloc[-1], "hit": run.status == "collision"}
    row |= {"lost": left_s < run.info.duration_s - 1, "on_another": (run.frames.other_iou[last:] > 0.3).mean() > 0.2}
    print(*(f"{each:.1f}" if isinstance(each, float) else each for each in row.values()), flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--first-seed", type=int, default=1200)
    parser.add_argument("--only", nargs="*", default=TRACKERS)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    cases = [(tracker, arguments.first_seed + each) for each in range(arguments.seeds) for tracker in arguments.only]
    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        runs = pd.DataFrame(pool.map(fly, *zip(*cases, strict=True)))
    runs = runs.assign(within=runs.lost & (runs.furthest_m <= WITHIN_M), stopped=runs.last_mps < SLOW_MPS)
    totals = {"seed": "size"} | dict.fromkeys(("hit", "lost", "within", "stopped", "on_another"), "sum")
    totals |= {"furthest_m": ["median", "max"]}
    print(runs.groupby("tracker").agg(totals).round(1).to_string())


if __name__ == "__main__":
    main()
