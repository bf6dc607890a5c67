"""Measuring with depth pictures what AirSim's API does not tell: an object's shape."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from testbed.airsim.calls import ImageType
from testbed.airsim.frames import LEVEL, looking
from testbed.airsim.level import PARKED, Level
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array, Pose

ALOFT = np.array((0.0, 0.0, -400.0))  # where nothing else is near
REACHES_M = (1.5, 4, 10, 30)  # from the object's pivot; tried in turn
POINTS_ALONG = 90  # kept along its longest side
DEPTH, SEGMENTATION = ImageType.DEPTH_PLANAR, ImageType.SEGMENTATION


@dataclass(frozen=True)
class Shape:
    points: Array  # on its surface, in its own axes
    spacing_m: float
    colour: tuple[int, ...] | None  # in segmentation, if it has one to itself there


def survey_object(level: Level, name: str, label: str) -> Shape:
    """Lifts it into the open air and looks at it from eight sides. So any asset will do, wherever its pivot is."""
    camera = level.camera
    half_view = math.atan(min(camera.width, camera.height) / 2 / camera.focal_px)
    for reach_m in REACHES_M:
        if shape := _from_all_sides(level, name, reach_m / math.sin(half_view)):
            level.client.call("simSetObjectPose", name, PARKED, True)
            return shape
    raise BadInputError(
        f"'{label}' does not show whole in AirSim's depth picture. "
        f"It should be an opaque mesh that reaches no more than {REACHES_M[-1]} m from its pivot."
    )


def _from_all_sides(level: Level, name: str, range_m: float) -> Shape | None:
    clouds, inside, outside = [], [], []
    for side in product((-1, 1), repeat=3):
        pose = looking(ALOFT + np.array(side) * range_m / math.sqrt(3), ALOFT)
        seen = level.capture(pose, [DEPTH, SEGMENTATION], [("simSetObjectPose", name, Pose(ALOFT, LEVEL), True)])
        mask = (seen[DEPTH] > 0) & (seen[DEPTH] < 2 * range_m)
        if mask.sum() > mask[1:-1, 1:-1].sum():
            return None
        clouds.append(level.points(pose, seen[DEPTH], *np.nonzero(mask)) - ALOFT)
        packed = seen[SEGMENTATION].astype(np.int32) @ np.array((1 << 16, 1 << 8, 1), np.int32)
        inside.append(packed[mask])
        outside.append(packed[~mask])
    points, colours = np.concatenate(clouds), np.concatenate(inside)
    if len(points) < 8 or np.ptp(points, axis=0).min() < 1e-3:
        return None
    spacing_m = max(float(np.ptp(points, axis=0).max()) / POINTS_ALONG, range_m / level.camera.focal_px)
    cells = np.floor(points / spacing_m).astype(np.int64) @ (1 << 40, 1 << 20, 1)
    kept = np.r_[np.unique(cells, return_index=True)[1], points.argmin(0), points.argmax(0)]
    found, counts = np.unique(colours, return_counts=True)
    colour = int(found[counts.argmax()])
    own = counts.max() > 0.85 * len(colours) and sum((each == colour).sum() for each in outside) < 0.15 * len(colours)
    return Shape(points[kept], spacing_m, tuple(colour.to_bytes(3, "big")) if own else None)
