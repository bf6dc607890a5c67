"""A replay's boxes against the user's labels of the flight's video."""

from pathlib import Path
from typing import Any

import numpy as np

from testbed.core.errors import BadInputError
from testbed.replay.record import Record
from testbed.replay.tables import Tables, pauses
from testbed.reports.boxes import judge
from testbed.tracker.footage import open_footage
from testbed.tracker.labels import Boxes, has_box, read_boxes

STRETCHES = 10  # `testbed compare` pairs these, as it does a benchmark's sequences
SCORES = ("tracking.auc", "tracking.dp20", "tracking.ndp", "tracking.on_target")


def read_labels(path: Path, record: Record) -> Boxes:
    if not record.video:
        raise BadInputError(f"{record.folder} has no video for the labels to be of.")
    count, lens = open_footage(record.video).count(), record.header.mission.camera
    labels = read_boxes(path, lambda: count)
    if len(labels) != count:
        raise BadInputError(
            f"{path} has {len(labels)} labels, and {record.video} has {count} frames. Give a row for each frame as it "
            "is stored, with nan where there is no target. A tool that resamples the video changes their number."
        )
    centres = (labels[:, :2] + labels[:, 2:] / 2)[has_box(labels)]
    if len(centres) < 2:
        raise BadInputError(f"{path} has fewer than two frames with a target.")
    if (centres > (lens.width, lens.height)).any(axis=1).mean() > 0.5:
        raise BadInputError(f"Most boxes in {path} lie outside the {lens.width}x{lens.height} pictures.")
    return labels[: len(record.filmed)]


def in_video(tables: Tables, count: int) -> Boxes:
    """The box of each of the video's first frames, as far as they were answered."""
    frames = tables.frames[tables.frames["frame"] >= 0]
    unanswered_last = len(frames) and np.isnan(frames["answered_s"].iloc[-1])
    return tables.boxes[frames.index][: min(count, len(frames) - unanswered_last)]


def coverage(labels: Boxes, tables: Tables, end_s: float) -> str:
    """What the scores are of. They count frames, so a time without any weighs nothing."""
    scored = has_box(labels[: len(in_video(tables, len(labels)))])
    filmed_s = tables.frames["t_s"][tables.frames["frame"] >= 0].to_numpy()
    t_s = filmed_s[: len(scored)][scored]
    if not len(t_s):
        raise BadInputError("None of the frames that could be replayed has a target in the labels.")
    text = f"The labels score {len(t_s)} frames, from {t_s[0]:.1f} to {t_s[-1]:.1f} s of the flight's {end_s:.1f}."
    unfilmed_s = sum(stop_s - start_s for start_s, stop_s in pauses(filmed_s, t_s[0], t_s[-1]))
    return text + f" The video has no picture of {unfilmed_s:.1f} s of that." * bool(unfilmed_s)


def label_scores(labels: Boxes, tables: Tables) -> dict[str, Any]:
    """Over the frames that have a target. One without a box is a miss."""
    boxes = in_video(tables, len(labels))
    errors, counted = judge(labels[: len(boxes)], boxes, "visible")
    stretch = np.arange(len(boxes)) * STRETCHES // len(labels)
    parts = {f"stretch {each + 1:02d}": counted & (stretch == each) for each in range(STRETCHES)}
    return {
        "tracking": errors.curves(counted).scores(),
        "sequences": {name: {"frames": p.sum(), **errors.curves(p).scores()} for name, p in parts.items() if p.any()},
    }
