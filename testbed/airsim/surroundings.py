"""How near the scenery of the user's level is, so that the drone can hit it.

AirSim cannot say: in ComputerVision mode its vehicle has no shape. So it is measured with depth pictures all round.
"""

import math
from collections.abc import Callable

import numpy as np

from testbed.airsim.calls import ImageType
from testbed.airsim.client import Request
from testbed.airsim.frames import to_world
from testbed.airsim.level import Level
from testbed.compiler import jit
from testbed.core.geometry import Array, Intrinsics, Pose, from_euler, multiply, to_matrix
from testbed.flight.body import SENSED_M
from testbed.flight.rotors import Vector

_SIDES = [(0, 0, quarter * math.pi / 2) for quarter in range(4)] + [(0, way * math.pi / 2, 0) for way in (-1, 1)]
FACES = [multiply(from_euler(0.1, 0.1, 0), from_euler(*side)) for side in _SIDES]  # askew, so that none is vertical
BLOCKS = 60  # down a face. Of each, the nearest pixel is kept, so that thin things are too
STRIDES = 0.5  # the share of the way to the nearest surface that is flown before looking again
SHORTEST_STRIDE_M, REMEMBERED_M = 0.5, 1.5


class Surroundings:
    """What is hidden from a place lies behind what shows, so the air is clear up to the nearest that shows."""

    def __init__(
        self, level: Level, origin: Array, clear_the_stage: Callable[[], list[Request]], half_size_m: Vector
    ) -> None:
        self._half_size_m = half_size_m
        self._level, self._origin, self._clear_the_stage = level, origin, clear_the_stage
        self._lens = Intrinsics(
            level.camera.width, level.camera.height, min(level.camera.width, level.camera.height) / 2
        )
        self._eye, self._stride_m, self._points = np.full(3, np.inf), 0.0, np.empty((0, 3))

    def gap_m(self, body: Pose) -> float:
        """From the airframe's surface, up to SENSED_M."""
        if math.dist(body.position, self._eye) > self._stride_m:
            self._look_round(body.position.copy())
        return _gap_m(self._points, body.position, to_matrix(body.attitude), self._half_size_m)

    def _look_round(self, eye: Array) -> None:
        """The actors move, so they are taken away first. A camera does not see what is very near, so that is kept."""
        near = self._points[np.linalg.norm(self._points - eye, axis=1) < REMEMBERED_M]
        kept = near[np.unique(np.round(near / 0.03), axis=0, return_index=True)[1]]
        points = np.concatenate([kept, *(self._seen(Pose(eye + self._origin, face)) for face in FACES)])
        ranges_m = np.linalg.norm(points - eye, axis=1)
        self._eye, self._stride_m = eye, max(STRIDES * ranges_m.min(initial=SENSED_M), SHORTEST_STRIDE_M)
        self._points = points[ranges_m < ranges_m.min(initial=SENSED_M) + 2 * self._stride_m + 1]

    def _seen(self, pose: Pose) -> Array:
        lens, kind = self._lens, ImageType.DEPTH_PLANAR
        depth = self._level.capture(pose, [kind], self._clear_the_stage(), lens.focal_px)[kind]
        side = max(round(2 * lens.focal_px / BLOCKS), 1)
        depth = np.pad(np.where(depth > 0, depth, np.inf), [(0, -size % side) for size in depth.shape], "edge")
        blocks = depth.reshape(len(depth) // side, side, -1, side).swapaxes(1, 2)
        within = blocks.reshape(*blocks.shape[:2], -1).argmin(2)
        rows, columns = np.indices(within.shape) * side + np.divmod(within, side)
        shows = depth[rows, columns] < 3 * SENSED_M
        rows, columns = rows[shows], columns[shows]
        return to_world(pose, lens.ray(np.c_[columns, rows] + 0.5) * depth[rows, columns, None]) - self._origin


@jit()
def _gap_m(points: Array, centre: Array, axes: Array, half_m: Vector) -> float:
    least = SENSED_M**2
    for i in range(len(points)):
        north, east, down, squared = points[i, 0] - centre[0], points[i, 1] - centre[1], points[i, 2] - centre[2], 0.0
        for axis in range(3):
            along_m = north * axes[0, axis] + east * axes[1, axis] + down * axes[2, axis]
            squared += max(abs(along_m) - half_m[axis], 0.0) ** 2
        least = min(least, squared)
    return math.sqrt(least)
