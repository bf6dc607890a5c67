"""Which challenges each frame holds. docs/worlds.md gives the thresholds."""

import math
from collections import deque

import cv2

from testbed.core.geometry import wrap
from testbed.render.shots import Shot
from testbed.reports.rows import ATTRIBUTES
from testbed.sensors.lens import Lens
from testbed.sensors.truth import TrueBox, boxes_of
from testbed.tracker.types import Box, Image

LOW_RESOLUTION_PX2 = 400
OCCLUDED_BELOW = 0.9
ILLUMINATION_RATIO = 1.5  # of the brightness in the box, within the last second
VIEWPOINT_DEG = 20  # within the last second
FAST_SIZES_PER_S = 3  # across the picture
LOW_LIGHT_BELOW = 40
SIMILAR_WITHIN_SIZES = 4


class Attributes:
    def __init__(self, fps: float, lens: Lens) -> None:
        self._fps, self._lens = fps, lens
        self._previous: Box | None = None
        self._brightness: deque[float] = deque(maxlen=math.ceil(fps))
        self._viewpoints: deque[tuple[float, float]] = deque(maxlen=math.ceil(fps))

    def of(self, shot: Shot, truth: TrueBox, image: Image | None, brightness: float) -> tuple[dict[str, bool], float]:
        """The flags, and the target's speed across the picture in pixels a second."""
        flags = dict.fromkeys(ATTRIBUTES, False)
        flags["low_light"] = brightness < LOW_LIGHT_BELOW
        box, previous, self._previous = truth.box, self._previous, truth.box
        target = shot.actors[0]
        north, east, down = (shot.pose.position - target.centre).tolist()
        self._viewpoints.append((math.atan2(east, north) - target.yaw, math.atan2(-down, math.hypot(north, east))))
        if box is None:
            return flags, 0.0
        size_px = math.sqrt(box.width * box.height)
        speed_px = math.dist(box.center, previous.center) * self._fps if previous else 0.0
        (bearing, elevation), (now_bearing, now_elevation) = self._viewpoints[0], self._viewpoints[-1]
        if image is not None:
            patch = image[
                int(box.top) : math.ceil(box.top + box.height), int(box.left) : math.ceil(box.left + box.width)
            ]
            self._brightness.append(sum(cv2.mean(patch)[:3]) / 3 + 1)
            flags["illumination_variation"] = max(self._brightness) > ILLUMINATION_RATIO * min(self._brightness)
        flags["low_resolution"] = size_px**2 < LOW_RESOLUTION_PX2
        flags["occlusion"] = truth.visible_share < OCCLUDED_BELOW
        turned = math.hypot(wrap(now_bearing - bearing), now_elevation - elevation)
        flags["viewpoint_change"] = turned > math.radians(VIEWPOINT_DEG)
        flags["fast_motion"] = speed_px > FAST_SIZES_PER_S * size_px
        alike = [actor for actor in shot.actors[1:] if actor.model.looks_like(target.model)]
        flags["similar_object"] = any(
            math.dist(other.center, box.center) < SIMILAR_WITHIN_SIZES * size_px
            for other in boxes_of(alike, shot.pose, self._lens)
        )
        return flags, speed_px
