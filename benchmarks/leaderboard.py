"""The leaderboard's table, and how well its daytime ranking agrees with the same trackers' on real footage.

    testbed suite leaderboard --out FOLDER
    python benchmarks/leaderboard.py FOLDER CLIP...

Clips are as for tracker_footage.py, played once as they are. Their scores are kept in the folder.
"""

import json
import sys
from pathlib import Path

import numpy as np
from footage_plays import open_clip
from scipy import stats
from tracker_footage import play

from testbed.batch.suite.plan import load_plan
from testbed.reports.intervals import estimate
from testbed.reports.suite_record import load_record
from testbed.tracker.registry import make_tracker


def on_footage(settings, clips):
    tracker = make_tracker(settings.name, settings.options)
    results = [play(tracker, open_clip(clip)) for clip in clips]
    times_ms = np.concatenate([result.times_ms for result in results])
    return {"auc": float(np.mean([result.auc for result in results])), "cpu_ms": float(np.median(times_ms))}


def main(folder, *clips):
    record, plan, path = load_record(folder), load_plan("leaderboard"), folder / "footage.json"
    real, runs, rows = json.loads(path.read_text()) if path.exists() else {}, record.by_case(), {}
    for system in dict.fromkeys(case.system for case in record.cases):
        cases = [case for case in record.cases if case.system == system]
        if system not in real:
            real[system] = on_footage(plan.scenarios[cases[0].name].tracker, clips)
            path.write_text(json.dumps(real))
        dark = [run for case in cases if case.scenario == "night_chase" for run in runs[case.name]]
        day = [run for case in cases if case.scenario != "night_chase" for run in runs[case.name]]
        auc, every = estimate(day, "tracking.auc"), day + dark
        interval = "" if auc.low is None else f" ({auc.low:.2f} to {auc.high:.2f})"  # one seed gives none
        cells = [f"{auc.mean:.3f}{interval}", f"{estimate(dark, 'tracking.auc').mean:.3f}"]
        cells += [f"{estimate(every, 'follow.following').mean:.3f}", f"{sum(run.passed for run in every)}/{len(every)}"]
        rows[system] = auc.mean, [system, *cells, f"{real[system]['auc']:.3f}", f"{real[system]['cpu_ms']:.1f}"]
    print("| Tracker | AUC by day | At night | Following | Runs that pass | AUC on real footage | CPU ms a frame |")
    for _, cells in sorted(rows.values(), reverse=True):
        print(f"| {' | '.join(cells)} |")
    ours, theirs = [auc for auc, _ in rows.values()], [real[system]["auc"] for system in rows]
    print(f"Spearman {stats.spearmanr(ours, theirs)[0]:.2f}, Pearson {stats.pearsonr(ours, theirs)[0]:.2f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
