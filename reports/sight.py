"""What the camera and the tracker saw in a closed-loop run, frame by frame over the planned duration."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from testbed.reports.boxes import ON_TARGET_IOU, Curves, Errors, Floats, Mask, compare, latest
from testbed.reports.record import Run
from testbed.tracker.labels import Boxes, has_box

# A result speaks for the frames skipped after it, but a tracker that hangs must not live on its last answer.
RESULT_STANDS_S = 1.0
OCCLUDED_BELOW = 0.5
# A target that shows for less than this before the planned end cannot tell whether the tracker recovers.
UNDECIDED_S = 1.0
ON_ANOTHER_IOU = 0.3
SETTLED_S = 0.5


def padded(values: pd.Series | pd.DataFrame | NDArray[Any], rows: int, fill: float | bool) -> NDArray[Any]:
    """A column with `fill` in the rows that an early end left out."""
    stored = np.asarray(values)
    whole = np.full((rows, *stored.shape[1:]), fill)
    whole[: len(stored)] = stored
    return whole


def spans(marked: Mask) -> list[tuple[int, int]]:
    """Each unbroken stretch of marks, as its first row and the row after its last."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


@dataclass(frozen=True)
class Sight:
    """Every array has a row for each planned frame."""

    truth: Boxes
    boxes: Boxes  # the tracker's, on the frames that it took
    predicted: Boxes
    available_s: Floats
    visible_share: Floats
    hidden: Mask  # in the picture with no pixel visible: the only frames that scores leave out
    errors: Errors  # of the result that stands for the frame, against the frame that it was computed from
    counted: Mask  # for `errors`
    answered: Mask  # the result that stands has a box
    judged_hidden: Mask  # the result that stands was computed from a hidden frame

    @property
    def on_target(self) -> Mask:
        return self.counted & (self.errors.iou > ON_TARGET_IOU)

    def curves_of(self, boxes: Boxes) -> Curves:
        """Scores a box for every frame against the truth of that same frame."""
        return compare(self.truth, boxes).curves(~self.hidden)


def sight_of(run: Run) -> Sight:
    rows, table = run.planned_frames, run.frames

    def box_columns(prefix: str) -> Boxes:
        return padded(table[[f"{prefix}_{side}" for side in ("left", "top", "width", "height")]], rows, np.nan)

    took = padded(table["tracked"], rows, False)
    truth, boxes = box_columns("truth"), np.where(took[:, None], box_columns("box"), np.nan)
    visible_share = padded(table["visible_share"], rows, np.nan)
    in_picture = has_box(truth)
    hidden = in_picture & (visible_share <= 0)
    # Weighing each result by the time that it stands keeps a tracker that slows down when lost from gaining by it.
    frames, source = np.arange(rows), latest(took)
    stands = took[source] & (frames - source <= RESULT_STANDS_S * run.info.fps) & (frames < len(table))
    judged_hidden = stands & in_picture & hidden[source]
    return Sight(
        truth=truth,
        boxes=boxes,
        predicted=box_columns("predicted"),
        available_s=np.where(took, padded(table["available_s"], rows, np.nan), np.nan),
        visible_share=visible_share,
        hidden=hidden,
        errors=compare(truth[source], np.where((stands & in_picture)[:, None], boxes[source], np.nan)),
        counted=~hidden & ~judged_hidden & run.has_boxes,
        answered=stands & has_box(boxes[source]),
        judged_hidden=judged_hidden,
    )


def visible(run: Run, sight: Sight, in_view: Mask) -> Mask:
    """The frames with at least half of the target showing. `in_view` has a row for each tick.

    The visible share is of what is within the picture, so the target's centre must be within it too.
    """
    ticks = (np.arange(run.planned_frames) * run.info.control_hz / run.info.fps + 1e-6).astype(int)
    return np.asarray((sight.visible_share >= OCCLUDED_BELOW) & in_view[np.minimum(ticks, len(in_view) - 1)])


def reacquisitions(run: Run, sight: Sight) -> list[dict[str, float]]:
    """Each full occlusion, and the time from its last hidden frame's end to a box on the target; infinite for never.

    An occlusion lasts until half of the target shows again, so glimpses through a tree do not split it. One that
    begins before the target has ever been found is none.
    """
    fps, found_s = run.info.fps, acquired_s(run, sight)
    hits = np.flatnonzero(sight.on_target)
    occlusions = []
    for start, stop in spans(~(sight.visible_share >= OCCLUDED_BELOW)):
        hidden = start + np.flatnonzero(sight.hidden[start:stop])
        if not len(hidden) or hidden[0] < found_s * fps:
            continue
        first, after = int(hidden[0]), int(hidden[-1]) + 1
        hit = np.searchsorted(hits, after)
        reacquire_s = (hits[hit] - after) / fps if hit < len(hits) else np.inf
        occlusions.append({"start_s": first / fps, "end_s": after / fps, "reacquire_s": float(reacquire_s)})
    return occlusions


def decided(run: Run, sight: Sight, occlusion: dict[str, float]) -> bool:
    shown_s = (~sight.hidden[round(occlusion["end_s"] * run.info.fps) :]).sum() / run.info.fps
    return bool(occlusion["reacquire_s"] < np.inf or run.status != "completed" or shown_s > UNDECIDED_S)


def recovery(occlusions: list[dict[str, float]]) -> dict[str, float]:
    times_s = np.array([each["reacquire_s"] for each in occlusions])
    return {
        "count": len(times_s),
        "reacquired_1s": float(np.mean(times_s <= 1)) if occlusions else np.nan,
        "reacquire_s_median": float(np.median(times_s)) if occlusions else np.nan,
        "reacquire_s_worst": float(times_s.max()) if occlusions else np.nan,
    }


def final_loss_s(run: Run, sight: Sight) -> float:
    """The time since the last box on the target, less that for which something hid over half of it."""
    covered = has_box(sight.truth) & (sight.visible_share < OCCLUDED_BELOW)
    since = int(np.flatnonzero(sight.on_target).max(initial=-1)) + 1
    return float((~covered[since:]).sum() / run.info.fps)


def _settled(run: Run, sight: Sight) -> list[tuple[int, bool]]:
    """In order, each frame from which the box stayed on one actor for a while, and whether that was not the target.

    Frames without a box are passed over, since a tracker that is on the wrong one often flickers.
    """
    rows = run.planned_frames
    other_iou = padded(run.frames["other_iou"], rows, np.nan)[latest(padded(run.frames["tracked"], rows, False))]
    astray = sight.answered & (other_iou > ON_ANOTHER_IOU) & ~(sight.errors.iou >= other_iou)
    long_enough, answered = max(SETTLED_S * run.info.fps, 1), np.flatnonzero(sight.answered)
    return sorted(
        (int(answered[start]), on_another)
        for on_another, marked in ((True, astray), (False, sight.on_target & ~astray))
        for start, stop in spans(marked[answered])
        if stop - start >= long_enough
    )


def switches(run: Run, sight: Sight) -> int:
    """How often the box settled on another actor. It has to come back to the target before it can do so again."""
    return len(spans(np.array([on_another for _, on_another in _settled(run, sight)], bool)))


def acquired_s(run: Run, sight: Sight) -> float:
    """When in the chase the first box that then stayed on the target was available; infinite for never."""
    if run.info.start == "box":
        return 0.0
    frames = [frame for frame, on_another in _settled(run, sight) if not on_another]
    return float(sight.available_s[latest(~np.isnan(sight.available_s))[frames[0]]]) if frames else np.inf
