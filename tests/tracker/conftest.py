import cv2
import numpy as np
import pytest

from testbed.tracker.types import Box


class Stage:
    """A toy car on mottled ground. The network has never seen either."""

    SIZE = (44, 26)

    def __init__(self):
        blotches = np.random.default_rng(0).normal(0, 14, (60, 100, 1)) + np.array((95, 115, 85))
        self._ground = cv2.resize(blotches.clip(0, 255).astype(np.uint8), (1000, 600), interpolation=cv2.INTER_CUBIC)

    def box(self, x, y, scale=1.0):
        return Box.around(x, y, self.SIZE[0] * scale, self.SIZE[1] * scale)

    def draw(self, *boxes, wall=None, pan_px=0, blue=()):
        """`wall` is the first and last column of a grey band in front of the cars. Those in `blue` are repainted."""
        image = self._ground[:360, pan_px : pan_px + 640].copy()
        for box in (*boxes, *blue):
            for share, colour in (
                ((0, 0, 1, 1), (200, 30, 30)),
                ((0.2, 0.15, 0.55, 0.7), (25, 30, 45)),
                ((0.32, 0.15, 0.28, 0.7), (225, 60, 55)),
            ):
                corner = np.multiply(share[:2], box[2:]) + box[:2]
                far = corner + np.multiply(share[2:], box[2:])
                paint = colour[::-1] if box in blue else colour
                cv2.rectangle(image, corner.round().astype(int), far.round().astype(int) - 1, paint, -1)
        if wall:
            image[:, wall[0] : wall[1]] = 150
        return image


@pytest.fixture(scope="session")
def stage():
    return Stage()
