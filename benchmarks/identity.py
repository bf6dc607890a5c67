"""How often a chase ends on the wrong one: the last second of boxes that were on any actor were mostly on another.

Chases that end with the target lost are counted too, since a tracker without a box is never on another.

testbed suite benchmarks/identity.yaml --out FOLDER
python benchmarks/identity.py FOLDER
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from testbed.reports.record import load_run
from testbed.reports.sight import ON_ANOTHER_IOU, final_loss_s, sight_of, switches

LOST_S = 3.0


def outcome(folder):
    run = load_run(folder)
    sight, other_iou = sight_of(run), run.frames["other_iou"].to_numpy()
    flown = slice(len(other_iou))
    astray = sight.answered[flown] & (other_iou > ON_ANOTHER_IOU) & ~(sight.errors.iou[flown] >= other_iou)
    last = astray[astray | sight.on_target[flown]][-round(run.info.fps) :]
    lost = run.status != "completed" or final_loss_s(run, sight) > LOST_S
    return last.sum() > len(last) / 2, lost, switches(run, sight), sight.on_target[sight.counted].mean()


def main(folder):
    cases = defaultdict(dict)
    for record in sorted(folder.rglob("run.json")):
        cases[record.parent.parent.name][record.parent.name] = outcome(record.parent)
    for case, runs in cases.items():
        wrong, lost, switched, on_target = np.transpose(list(runs.values()))
        names = ", ".join(np.array(list(runs))[wrong > 0])
        print(f"{case}: {wrong.sum():.0f} of {len(runs)} end on another ({names or 'none'});", end=" ")
        print(f"{lost.sum():.0f} end lost; {switched.sum():.0f} switches; on target {on_target.mean():.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
