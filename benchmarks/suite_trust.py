"""How often `testbed compare` errs: on a system against itself under latency jitter, and on planted faults.

    python benchmarks/suite_trust.py FOLDER [--pool 16] [--seeds 8 16 24] [--draws 400]

It flies one pool of short chases, which resumes. Each system and each repeat of the unchanged one has its own latency
profile, drawn from one distribution as a board's would be. A comparison then draws seeds from the pool with
replacement, and for each run of an unchanged side one of the repeats, never the same on both sides.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np

from testbed.batch.suite.plan import Changes, load_plan
from testbed.batch.suite.running import Options, run_suite
from testbed.reports.comparison import WORST_FIRST, compare
from testbed.reports.suite_record import MARGINS, load_record

SUITE = {
    "scenarios": ["fast_motion", "night_chase"],
    "settings": {"duration_s": 12, "camera": {"width": 320, "height": 240, "fps": 15}, "autopilot.link": "direct"},
}
FIRST_SEED = 201
REPEATS = ("same-1", "same-2", "same-3")
FAULTS = {
    "100 ms more delay": "camera.latency_ms=160",
    "online filter off": "tracker.options.semantic_weight=0",
    "speed gain halved": "controller.options.speed_gain=1.15",
    "range gain halved": "controller.options.range_gain=0.15",
}


def profile(rng):
    """A median of 30 ms with a fifth of spread, and one call in fifty three times as slow."""
    calls_ms = 30 * rng.lognormal(0, 0.2, 2000) * np.where(rng.random(2000) < 0.02, 3, 1)
    return {"format": 1, "tracker": "ossl", "init_ms": 30.0, "track_ms": calls_ms.round(2).tolist()}


def fly_pool(folder, size, jobs):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "pool.yaml").write_text(json.dumps(SUITE))
    for number, name in enumerate((*REPEATS, *FAULTS)):
        (path := folder / f"{name}.json").write_text(json.dumps(profile(np.random.default_rng(number))))
        settings = [f"tracker.latency_ms={path}", *([FAULTS[name]] if name in FAULTS else [])]
        changes = Changes(settings=settings, seeds=f"{FIRST_SEED}-{FIRST_SEED + size - 1}")
        summary = run_suite(load_plan(folder / "pool.yaml", changes), folder / name, Options(jobs))
        print(f"{name}: {summary.reason}", flush=True)


def draw(pool, fault, seeds, rng):
    first = pool[REPEATS[0]]
    sides = [], []
    for number, seed in enumerate(rng.choice(first.seeds, seeds)):
        for index in (index for index, run in enumerate(first.runs) if run.seed == seed):
            one, other = rng.choice(REPEATS, 2, replace=False)
            for side, name in zip(sides, (one, fault or other), strict=True):
                side.append(pool[name].runs[index].model_copy(update={"seed": number}))
    return [first.model_copy(update={"runs": runs}) for runs in sides]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pool", type=int, default=16, help="Seeds to fly. 0 takes the pool as it is stored.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[8, 16, 24], help="Seeds in a comparison.")
    parser.add_argument("--draws", type=int, default=400)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    if arguments.pool:
        fly_pool(arguments.folder, arguments.pool, arguments.jobs)
    pool, rng = {name: load_record(arguments.folder / name) for name in (*REPEATS, *FAULTS)}, np.random.default_rng(0)
    untimed = {name: margin for name, margin in MARGINS.items() if not name.startswith("timing.")}
    trials = [("itself", None, MARGINS), *((fault, fault, MARGINS) for fault in FAULTS)]
    trials.append(("the delay, not told by its timing", "100 ms more delay", untimed))
    for seeds in arguments.seeds:
        print(f"\n{seeds} seeds a comparison")
        for title, fault, margins in trials:
            counts = Counter(compare(*draw(pool, fault, seeds, rng), margins).verdict for _ in range(arguments.draws))
            shares = (f"{verdict} {counts[verdict] / arguments.draws:6.1%}" for verdict in ("failed", *WORST_FIRST))
            print(f"{title:34}", *shares, sep="  ")
    print("\nThe whole pool: each score's change, and its interval")
    for name in (REPEATS[1], *FAULTS):
        for change in compare(pool[REPEATS[0]], pool[name], MARGINS).changes:
            found = f"{change.difference:+.4f} ({change.low:+.4f} to {change.high:+.4f})"
            print(f"{name:20}{change.measure:30}{change.case or '':14}{found:34}{change.verdict}")


if __name__ == "__main__":
    main()
