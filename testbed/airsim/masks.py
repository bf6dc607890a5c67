"""The truth of an AirSim frame: the target's pixels where it shows, and its surveyed shape where it is hidden."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.airsim.frames import invert, to_world
from testbed.controllers.geometry import Array, Intrinsics, Pose
from testbed.render.shots import Silhouette, Window
from testbed.tracker.types import Image

SAMPLES = 64
LEEWAY = 0.15  # of the target's size: how far past its surveyed shape its pixels may reach, as a limb does
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class TargetPixels:
    """Within a patch of the ideal picture."""

    left: int
    top: int
    whole: Mask
    seen: Mask
    outline: Array  # see Renderer.outline

    def silhouette(self, window: Window) -> Silhouette:
        steps = (np.arange(SAMPLES) + 0.5) / SAMPLES
        columns, rows = (
            np.clip(window[axis] + steps * (window[axis + 2] - window[axis]) - corner, 0, size - 1).astype(int)
            for axis, (corner, size) in enumerate(zip((self.left, self.top), self.whole.shape[::-1], strict=True))
        )
        return Silhouette(self.whole[np.ix_(rows, columns)], self.seen[np.ix_(rows, columns)])


@dataclass(frozen=True)
class TargetFinder:
    camera: Intrinsics
    points: Array  # of the target's surface, in its own axes
    spacing_m: float
    colour: tuple[int, ...] | None  # None goes by depth

    def find(self, eye: Pose, target: Pose, picture: Image | NDArray[np.float32]) -> TargetPixels:
        """`picture` is the segmentation, or the depth."""
        camera, world = self.camera, to_world(target, self.points)
        local = eye.to_local(world)
        pixels = camera.project(local)
        inside = camera.contains(pixels)
        if not inside.any():
            nothing = np.zeros((1, 1), bool)
            return TargetPixels(0, 0, nothing, nothing, world)
        pixels, range_m = pixels[inside], local[inside, 0]
        gap_px = min(math.ceil(0.7 * self.spacing_m * camera.focal_px / range_m.min()), 40)
        margin_px = LEEWAY * np.ptp(pixels, axis=0).max() + 2 * gap_px + 1
        left, top = np.maximum(pixels.min(0) - margin_px, 0).astype(int).tolist()
        right, bottom = np.minimum(pixels.max(0) + margin_px, (camera.width, camera.height)).astype(int).tolist()
        patch = picture[top:bottom, left:right]
        seen = self._by_depth(patch, left, top, eye, target) if self.colour is None else self._by_colour(patch)

        columns, rows = np.minimum(pixels - (left, top), np.array(seen.shape[::-1]) - 1).astype(int).T
        shape = np.zeros(seen.shape, np.uint8)
        shape[rows, columns] = 1
        brush = np.ones((2 * gap_px + 1,) * 2, np.uint8)
        shape = np.asarray(cv2.morphologyEx(shape, cv2.MORPH_CLOSE, brush))
        # The survey is right to a pixel or so. Its rim is not counted as hidden where the target shows beside it.
        small = np.ones((3, 3), np.uint8)
        beside = cv2.dilate(seen.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
        hidden = (shape > 0) & ~seen & ~(beside & (cv2.erode(shape, small) == 0))

        ends = _row_ends(seen) + np.array((left, top))
        shown = to_world(eye, camera.ray(ends) * range_m.mean())
        if (
            self.colour is None
        ):  # depth cannot tell the target's lowest edge from the ground, so the survey gives the box
            return TargetPixels(left, top, seen | hidden, seen, world)
        unseen = ~inside
        unseen[inside] = hidden[rows, columns]
        return TargetPixels(left, top, seen | hidden, seen, np.r_[shown, world[unseen]])

    def _by_colour(self, patch: Image | NDArray[np.float32]) -> Mask:
        return np.asarray(cv2.inRange(patch, np.array(self.colour), np.array(self.colour)) > 0)

    def _by_depth(self, patch: NDArray[np.generic], left: int, top: int, eye: Pose, target: Pose) -> Mask:
        """The pixels whose surface lies within the target's cuboid, clear of the ground."""
        depth = patch.astype(float)[..., None]
        grid = np.mgrid[: len(patch), : patch.shape[1]].T.swapaxes(0, 1)[..., ::-1] + (left + 0.5, top + 0.5)
        spots = to_world(invert(target), to_world(eye, self.camera.ray(grid) * depth))
        slack_m = 0.02 + 0.002 * math.dist(eye.position, target.position)  # Unreal's depth has 11 bits
        low, high = self.points.min(0) - slack_m, self.points.max(0) + np.array((1, 1, -0.5)) * slack_m
        return np.asarray(((spots >= low) & (spots <= high)).all(2))


def _row_ends(mask: Mask) -> Array:
    """The outer corners of the first and last pixel of each row, as x and y."""
    rows = np.flatnonzero(mask.any(1))
    first, last = mask[rows].argmax(1), mask.shape[1] - mask[rows, ::-1].argmax(1)
    return np.concatenate([np.c_[x, rows + y] for x in (first, last) for y in (0, 1)]).astype(float)
