"""Where to expect the target when the caller gives no hint."""

import math

import cv2
import numpy as np

from testbed.tracker.response import size_of
from testbed.tracker.types import Box, Hint, Image

THUMBNAIL = (64, 40)  # width, height
LEAST_PEAK = 0.14  # a lower phase correlation is chance
RECENT_RATE, STEADY_RATE = 0.4, 0.15  # of the two averages of the velocity
RECENT_TRUST = 0.7
SIZE_RATE = 0.08
COAST_DECAY = 0.99  # of the velocity, for each image unseen
DRIFT = 0.15  # target sizes of uncertainty gained for each image unseen

_TAPER = cv2.createHanningWindow(THUMBNAIL, cv2.CV_32F)


def thumbnail(image: Image) -> np.ndarray:
    """Averages only four pixels for each of its own: reading a whole large frame would cost as much as the network."""
    fine = cv2.resize(image, (2 * THUMBNAIL[0], 2 * THUMBNAIL[1]), interpolation=cv2.INTER_NEAREST)
    grey = cv2.resize(cv2.cvtColor(fine, cv2.COLOR_RGB2GRAY), THUMBNAIL, interpolation=cv2.INTER_AREA)
    return (grey.astype(np.float32) - cv2.mean(grey)[0]) * _TAPER


class MotionModel:
    """The last place, less surely for each image unseen.

    With `moving`, plus the whole picture's shift, by phase correlation, and the target's velocity over the ground.
    """

    def __init__(self, image: Image, box: Box, moving: bool) -> None:
        self._moving = moving
        self._size = np.array(box[2:], float)
        self._previous: np.ndarray | None = thumbnail(image) if moving else None
        self._carried: np.ndarray | None = None  # where the camera's motion alone took the last box
        self._recent, self._steady = np.zeros(2), np.zeros(2)  # pixels an image

    def skip(self) -> None:
        """For an image that came with a hint."""
        self._previous = self._carried = None

    def expect(self, image: Image, last: Box, unseen: int) -> Hint:
        """`unseen` counts the images since the target was last seen."""
        centre = np.array(last.center)
        if self._moving:
            centre = self._carried = centre + self._camera_shift(image)
        # A box slows and narrows as its target slides behind something, so coasting uses the longer averages.
        velocity = self._steady * COAST_DECAY**unseen if unseen else RECENT_TRUST * self._recent
        x, y = (centre + velocity).tolist()
        sigma_px = size_of(last) * DRIFT * unseen + 0.5 * math.hypot(*velocity)
        width, height = self._size.tolist() if unseen > 1 else last[2:]
        return Hint(Box.around(x, y, width, height), sigma_px)

    def _camera_shift(self, image: Image) -> np.ndarray:
        previous, self._previous = self._previous, thumbnail(image)
        if previous is None:
            return np.zeros(2)
        (x, y), peak = cv2.phaseCorrelate(previous, self._previous)
        rows, columns = image.shape[:2]
        return np.array([x * columns / THUMBNAIL[0], y * rows / THUMBNAIL[1]] if peak > LEAST_PEAK else [0.0, 0.0])

    def correct(self, box: Box) -> None:
        self._size += SIZE_RATE * (box[2:] - self._size)
        if self._carried is not None:
            step = box.center - self._carried
            self._recent += RECENT_RATE * (step - self._recent)
            self._steady += STEADY_RATE * (step - self._steady)
