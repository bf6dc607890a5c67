"""How hard the rendered footage is for NanoTrack, by day and on the same flight path in the dark.

TESTBED_MODELS=FOLDER python benchmarks/challenges.py [FIRST_SEED] [SEEDS]
"""

import sys
from contextlib import closing

import numpy as np

from testbed.export.flown import film
from testbed.loop.simulation import Simulation
from testbed.scenario.loading import load_scenario
from testbed.tracker.registry import make_tracker

DAYTIME = (
    "day_chase",
    "occlusion",
    "fast_motion",
    "low_resolution",
    "illumination",
    "viewpoint",
    "lookalikes",
    "person",
)
CLIP = {"duration_s": 20, "autopilot.link": "direct"}
DARK = {"world.light": "night", "world.unlit_share": 0.38}  # as in night_chase


def auc(name, seed, settings):
    """One pass, leaving out frames without a target."""
    tracker, overlaps = make_tracker("nanotrack"), []
    with closing(
        Simulation(load_scenario(name, seed=seed, tracker="truth", settings=CLIP | settings), oracle=True)
    ) as flight:
        for frame in film(flight):
            if not overlaps:
                tracker.init(frame.image, box := frame.truth.box)
            else:
                box = tracker.track(frame.image).box
            if frame.truth.visible_share:
                overlaps.append(box.iou(frame.truth.box) if box else 0)
    return np.mean(np.array(overlaps)[:, None] > np.linspace(0, 1, 21))


if __name__ == "__main__":
    first, count = (*map(int, sys.argv[1:]), *(1, 1)[len(sys.argv) - 1 :])
    rows = []
    for name in DAYTIME:
        rows.append([np.mean([auc(name, first + i, light) for i in range(count)]) for light in ({}, DARK)])
        print(f"{name:16} day {rows[-1][0]:.3f}  dark {rows[-1][1]:.3f}", flush=True)
    day, dark = np.mean(rows, axis=0)
    print(f"{'mean':16} day {day:.3f}  dark {dark:.3f}  loses {1 - dark / day:.0%}")
