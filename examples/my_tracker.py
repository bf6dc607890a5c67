"""The least that a tracker needs: `init` and `update`. This one matches the first frame's pixels near the last box.

testbed run day_chase --tracker examples/my_tracker.py:TemplateTracker
"""

import cv2


class TemplateTracker:
    def __init__(self, reach_px=40, least_score=0.4):
        """Each argument is an option of the tracker."""
        self.reach_px, self.least_score = reach_px, least_score

    def init(self, image, box):
        """`image` is uint8 height x width x RGB, and `box` is (left, top, width, height) in pixels."""
        left, top, width, height = (round(value) for value in box)
        self.left, self.top = max(left, 0), max(top, 0)
        self.template = image[self.top : top + max(height, 1), self.left : left + max(width, 1)]

    def update(self, image):
        """The box in this image, or None if the target cannot be seen."""
        height, width = self.template.shape[:2]
        left, top = max(self.left - self.reach_px, 0), max(self.top - self.reach_px, 0)
        area = image[top : self.top + height + self.reach_px, left : self.left + width + self.reach_px]
        _, score, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(area, self.template, cv2.TM_CCOEFF_NORMED))
        if score < self.least_score:
            return None
        self.left, self.top = left + x, top + y
        return self.left, self.top, width, height
