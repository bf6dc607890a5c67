"""Depth through any lens, from the pictures of AirSim's one camera."""

import math

import numpy as np
from numpy.typing import NDArray

from testbed.airsim.calls import ImageType
from testbed.airsim.client import Request
from testbed.airsim.level import Level
from testbed.core.geometry import Array, Intrinsics, Pose, from_euler, multiply, to_matrix
from testbed.render.depth import Depth

SKY_M = 1000.0
STEEPEST = math.sin(math.radians(89))  # Unreal's angles are ill-defined straight up and down
NUDGE = from_euler(0, math.radians(3), 0)
ONE_SURFACE = 1.1  # four pixels whose depths are within this ratio are blended


def depth_through(
    level: Level, pose: Pose, lens: Intrinsics, far_m: float, moves: list[Request] | None = None
) -> Depth:
    """AirSim's picture has one size, so its field of view is set to hold the lens's, and it is sampled."""
    eye = pose
    if abs(to_matrix(pose.attitude)[2, 0]) > STEEPEST:
        eye = Pose(pose.position, multiply(pose.attitude, NUDGE))
    pixels = np.stack(np.meshgrid(np.arange(lens.width), np.arange(lens.height)), axis=2) + 0.5
    rays = lens.ray(pixels) @ (to_matrix(pose.attitude).T @ to_matrix(eye.attitude))
    slopes, camera = rays[..., 1:] / rays[..., :1], level.camera
    middle = np.array((camera.width - 1, camera.height - 1)) / 2
    focal_px = float((middle / np.maximum(np.abs(slopes).max((0, 1)), middle / camera.focal_px)).min())
    picture = level.capture(eye, [ImageType.DEPTH_PLANAR], moves, focal_px)[ImageType.DEPTH_PLANAR]
    metres = _sampled(picture, middle + slopes * focal_px) / rays[..., 0]
    return np.where(metres < far_m, metres, np.inf).astype(np.float32)


def _sampled(picture: NDArray[np.float32], at: Array) -> Array:
    """One over the depth is blended, which is exact on a plane. Across an edge, the nearest pixel stands."""
    corner = np.clip(np.floor(at).astype(int), 0, np.array(picture.shape[::-1]) - 2)
    (column, row), (across, down) = corner.transpose(2, 0, 1), (at - corner).transpose(2, 0, 1)
    nearness = 1 / np.clip([picture[row + y, column + x] for y in (0, 1) for x in (0, 1)], 1e-3, 10 * SKY_M)
    weights = np.array([y * x for y in (1 - down, down) for x in (1 - across, across)])
    nearest = np.take_along_axis(nearness, weights.argmax(0)[None], 0)[0]
    return 1 / np.where(nearness.max(0) < ONE_SURFACE * nearness.min(0), (weights * nearness).sum(0), nearest)
