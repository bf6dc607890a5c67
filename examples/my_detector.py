"""The least that a detector needs: `detect`, and the names of its columns. This one boxes patches of strong colour.

testbed run day_chase --tracker examples/my_detector.py:ColourDetector --set target.look=red --set start=search
"""

import cv2
import numpy as np


class ColourDetector:
    columns = "left top width height score"  # or "x1 y1 x2 y2 score class id", or whatever yours returns

    def __init__(self, least_chroma=60, least_px=30):
        """Each argument is an option of the tracker."""
        self.least_chroma, self.least_px = least_chroma, least_px

    def detect(self, image):
        """`image` is uint8 height x width x RGB. Returns a row for each box, in pixels."""
        red, green, blue = cv2.split(image)
        strong = cv2.subtract(cv2.max(red, blue), green) > self.least_chroma  # plants are left out
        patches = cv2.morphologyEx(strong.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8))
        found = cv2.connectedComponentsWithStats(patches)[2][1:]
        return [(x, y, w, h, area / (w * h)) for x, y, w, h, area in found if area >= self.least_px]
