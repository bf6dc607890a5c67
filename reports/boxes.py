"""One-pass scores of boxes against the truth, and the protocols that say which frames count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from testbed.tracker.labels import Boxes, has_box

Protocol = Literal["otb", "visible"]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

IOU_THRESHOLDS = np.linspace(0, 1, 21)
CENTRE_THRESHOLDS_PX = np.arange(51.0)
NORMALISED_THRESHOLDS = np.arange(51) / 100
DP_THRESHOLD_PX = 20
ON_TARGET_IOU = 0.1


@dataclass(frozen=True)
class Curves:
    """The share of frames that pass each threshold. All NaN when no frame counts."""

    success: Floats
    precision: Floats
    normalised_precision: Floats
    on_target: float

    @classmethod
    def mean(cls, curves: Sequence["Curves"]) -> "Curves":
        """The plain mean: a short sequence weighs as much as a long one."""
        on_target = [c.on_target for c in curves if not np.isnan(c.on_target)]
        return cls(
            np.mean([c.success for c in curves], axis=0),
            np.mean([c.precision for c in curves], axis=0),
            np.mean([c.normalised_precision for c in curves], axis=0),
            float(np.mean(on_target)) if on_target else np.nan,
        )

    def scores(self) -> dict[str, float]:
        return {
            "auc": float(self.success.mean()),
            "dp20": float(self.precision[DP_THRESHOLD_PX]),
            "ndp": float(self.normalised_precision.mean()),
            "on_target": self.on_target,
        }


@dataclass(frozen=True)
class Errors:
    """Each frame's error. A miss has no overlap and an infinite distance."""

    iou: Floats
    centre_px: Floats
    centre_normalised: Floats
    on_target: Floats  # 1 or 0, and NaN for a frame that cannot tell

    def curves(self, counted: Mask) -> Curves:
        frames, telling = int(counted.sum()) or np.nan, counted & ~np.isnan(self.on_target)

        def at_most(errors: Floats, thresholds: Floats) -> Floats:
            return np.searchsorted(np.sort(errors[counted]), thresholds, side="right") / frames

        return Curves(
            1 - at_most(self.iou, IOU_THRESHOLDS),
            at_most(self.centre_px, CENTRE_THRESHOLDS_PX),
            at_most(self.centre_normalised, NORMALISED_THRESHOLDS),
            float(self.on_target[telling].mean()) if telling.any() else np.nan,
        )


def compare(truth: Boxes, boxes: Boxes) -> Errors:
    """A frame that lacks either box is a miss."""
    both = has_box(truth) & has_box(boxes)
    (true_left, true_top, true_width, true_height), (left, top, width, height) = truth.T, boxes.T
    with np.errstate(all="ignore"):
        across = np.minimum(true_left + true_width, left + width) - np.maximum(true_left, left)
        down = np.minimum(true_top + true_height, top + height) - np.maximum(true_top, top)
        shared = np.maximum(across, 0) * np.maximum(down, 0)
        # Rounding can lift equal boxes above 1, past the last threshold.
        iou = np.minimum(shared / (true_width * true_height + width * height - shared), 1)
        dx = left + width / 2 - (true_left + true_width / 2)
        dy = top + height / 2 - (true_top + true_height / 2)
        return Errors(
            np.where(both, iou, 0.0),
            np.where(both, np.sqrt(dx * dx + dy * dy), np.inf),
            np.where(both, np.sqrt((dx / true_width) ** 2 + (dy / true_height) ** 2), np.inf),
            (both & (iou > ON_TARGET_IOU)).astype(float),
        )


def latest(present: Mask) -> NDArray[np.intp]:
    """For each position, the last one up to it that is marked; 0 before the first."""
    return np.maximum.accumulate(np.where(present, np.arange(len(present)), 0))


def judge(truth: Boxes, boxes: Boxes, protocol: Protocol, seen: Mask | None = None) -> tuple[Errors, Mask]:
    """Each frame's errors under a benchmark protocol, and the frames that count.

    `on_target` follows no protocol. It takes the frames after the first that have a target, and only the boxes that
    the tracker gave there and, if `seen` tells, claimed to see the target in.
    """
    boxes = np.vstack([truth[:1], boxes[1:]])  # the tracker is given the first label
    errors = compare(truth, boxes)
    errors.on_target[:] *= True if seen is None else seen
    errors.on_target[~has_box(truth)] = errors.on_target[0] = np.nan
    if protocol == "visible":
        return errors, has_box(truth)
    errors = replace(compare(truth, boxes[latest(has_box(boxes))]), on_target=errors.on_target)
    invalid = ~(truth > 0).all(axis=1)
    # Odd, but it is how the published tables were made.
    errors.iou[invalid] = errors.centre_px[invalid] = errors.centre_normalised[invalid] = 0
    return errors, np.ones(len(truth), bool)


def sequence_curves(truth: Boxes, boxes: Boxes, protocol: Protocol = "otb") -> Curves:
    """`.scores()` of the result gives auc, dp20, ndp and on_target; `Curves.mean` joins sequences."""
    errors, counted = judge(truth, boxes, protocol)
    return errors.curves(counted)
