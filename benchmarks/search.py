"""How often and how soon the right target is found from a picture, and how well a detector's boxes are followed.

    python benchmarks/search.py find|follow|detr [FIRST_SEED] [SEEDS] [CASE...]
    python benchmarks/search.py footage FOLDER

`find` flies `start: search` until a box has stayed on one thing for a while. `follow` flies whole chases on a detector
that is made of the truth, with jitter, misses, false boxes and swapped IDs. `detr` does so on facebook/detr-resnet-50,
which needs the package `transformers`. `footage` looks in the first 45 frames of each clip below FOLDER for the target
as it is cropped from the last one.
"""

import math
import sys
import tempfile
from collections import Counter
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from testbed.batch.evaluation.playing import play
from testbed.loop.run import run_scenario
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario
from testbed.sensors.capture import Camera, Frame
from testbed.sensors.truth import boxes_of
from testbed.tracker.footage import open_footage
from testbed.tracker.labels import has_box, read_boxes
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Box, Wanted
from testbed.world.vehicles import SHAPES

ALIKE = {"target.lookalikes": 4, "target.lookalikes_differ": True}
WAITS = {"search.turned_deg": [60, 180], "events": [{"at_s": 0, "target": "stop"}]}
NOISY = {"tracker.name": f"{__file__}:Noisy"}
FIND = {
    "car": ("day_chase", {}),
    "van": ("day_chase", {"target.kind": "van", "world.kind": "country", "world.light": "overcast"}),
    "person": ("person", {}),
    "cyclist": ("person", {"target.kind": "cyclist", "target.speed_mps": [4, 7], "world.light": "afternoon"}),
    "drone": ("drone_chase", {}),
    "night": ("night_chase", {}),
    "alike-cars": ("day_chase", ALIKE),
    "alike-people": ("person", ALIKE),
    "behind": ("person", WAITS),
    "detector-car": ("day_chase", NOISY),
    "detector-person": ("person", NOISY),
}
FOLLOW = {name: (name, NOISY) for name in ("day_chase", "person", "lookalikes", "occlusion", "fast_motion")}
FOLLOW["lookalikes-no-ids"] = ("lookalikes", NOISY | {"tracker.options.ids": False})
DETR = {
    "camera.fps": 10,
    "tracker.name": f"{__file__}:Detr",
    "tracker.latency_ms": 200,
    "start": "search",
    "duration_s": 10,
}
FIND_S, DECIDED_S, FOLLOW_S = 12, 0.8, 20
JITTER, MISSED, FALSE_BOXES, SWAPS = 0.04, 0.1, 1.0, 1 / 60  # of the size; a share; in a frame; of the frames


class Noisy:
    """Every actor that stands in the picture. The others are seen even while they are hidden."""

    columns = "left top width height score class id"

    def __init__(self, ids=True):
        self._rng, self._ids, self._renamed = np.random.default_rng(0), ids, {}

    def detect(self, image):
        rng, frame = self._rng, Camera.filmed[image[::16, ::16].tobytes()]
        target, *others = frame.shot.actors
        shown = [(frame.truth.box, target)] if frame.truth.box and frame.truth.visible_share > 0.4 else []
        shown += [(box, actor) for actor in others for box in boxes_of([actor], frame.shot.pose, frame.lens)]
        # An actor has no number, but its array of places is its own. A swap goes to the target and its nearest.
        shown.sort(key=lambda each: math.dist(each[1].position, target.position))
        numbers = [actor.position.ctypes.data - target.position.ctypes.data for _, actor in shown]
        ids = [self._renamed.setdefault(number, len(self._renamed)) for number in numbers]
        if len(shown) > 1 and rng.random() < SWAPS:
            self._renamed[numbers[0]], self._renamed[numbers[1]] = ids[1], ids[0]
        rows = []
        for (box, actor), number in zip(shown, ids, strict=True):
            if min(box[2:]) > 4 and rng.random() > MISSED:
                label = "car" if actor.model.body in SHAPES else actor.model.body
                jittered = box + rng.normal(0, JITTER, 4) * np.tile(box[2:], 2)
                rows.append([*jittered, rng.uniform(0.5, 0.95), label, number if self._ids else None])
        for _ in range(rng.poisson(FALSE_BOXES)):
            size, label = rng.uniform(15, 90, 2), str(rng.choice(["car", "person"]))
            rows.append([*rng.uniform(0, image.shape[1::-1] - size), *size, rng.uniform(0.3, 0.8), label, None])
        return [rows[place] for place in rng.permutation(len(rows))]


class Detr:
    def __init__(self):
        from transformers import pipeline

        small = {"shortest_edge": 360, "longest_edge": 480}
        self._pipeline = pipeline("object-detection", "facebook/detr-resnet-50")
        self._pipeline.image_processor.size = small

    def detect(self, image):
        import PIL.Image

        return self._pipeline(PIL.Image.fromarray(image), threshold=0.3)


def fly(name, settings, seed, watch=None):
    def noting(*fields):
        frame = Frame(*fields)
        Camera.filmed = dict(list(Camera.filmed.items())[-30:]) | {frame.image[::16, ::16].tobytes(): frame}
        return frame

    Camera.filmed = {}
    scenario = load_scenario(
        name, seed=seed, settings={"tracker.latency_ms": 30, "autopilot.link": "direct"} | settings
    )
    with tempfile.TemporaryDirectory() as folder, patch("testbed.sensors.capture.Frame", noting):
        run = load_run(run_scenario(scenario, Path(folder), video=False, watch=watch))
    if run.status == "failed":
        sys.exit(run.cause)
    return run, score(run)


def find(name, settings, seed):
    """How it came out, and when the target was found."""
    chosen_s = []

    def stop_when_decided(simulation):
        if chosen_s or simulation.situation.sighting.box:
            chosen_s.append(simulation.tick.t_s)
            if chosen_s[-1] - chosen_s[0] > DECIDED_S:
                raise KeyboardInterrupt

    run, scores = fly(name, settings | {"start": "search", "duration_s": FIND_S}, seed, stop_when_decided)
    if (found_s := float(scores["tracking"]["acquired_s"])) < math.inf:
        return "right", found_s
    return "none" if not chosen_s else "another actor" if run.frames["other_iou"].mean() > 0.3 else "scenery", found_s


def footage(folder):
    outcomes = Counter()
    for labels in sorted(Path(folder).rglob("groundtruth_rect.txt")):
        boxes, clip = read_boxes(labels), open_footage(labels.with_name("video.mp4"))
        last = int(np.flatnonzero(has_box(boxes))[-1])
        box, image = Box(*boxes[last].tolist()), next(islice(clip, last, None))
        picture = cv2.getRectSubPix(image, (round(1.14 * box.width), round(1.14 * box.height)), box.center)
        answers = play(make_tracker("ossl"), islice(clip.timed(), 45), Wanted("", picture))
        found = next((each for each in answers if each.track.visible), None)
        outcome = "none" if not found else "right" if found.track.box.iou(Box(*boxes[found.frame])) > 0.3 else "wrong"
        outcomes[outcome] += 1
        print(labels.parent.name, outcome, found and f"in frame {found.frame}, {found.call_ms:.0f} ms", flush=True)
    print(dict(outcomes))


def main(what, first_seed=1000, count=10, *names):
    seeds = range(int(first_seed), int(first_seed) + int(count))
    cases = {"find": FIND, "follow": FOLLOW, "detr": {name: (name, DETR) for name in ("day_chase", "person")}}[what]
    for title in names or cases:
        name, settings = cases[title]
        if what == "find":
            outcomes = [find(name, settings, seed) for seed in seeds]
            times_s = [found_s for outcome, found_s in outcomes if outcome == "right"] or [math.nan]
            counts = dict(Counter(outcome for outcome, _ in outcomes))
            print(f"{title}: {counts}, median {np.median(times_s):.2f} s, longest {max(times_s):.2f} s", flush=True)
            continue
        for seed in seeds:
            scores = fly(name, {"duration_s": FOLLOW_S} | settings, seed)[1]
            shown = {key: scores["tracking"][key] for key in ("acquired_s", "on_target", "switches")}
            shown |= {key: scores["follow"][key] for key in ("following", "range_rmse_m")}
            figures = ", ".join(f"{key} {float(value):.2f}" for key, value in shown.items())
            print(f"{title} {seed}: {'pass' if scores['passed'] else 'FAIL'}, {figures}", flush=True)


if __name__ == "__main__":
    footage(sys.argv[2]) if sys.argv[1] == "footage" else main(*sys.argv[1:])
