"""OSSL, its ablations and other trackers on labelled clips: accuracy, honesty and CPU time, side by side.

    python benchmarks/tracker_footage.py CLIP... --trackers ossl nanotrack ossl,semantic_weight=0
    python benchmarks/tracker_footage.py CLIP... --set untouched --hard 6 --dark-frame dark.jpg
    python benchmarks/tracker_footage.py CLIP... --ablations

A clip is a folder with video.mp4 and groundtruth_rect.txt, or a sequence of `testbed export`. Each is played forwards
and backwards, and with --hard in the ways of footage_plays.py. AUC leaves out frames without a target. The trackers
take turns play by play, so they share the machine's load. Each is compared with the first on the same plays.
"""

import argparse
import json
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from footage_plays import UNTOUCHED, both_ways, hard_plays, open_clip, read_noise

from testbed.reports.boxes import ON_TARGET_IOU, compare, sequence_curves
from testbed.reports.intervals import LEVEL, student
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Box

ABLATIONS = [
    "ossl",
    "ossl,semantic_weight=0",
    "ossl,update=paper",
    "ossl,occlusion=off",
    "ossl,recent_template=false",
    "ossl,motion=false",
    "ossl,similarity=correlation",
    "ossl,scale=pyramid",
    "ossl,variant=siamfc",
    "ossl,variant=subspace",
    "ossl,variant=paper",
]
HIT_IOU = 0.3  # what OSSL's confidence is the probability of
WHOLE = ("forwards", "backwards")


@dataclass(frozen=True)
class Result:
    """One tracker on one play. The arrays leave out the first frame."""

    clip: str
    kind: str
    auc: float
    iou: np.ndarray
    visible: np.ndarray
    confidences: np.ndarray
    times_ms: np.ndarray


def parse(text):
    name, *pairs = text.split(",")
    options = dict(pair.split("=") for pair in pairs)
    return name, {
        key: json.loads(value) if value[0].isdigit() or value in ("true", "false") else value
        for key, value in options.items()
    }


def play(tracker, played):
    tracker.init(played.frame(0), Box(*(played.truth[0] if played.first_box is None else played.first_box)))
    tracks, times_ms = [], []
    for index in range(1, len(played.truth)):
        frame, began = played.frame(index), time.process_time()
        tracks.append(tracker.track(frame, None, 1 / played.fps))
        times_ms.append(1e3 * (time.process_time() - began))
    boxes = np.array([played.truth[0], *(track.box or (np.nan,) * 4 for track in tracks)])
    return Result(
        played.clip,
        played.kind,
        auc=sequence_curves(played.truth, boxes, "visible").scores()["auc"],
        iou=compare(played.truth, boxes).iou[1:],
        visible=np.array([track.visible for track in tracks]),
        confidences=np.array([track.confidence for track in tracks]),
        times_ms=np.array(times_ms),
    )


def calibration_error(confidences, hits):
    """The expected gap between confidence and hit rate, over ten bins."""
    if np.isnan(confidences).any():
        return np.nan
    bins = np.minimum(np.multiply(confidences, 10).astype(int), 9)
    return np.abs(np.bincount(bins, np.subtract(confidences, hits))).sum() / len(hits)


def lead(first, other):
    """The mean gain in AUC, and its interval over the plays and over the clips, of which there are far fewer."""
    by_clip = defaultdict(list)
    for ours, theirs in zip(first, other, strict=True):
        by_clip[ours.clip].append(ours.auc - theirs.auc)
    plays = student([gain for gains in by_clip.values() for gain in gains], LEVEL)
    clips = student([np.mean(gains) for gains in by_clip.values()], LEVEL)
    spans = ("none" if each.low is None else f"{each.low:+.3f} to {each.high:+.3f}" for each in (plays, clips))
    return "{:+.3f} (plays {}; clips {})".format(plays.mean, *spans)


def mean_aucs(results, name, value):
    return [f"{np.mean([one.auc for one in each if getattr(one, name) == value]):.3f}" for each in results.values()]


def report(title, results):
    first = next(iter(results.values()))
    print(f"\n{f'{title}: {len(first)} plays':30}AUC (95%)            visible off    ECE    CPU ms 99th   first's lead")
    for text, each in results.items():
        iou, visible, confidences, times_ms = (
            np.concatenate([getattr(result, name) for result in each])
            for name in ("iou", "visible", "confidences", "times_ms")
        )
        auc = student([result.auc for result in each], LEVEL)
        figures = visible.mean(), np.mean(iou[visible] <= ON_TARGET_IOU), calibration_error(confidences, iou > HIT_IOU)
        print(
            f"{text:30}{auc.mean:.3f} ({auc.low:.3f}-{auc.high:.3f}) ",
            *(f"{figure:6.3f}" for figure in figures),
            end=" ",
        )
        print(
            f"{times_ms.mean():6.2f} {np.percentile(times_ms, 99):6.2f}  ", "" if each is first else lead(first, each)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", nargs="+", type=Path)
    parser.add_argument("--trackers", nargs="+", default=["ossl", "nanotrack"])
    parser.add_argument("--ablations", action="store_true")
    parser.add_argument("--set", choices=("tuning", "untouched"), help="only the clips on one side of the split")
    parser.add_argument("--hard", type=int, default=0, metavar="SEEDS", help="hard plays of each kind for each clip")
    parser.add_argument("--dark-frame", type=Path, help="a real picture taken in the dark, whose noise --hard uses")
    arguments = parser.parse_args()
    folders = [
        each for each in arguments.clips if arguments.set != ("tuning" if each.name in UNTOUCHED else "untouched")
    ]
    if not folders or (arguments.hard and not arguments.dark_frame):
        parser.error("--hard needs --dark-frame" if folders else "no clip is in that set")
    clips, noise = list(map(open_clip, folders)), read_noise(arguments.dark_frame) if arguments.hard else None
    trackers = {text: make_tracker(*parse(text)) for text in (ABLATIONS if arguments.ablations else arguments.trackers)}
    results = {text: [] for text in trackers}
    for clip in clips:
        for played in (*both_ways(clip), *hard_plays(clip, clips, noise, range(arguments.hard))):
            for text, tracker in trackers.items():
                results[text].append(play(tracker, played))
        print(f"{clip.clip:16}", *mean_aucs(results, "clip", clip.clip), flush=True)
    for kind in dict.fromkeys(result.kind for result in results[text]):
        print(f"{kind:16}", *mean_aucs(results, "kind", kind))

    report("Both ways", {text: [one for one in each if one.kind in WHOLE] for text, each in results.items()})
    if arguments.hard:
        report("With the hard ones", results)


if __name__ == "__main__":
    main()
