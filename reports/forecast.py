"""The baseline for latency compensation: PVT's constant-velocity Kalman filter on boxes, in pixels."""

import numpy as np

from testbed.reports.boxes import Floats, latest
from testbed.reports.latency import newest_available
from testbed.tracker.labels import Boxes, has_box
from testbed.tracker.types import Box

MEASUREMENT_VARIANCE = 10.0
FIRST_VARIANCE = 100.0
RESTART_IOU = 0.3


def forecast(boxes: Boxes, available_s: Floats, fps: float, given: bool = True) -> Boxes:
    """Each frame's box, extrapolated from the results that were available at its instant.

    It coasts through results without a box, which can only help it.
    """
    due_s = np.where(np.isnan(available_s), np.inf, available_s)
    usable = has_box(boxes) & np.isfinite(due_s) & (due_s <= np.minimum.accumulate(due_s[::-1])[::-1])
    usable[0] = has_box(boxes)[0]
    position, velocity = _filter(boxes, np.flatnonzero(usable).tolist())
    source = latest(usable)[newest := newest_available(available_s, fps, given=given)]
    ahead = position[source] + velocity[source] * (np.arange(len(boxes)) - source)[:, None]
    ahead[:, 2:] = np.maximum(ahead[:, 2:], 1)
    ahead[newest < 0] = np.nan
    return ahead


def _filter(boxes: Boxes, frames: list[int]) -> tuple[Boxes, Boxes]:
    """Position and velocity after each result. The four coordinates are independent and share one 2x2 covariance."""
    position, velocity = np.full_like(boxes, np.nan), np.zeros_like(boxes)
    pp = pv = vv = 0.0
    for before, frame in zip([None, *frames], frames, strict=False):
        if before is not None:
            dt = frame - before
            expected = position[before] + dt * velocity[before]
        if before is None or Box(*expected.tolist()).iou(Box(*boxes[frame].tolist())) < RESTART_IOU:
            position[frame] = boxes[frame]
            pp, pv, vv = FIRST_VARIANCE, 0.0, FIRST_VARIANCE
            continue
        pp, pv, vv = pp + 2 * dt * pv + dt * dt * vv + dt * dt, pv + dt * vv, vv + dt * dt
        position_gain, velocity_gain = pp / (pp + MEASUREMENT_VARIANCE), pv / (pp + MEASUREMENT_VARIANCE)
        surprise = boxes[frame] - expected
        position[frame] = expected + position_gain * surprise
        velocity[frame] = velocity[before] + velocity_gain * surprise
        pp, pv, vv = pp * (1 - position_gain), pv * (1 - position_gain), vv - velocity_gain * pv
    return position, velocity
