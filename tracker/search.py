"""Where to take a second look for a target that is not where it was expected."""

import math

import numpy as np

from testbed.tracker.crops import Window
from testbed.tracker.response import size_of
from testbed.tracker.types import Box, Image

EVEN_STEPS = np.array([0.7548777, 0.5698403])  # the R2 sequence, whose multiples fill a square evenly
WIDER = 1.7  # the network still finds a target at this much less than its usual size
NEAR_SIZES = 1.1  # a candidate this near to the hint waits only LEAST_WAIT
LEAST_WAIT, WAIT_PER_SIZE, LONGEST_WAIT, FORGET_AFTER = 2, 70, 50, 8  # images; chosen at 30 a second


def sweep(usual: Window, sigma_px: float, last_seen: Box | None, unseen: int, image: Image) -> Window:
    """A wider window, in turn on the expected place and over an area around it that grows with the uncertainty.

    A camera that is following the target keeps it in one part of the picture, so `last_seen` gets a turn too.
    """
    centre, side = np.array([usual.left, usual.top]) + usual.side / 2, usual.side * WIDER
    extent = np.array(image.shape[1::-1])
    margin = np.minimum(0.3 * side, extent / 2)  # little of a window is spent beyond the picture
    if last_seen is not None and unseen % 8 == 2:
        centre = np.array(last_seen.center)
    elif unseen % 4:
        reach = 0.4 * side + 2 * sigma_px
        low, high = np.clip([centre - reach, centre + reach], margin, extent - margin)
        centre = low + (high - low) * (unseen * EVEN_STEPS % 1)
    x, y = np.clip(centre, margin, extent - margin).tolist()
    return Window.around(x, y, side)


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
