"""Where to expect the target when the caller gives no hint."""

import math

import cv2
import numpy as np

from testbed.tracker.types import Box, Hint, Image

THUMBNAIL = (96, 64)  # width, height
LEAST_PEAK = 0.12  # phase correlation below this is chance
K = dict(own=0.7, rate=0.4, coast=0.9, sig=0.7, grow=0.15, peak=0.12)


class CameraShift:
    """How far the whole picture moved since the last one, by phase correlation of thumbnails."""

    def __init__(self, image: Image) -> None:
        self._taper = cv2.createHanningWindow(THUMBNAIL, cv2.CV_32F)
        self._previous = self._thumbnail(image)

    def _thumbnail(self, image: Image) -> np.ndarray:
        fine = cv2.resize(image, (2 * THUMBNAIL[0], 2 * THUMBNAIL[1]), interpolation=cv2.INTER_NEAREST)
        grey = cv2.resize(cv2.cvtColor(fine, cv2.COLOR_RGB2GRAY), THUMBNAIL, interpolation=cv2.INTER_AREA)
        return (grey.astype(np.float32) - cv2.mean(grey)[0]) * self._taper

    def __call__(self, image: Image) -> np.ndarray:
        previous, self._previous = self._previous, self._thumbnail(image)
        shift, peak = cv2.phaseCorrelate(previous, self._previous)
        return np.array(shift) * image.shape[1::-1] / THUMBNAIL if peak > K["peak"] else np.zeros(2)


class MotionModel:
    """The camera's shift plus the target's own recent velocity over the ground."""

    def __init__(self, image: Image, box: Box, follow_camera: bool) -> None:
        self._camera = CameraShift(image) if follow_camera else None
        self._velocity = np.zeros(2)  # pixels an image
        self._carried = np.array(box.center)

    def expect(self, image: Image, last: Box, unseen: int) -> Hint:
        """`unseen` counts the images since the target was last seen."""
        self._carried = np.array(last.center) + (self._camera(image) if self._camera else 0)
        x, y = (self._carried + K["own"] * self._velocity).clip(0, image.shape[1::-1]).tolist()
        sigma_px = math.sqrt(last.width * last.height) * K["grow"] * unseen + 0.5 * math.hypot(*self._velocity)
        return Hint(Box.around(x, y, last.width, last.height), sigma_px)

    def correct(self, box: Box, continuous: bool) -> None:
        """A jump to a target found again says nothing of its velocity."""
        if continuous:
            self._velocity += K["rate"] * (box.center - self._carried - self._velocity)
        else:
            self._velocity *= K["coast"]
