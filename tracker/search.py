"""Where to take a second look for a target that is not where it was expected."""

import math

from testbed.tracker.crops import Window
from testbed.tracker.types import Box, Image

GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
GOLDEN_SHARE = math.sqrt(2) - 1  # unrelated to the angle, so that the two together fill a disc evenly
WIDER = 1.7  # the network still finds a target at this much less than its usual size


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
