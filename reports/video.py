"""Footage with boxes drawn, as H.264 that browsers play."""

import cv2
import numpy as np

from testbed.core.video import VideoFile
from testbed.tracker.types import Box, Image

# RGB. The report's key uses the same three.
COLOURS = {"truth": (0, 220, 130), "tracked": (255, 160, 0), "predicted": (80, 170, 255)}

_SUBPIXEL_BITS = 3
_FAR_PX = 1e5  # OpenCV draws in 32-bit fixed point


def draw_boxes(image: Image, truth: Box | None, tracked: Box | None, predicted: Box | None) -> Image:
    """A copy of `image` with the boxes on it."""
    canvas = np.array(image, order="C")
    thickness = 1 + min(image.shape[:2]) // 700
    for name, box in (("truth", truth), ("predicted", predicted), ("tracked", tracked)):
        if box is None or not np.isfinite(box).all():
            continue
        # OpenCV puts whole numbers at the middle of a pixel, and a box puts them at its corner.
        corners = np.array([box.left, box.top, box.left + box.width, box.top + box.height]) - 0.5
        left, top, right, bottom = np.rint(corners.clip(-_FAR_PX, _FAR_PX) * 2**_SUBPIXEL_BITS).astype(int).tolist()
        weight = thickness + (name == "tracked")
        cv2.rectangle(canvas, (left, top), (right, bottom), COLOURS[name], weight, cv2.LINE_AA, _SUBPIXEL_BITS)
    return canvas


class VideoWriter(VideoFile):
    def add(
        self, image: Image, truth: Box | None, tracked: Box | None, predicted: Box | None, t_s: float | None = None
    ) -> None:
        self.write(draw_boxes(image, truth, tracked, predicted), t_s)
