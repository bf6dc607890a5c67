"""Where to take a second look for a target that is not where it was expected."""

import math

import numpy as np

from testbed.tracker.crops import Window
from testbed.tracker.response import size_of
from testbed.tracker.types import Box, Image

GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
GOLDEN_SHARE = math.sqrt(2) - 1  # unrelated to the angle, so that the two together fill a disc evenly
WIDER = 1.7  # the network still finds a target at this much less than its usual size
NEAR_SIZES = 1.1
LEAST_WAIT, WAIT_PER_SIZE, LONGEST_WAIT, FORGET_AFTER = 2, 70, 50, 8  # images; chosen at 30 a second


def sweep(usual: Window, sigma_px: float, last_seen: Box | None, unseen: int, image: Image) -> Window:
    """A wider window, in turn on the expected place and on points of a disc that grows with the uncertainty.

    A camera that is following the target keeps it in one part of the picture, so `last_seen` gets a turn too.
    """
    x, y, side = usual.left + usual.side / 2, usual.top + usual.side / 2, usual.side * WIDER
    rows, columns = image.shape[:2]
    if last_seen is not None and unseen % 4 == 2:
        x, y = last_seen.center
    elif unseen % 4:
        reach = min(0.4 * side + 2 * sigma_px, math.hypot(rows, columns) / 2)
        radius = reach * math.sqrt(0.2 + 0.8 * (unseen * GOLDEN_SHARE % 1))
        x, y = x + radius * math.cos(unseen * GOLDEN_ANGLE), y + radius * math.sin(unseen * GOLDEN_ANGLE)
    return Window.around(_inside(x, side, columns), _inside(y, side, rows), side)


def _inside(centre: float, side: float, length: int) -> float:
    """Little of a window is spent beyond the picture."""
    margin = min(0.3 * side, length / 2)
    return min(max(centre, margin), length - margin)


class Probation:
    """Makes a candidate wait before it is taken for a target that the caller's hint has been coasting on.

    One wrong box resets the caller's estimate, and a look-alike that drives ahead leaves a tunnel first. So a candidate
    waits the longer the farther it is from the hint. If a nearer one turns up meanwhile, that one is the target.
    """

    def __init__(self) -> None:
        self._offset: np.ndarray | None = None  # from the hint's centre, in target sizes
        self._waited = self._missed = 0

    def place(self, expected: Box) -> Box | None:
        """Where the waiting candidate should be now."""
        if self._offset is None:
            return None
        x, y = (expected.center + self._offset * size_of(expected)).tolist()
        return Box.around(x, y, expected.width, expected.height)

    def admits(self, candidate: Box | None, expected: Box) -> bool:
        """Call once for each image, with its confident candidate that is nearest to the hint."""
        self._waited, self._missed = self._waited + 1, self._missed + 1
        if self._missed > FORGET_AFTER:
            self._offset = None
        if candidate is None:
            return False
        offset = np.subtract(candidate.center, expected.center) / size_of(expected)
        distance = math.hypot(*offset)
        wait = min(LEAST_WAIT + WAIT_PER_SIZE * max(distance - NEAR_SIZES, 0), LONGEST_WAIT)
        if self._offset is None:
            self._waited = 0
        elif math.dist(offset, self._offset) > 1:
            if distance > math.hypot(*self._offset):
                return False
            self._waited = math.floor(wait) - LEAST_WAIT
        self._offset, self._missed = offset, 0
        return self._waited >= wait
