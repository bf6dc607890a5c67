"""The follow-me software that the three examples of a whole stack share. It needs only NumPy and OpenCV's trackers.

It stands for yours, and is as simple as will follow a car on flat ground from a first box.
"""

import math

import cv2
import numpy as np

SMOOTHING_S = 0.4


class FollowMe:
    def __init__(self, distance_m, height_m, focal_px, first_box, gain=0.6):
        if not first_box:
            raise ValueError("This example needs a first box. ours_as_a_class.py can start with a search.")
        self.distance_m, self.height_m, self.focal_px, self.gain = distance_m, height_m, focal_px, gain
        self.first_box, self.tracker = first_box, None
        self.t_s, self.target, self.velocity = None, None, np.zeros(2)

    def find(self, image):
        """The target's left, top, width and height in pixels, or None."""
        self.middle_px = np.array(image.shape[1::-1]) / 2
        if self.tracker:
            found, box = self.tracker.update(image)
            return box if found else None
        self.tracker = cv2.TrackerCSRT.create()
        self.tracker.init(image, [round(side) for side in self.first_box])
        return self.first_box

    def steer(self, t_s, box, position, camera_pitch, camera_yaw):
        """A velocity, and the pitch and yaw at which the target lies. All is north, east and down, in m and rad."""
        if box is None:
            return np.zeros(3), camera_pitch, camera_yaw
        right, down = (np.add(box[:2], np.divide(box[2:], 2)) - self.middle_px) / self.focal_px
        ahead = math.cos(camera_pitch) + down * math.sin(camera_pitch)
        below = max(down * math.cos(camera_pitch) - math.sin(camera_pitch), 0.1)
        yaw, range_m = camera_yaw + math.atan2(right, ahead), -position[2] * math.hypot(ahead, right) / below
        towards = np.array((math.cos(yaw), math.sin(yaw)))
        self._smooth(t_s, position[:2] + range_m * towards)
        level = self.velocity + self.gain * (range_m - self.distance_m) * towards
        return np.array((*level, -position[2] - self.height_m)), math.atan2(position[2], range_m), yaw

    def _smooth(self, t_s, seen):
        """The target's velocity, from how far it has drawn ahead of a point that trails it."""
        if self.target is None:
            self.t_s, self.target = t_s, seen
        self.velocity = (seen - self.target) / SMOOTHING_S
        self.t_s, self.target = t_s, self.target + self.velocity * min(t_s - self.t_s, SMOOTHING_S)
