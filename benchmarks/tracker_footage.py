"""OSSL, its ablations and other trackers on labelled clips: accuracy, calibration and CPU time, side by side.

    python benchmarks/tracker_footage.py CLIP... --trackers ossl nanotrack ossl,semantic_weight=0
    python benchmarks/tracker_footage.py CLIP... --ablations

A clip is a folder with video.mp4 and groundtruth_rect.txt, or a sequence of `testbed export`. Each is played four ways:
as it is, backwards, every second frame from a third of the way in, and every third frame backwards from two thirds.
Frames without a target are left out of AUC. The trackers take turns play by play, so they share the machine's load.
"""

import argparse
import json
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from testbed.reports.boxes import Curves, compare, sequence_curves
from testbed.tracker.footage import open_footage
from testbed.tracker.labels import has_box, read_boxes, read_numbers
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Box

ABLATIONS = [
    "ossl",
    "ossl,semantic_weight=0",
    "ossl,update=paper",
    "ossl,occlusion=off",
    "ossl,recent_template=false",
    "ossl,motion=true",
    "ossl,similarity=correlation",
    "ossl,scale=pyramid",
    "ossl,variant=siamfc",
    "ossl,variant=subspace",
    "ossl,variant=paper",
]
HIDDEN_BELOW = 0.25  # visible share
ON_TARGET_IOU = 0.3  # what OSSL's confidence is the probability of


@dataclass
class Tally:
    curves: list = field(default_factory=list)
    times_ms: list = field(default_factory=list)
    confidences: list = field(default_factory=list)
    hits: list = field(default_factory=list)


def parse(text):
    name, *pairs = text.split(",")
    options = dict(pair.split("=") for pair in pairs)
    return name, {
        key: json.loads(value) if value[0].isdigit() or value in ("true", "false") else value
        for key, value in options.items()
    }


def load(clip):
    if (clip / "video.mp4").exists():
        return list(open_footage(clip / "video.mp4")), read_boxes(clip / "groundtruth_rect.txt")
    truth = read_boxes(clip / "groundtruth.txt")
    truth[read_numbers(clip / "visible.txt")[:, 0] < HIDDEN_BELOW] = np.nan
    return list(open_footage(clip)), truth


def plays(truth):
    count, index = len(truth), np.arange(len(truth))
    for order in (index, index[::-1], index[count // 3 :: 2], index[2 * count // 3 :: -3]):
        yield order[has_box(truth[order]).argmax() :]


def play(tracker, frames, truth, tally):
    tracker.init(frames[0], Box(*truth[0]))
    boxes = [truth[0]]
    for frame in frames[1:]:
        began = time.process_time()
        track = tracker.track(frame)
        tally.times_ms.append(1e3 * (time.process_time() - began))
        boxes.append(track.box or (np.nan,) * 4)
        tally.confidences.append(track.confidence)
    tally.curves.append(sequence_curves(truth, np.array(boxes), "visible"))
    tally.hits.extend(compare(truth, np.array(boxes)).iou[1:] > ON_TARGET_IOU)


def calibration_error(confidences, hits):
    """The expected gap between confidence and hit rate, over ten bins."""
    if np.isnan(confidences).any():
        return np.nan
    bins = np.minimum(np.multiply(confidences, 10).astype(int), 9)
    return np.abs(np.bincount(bins, np.subtract(confidences, hits))).sum() / len(hits)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", nargs="+", type=Path)
    parser.add_argument("--trackers", nargs="+", default=["ossl", "nanotrack"])
    parser.add_argument("--ablations", action="store_true")
    parser.add_argument("--plays", type=int, default=4, choices=range(1, 5), help="only the first ways of playing")
    arguments = parser.parse_args()
    trackers = {text: make_tracker(*parse(text)) for text in (ABLATIONS if arguments.ablations else arguments.trackers)}
    tallies = {text: Tally() for text in trackers}
    for clip in arguments.clips:
        frames, truth = load(clip)
        for order in list(plays(truth))[: arguments.plays]:
            for text, tracker in trackers.items():
                play(tracker, [frames[index] for index in order], truth[order], tallies[text])
        aucs = (Curves.mean(tally.curves[-arguments.plays :]).scores()["auc"] for tally in tallies.values())
        print(f"{clip.name:16}", *(f"{auc:.3f}" for auc in aucs), flush=True)

    print(f"\n{'':30}AUC as is  AUC    DP20   on target  calibration error  CPU ms: median  mean  99th")
    for text, tally in tallies.items():
        as_is, every = Curves.mean(tally.curves[:: arguments.plays]).scores(), Curves.mean(tally.curves).scores()
        print(
            f"{text:30}{as_is['auc']:<11.3f}{every['auc']:<7.3f}{every['dp20']:<7.3f}{every['on_target']:<11.3f}"
            f"{calibration_error(tally.confidences, tally.hits):<27.3f}"
            f"{np.median(tally.times_ms):<8.2f}{np.mean(tally.times_ms):<6.2f}{np.percentile(tally.times_ms, 99):.2f}"
        )


if __name__ == "__main__":
    main()
