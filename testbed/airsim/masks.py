"""The truth of an AirSim frame: the target's pixels where it shows, and its surveyed shape where it is hidden."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.airsim.frames import compose, invert, to_world
from testbed.core.geometry import Array, Intrinsics, Pose
from testbed.render.shots import Silhouette, Window
from testbed.tracker.types import Image

SAMPLES = 64
LEEWAY = 0.15  # of the target's size: how far past its surveyed shape its pixels may reach, as a limb does
MISSING_SHARE = 0.03
Mask = NDArray[np.bool_]
Depth = NDArray[np.float32]


@dataclass(frozen=True)
class TargetPixels:
    """Within a patch of the ideal picture."""

    left: int
    top: int
    whole: Mask
    seen: Mask
    outline: Array  # see Renderer.outline
    missing: bool  # part of its shape does not show: only depth tells a cover from a gap or a limb that has moved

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
    colour: tuple[int, ...] | None  # None goes by depth alone

    def find(self, eye: Pose, target: Pose, labels: Image | None, depth: Depth | None) -> TargetPixels:
        camera, world = self.camera, to_world(target, self.points)
        local = eye.to_local(world)
        pixels = camera.project(local)
        inside = camera.contains(pixels)
        if not inside.any():
            nothing = np.zeros((1, 1), bool)
            return TargetPixels(0, 0, nothing, nothing, world, False)
        pixels, range_m = pixels[inside], local[inside, 0]
        gap_px = min(math.ceil(0.7 * self.spacing_m * camera.focal_px / range_m.min()), 40)
        margin_px = LEEWAY * np.ptp(pixels, axis=0).max() + 2 * gap_px + 1
        left, top = np.maximum(pixels.min(0) - margin_px, 0).astype(int).tolist()
        right, bottom = np.minimum(pixels.max(0) + margin_px, (camera.width, camera.height)).astype(int).tolist()
        patch, slack_m = np.s_[top:bottom, left:right], 0.02 + 0.002 * range_m.max()  # Unreal's depth has 11 bits
        if self.colour and labels is not None:
            seen = np.asarray(cv2.inRange(labels[patch], np.array(self.colour), np.array(self.colour)) > 0)
        else:
            assert depth is not None
            seen = self._in_cuboid(depth[patch], (left, top), compose(invert(target), eye), slack_m)

        columns, rows = np.minimum(pixels - (left, top), np.array(seen.shape[::-1]) - 1).astype(int).T
        dots, brush = np.zeros(seen.shape, np.uint8), _square(gap_px)
        dots[rows, columns] = 1
        shape = cv2.morphologyEx(dots, cv2.MORPH_CLOSE, brush)
        # The survey is right to a pixel or so. Its rim is not missing where the target shows beside it.
        rim = (cv2.dilate(seen.view(np.uint8), _square(2)) > 0) & (cv2.erode(shape, _square(1)) == 0)
        hidden = (shape > 0) & ~seen & ~rim
        missing = bool(hidden.sum() > MISSING_SHARE * seen.sum())
        if depth is not None:
            nearest_m = np.full(seen.shape, np.inf, np.float32)
            np.minimum.at(nearest_m, (rows, columns), range_m.astype(np.float32))
            hidden &= depth[patch] < cv2.erode(nearest_m, brush) - 2 * slack_m

        outline = world  # depth cannot tell the target's lowest edge from the ground, so the survey gives the box
        if self.colour:
            unseen = ~inside
            unseen[inside] = hidden[rows, columns]
            shown = camera.ray(_row_ends(seen) + np.array((left, top))) * range_m.mean()
            outline = np.r_[to_world(eye, shown), world[unseen]]
        if not (seen | hidden).any():
            outline, hidden = world, np.asarray(shape > 0)  # too small to cover a pixel's centre, or in the ground
        return TargetPixels(left, top, seen | hidden, seen, outline, missing)

    def _in_cuboid(self, depth: Depth, corner: tuple[int, int], eye: Pose, slack_m: float) -> Mask:
        """The pixels whose surface is within the target's cuboid and clear of the ground. `eye` is in its axes."""
        grid = np.stack(np.meshgrid(*map(np.arange, depth.shape[::-1])), axis=2) + corner + 0.5
        spots = to_world(eye, self.camera.ray(grid) * depth[..., None])
        low, high = self.points.min(0) - slack_m, self.points.max(0) + np.array((1, 1, -0.5)) * slack_m
        return np.asarray(((spots >= low) & (spots <= high)).all(2))


def _square(reach_px: int) -> NDArray[np.uint8]:
    return np.ones((2 * reach_px + 1,) * 2, np.uint8)


def _row_ends(mask: Mask) -> Array:
    """The outer corners of the first and last pixel of each row, as x and y."""
    rows = np.flatnonzero(mask.any(1))
    first, last = mask[rows].argmax(1), mask.shape[1] - mask[rows, ::-1].argmax(1)
    return np.concatenate([np.c_[x, rows + y] for x in (first, last) for y in (0, 1)]).astype(float)
