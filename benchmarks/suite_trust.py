"""How often `testbed compare` errs: on a system against itself under latency jitter, and on twelve regressions.

    python benchmarks/suite_trust.py FOLDER [--first-seed 1] [--draws 400] [--stored]

It flies one pool of cheap runs of `preflight`'s scenarios, and resumes if it is started again. Each regression and each
repeat of the unchanged system has its own latency profile, drawn from one distribution as a board's would be.
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
from suite_regressions import REGRESSIONS

from testbed.batch.suite.plan import Changes, load_plan
from testbed.batch.suite.running import Options, run_suite
from testbed.reports.changes import PASSING
from testbed.reports.comparison import compare
from testbed.reports.suite_record import MARGINS, load_record

THREE = ["night_chase", "occlusion", "fast_motion"]
SIX = [*THREE, "lookalikes", "storm", "cheap_camera"]
SETTINGS = {"duration_s": 12, "camera": {"width": 320, "height": 240, "fps": 15}, "autopilot.link": "direct"}
SEEDS = 8
REPEATS = [f"same-{number}" for number in (1, 2)]
FAULTS = {f"regression-{number}": title for number, title in enumerate(REGRESSIONS, 1)}


def profile(rng):
    """A median of 30 ms with a fifth of spread, and one call in fifty three times as slow."""
    calls_ms = 30 * rng.lognormal(0, 0.2, 2000) * np.where(rng.random(2000) < 0.02, 3, 1)
    return {"format": 1, "tracker": "ossl", "init_ms": 30.0, "track_ms": calls_ms.round(2).tolist()}


def fly_pool(folder, first_seed, jobs):
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in [*enumerate(REPEATS), *enumerate(FAULTS, 4)]:
        suite = {"scenarios": SIX if name in REPEATS else THREE, "settings": SETTINGS}
        (folder / "pool.yaml").write_text(json.dumps(suite))
        (path := folder / f"{name}.json").write_text(json.dumps(profile(np.random.default_rng([first_seed, number]))))
        changes = REGRESSIONS[FAULTS[name]] if name in FAULTS else Changes()
        settings = [f"tracker.latency_ms={path}", "controller.compute_ms=0", *changes.settings]
        changes = replace(changes, settings=settings, seeds=f"{first_seed}-{first_seed + SEEDS - 1}")
        summary = run_suite(load_plan(folder / "pool.yaml", changes), folder / name, Options(jobs, resume=True))
        print(f"{name}: {summary.reason}", flush=True)


def only(record, cases):
    kept = {"cases": [c for c in record.cases if c.name in cases], "runs": [r for r in record.runs if r.case in cases]}
    return record.model_copy(update=kept)


def mixed(repeats, rng):
    """Two sides, with each pair of runs taken from two of the repeats at random."""
    pairs = [[runs[n] for n in rng.permutation(len(runs))[:2]] for runs in zip(*(r.runs for r in repeats), strict=True)]
    return [repeats[0].model_copy(update={"runs": list(runs)}) for runs in zip(*pairs, strict=True)]


def tally(comparisons):
    counts = Counter(each.verdict for each in comparisons)
    passing = sum(counts[verdict] for verdict in PASSING)
    return f"exit 0 in {passing} of {counts.total()} ({passing / counts.total():.1%}): {dict(counts)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--draws", type=int, default=400)
    parser.add_argument("--stored", action="store_true", help="Fly nothing, and take the pool as it is.")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    if not arguments.stored:
        fly_pool(arguments.folder, arguments.first_seed, arguments.jobs)
    rng = np.random.default_rng(0)
    for cases in (SIX, THREE):
        repeats = [only(load_record(arguments.folder / name), cases) for name in REPEATS]
        print(f"\nThe same system in {len(cases)} scenarios")
        print("  as flown: ", tally(compare(*sides, MARGINS) for sides in permutations(repeats, 2)))
        print("  resampled:", tally(compare(*mixed(repeats, rng), MARGINS) for _ in range(arguments.draws)))
    print("\nEach regression against each repeat, and the scores that regressed against the first")
    for name, title in FAULTS.items():
        found = [compare(repeat, load_record(arguments.folder / name), MARGINS) for repeat in repeats]
        scores = dict.fromkeys(change.measure for change in found[0].changes if change.verdict == "regressed")
        print(f"  {title}: {tally(found)}\n    {', '.join(scores)}")


if __name__ == "__main__":
    main()
