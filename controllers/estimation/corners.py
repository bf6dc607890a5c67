"""How the corners of the scene move from one picture to a later one."""

import cv2
import numpy as np

from testbed.controllers.types import Flow
from testbed.tracker.types import Box, Image

WIDEST_PX = 320
EVERY_S = 0.16  # long enough for parallax, and seldom enough to cost little
LONGEST_S = 0.6  # beyond this, corners are not found again
CORNERS = 40
WINDOW_PX, LEVELS = (13, 13), 3
STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.03)


class CornerFollower:
    def __init__(self) -> None:
        self._before: tuple[float, np.ndarray, np.ndarray] | None = None  # the stamp, the picture and its corners

    def follow(self, image: Image, stamp_s: float, box: Box | None) -> Flow | None:
        """None for most pictures. No corner is chosen on the target, which is in `box`."""
        if self._before and stamp_s - self._before[0] < EVERY_S:
            return None
        grey, scale = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 1
        while grey.shape[1] > 1.5 * WIDEST_PX:
            grey, scale = cv2.pyrDown(grey), scale * 2
        before, self._before = (
            self._before,
            (stamp_s, grey, _corners(grey, box and Box(*(each / scale for each in box)))),
        )
        if not before or stamp_s - before[0] > LONGEST_S or not len(before[2]) or before[1].shape != grey.shape:
            return None
        before_s, earlier, start = before
        gain = cv2.mean(earlier)[0] / max(cv2.mean(grey)[0], 1.0)  # the exposure may have changed
        end, found, _ = cv2.calcOpticalFlowPyrLK(
            earlier,
            cv2.convertScaleAbs(grey, alpha=gain),
            start,
            start.copy(),
            winSize=WINDOW_PX,
            maxLevel=LEVELS,
            criteria=STOP,
        )
        return Flow(before_s, (np.hstack((start, end))[found.ravel() == 1] * scale + 0.5).tolist())


def _corners(grey: np.ndarray, target: Box | None) -> np.ndarray:
    """Looked for at half the size, which costs a quarter and passes over the sensor's noise."""
    small = cv2.pyrDown(grey)
    scene = np.full(small.shape, 255, np.uint8)
    if target:
        left, top, width, height = (round(each / 2) for each in target)
        cv2.rectangle(scene, (left - 3, top - 3, width + 6, height + 6), (0,), cv2.FILLED)
    found = cv2.goodFeaturesToTrack(small, CORNERS, 0.01, 8, mask=scene)
    return np.empty((0, 2), np.float32) if found is None else 2 * found.reshape(-1, 2)
