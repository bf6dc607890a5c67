"""Distortion and rolling shutter: how the ideal pinhole picture becomes the real one. The truth takes the same way."""

import math
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from testbed.core.geometry import Array, Intrinsics
from testbed.scenario.camera import CameraSettings
from testbed.tracker.types import Image

GRID_PX = 8
FASTEST_TURN = math.radians(120)  # per second; the ideal picture has a margin for the skew at this rate


class Lens:
    def __init__(self, settings: CameraSettings) -> None:
        self.real = real = settings.lens()
        self._readout_s = settings.readout_ms / 1000
        self.warps = bool(real.k1 or self._readout_s or not real.is_plain)
        size = np.array((real.width, real.height))
        needed = np.abs(real.ray(real.rim)[:, 1:]).max(0) * real.focal_px
        skew_px = FASTEST_TURN * self._readout_s / 2 * (real.focal_px + needed[0] ** 2 / real.focal_px)
        margin = np.ceil(np.maximum(needed - size / 2 - 1e-6, 0) + skew_px).astype(int)
        width, height = (size + 2 * margin).tolist()
        self.ideal = Intrinsics(width, height, real.focal_px)
        # The warp is smooth, so it is worked out on a coarse grid that reaches one cell past each edge.
        x, y = ((np.arange(-1, math.ceil(side / GRID_PX) + 1) + 0.5) * GRID_PX for side in size)
        self._grid = np.stack(np.meshgrid(x, y), axis=2)
        self._grid_rays = real.ray(self._grid)

    @cached_property
    def _still_map(self) -> Array:
        return self._map(np.zeros(3))

    def _row_time_s(self, pixels: Array) -> Array:
        return (np.clip(pixels[..., 1:] / self.real.height, -0.5, 1.5) - 0.5) * self._readout_s

    def _map(self, turn_rate: Array) -> Array:
        rays = _turned(self._grid_rays, turn_rate, self._row_time_s(self._grid))
        coarse = (self.ideal.project(rays) - 0.5).astype(np.float32)
        fine = cv2.resize(coarse, None, fx=GRID_PX, fy=GRID_PX)
        return np.asarray(fine[GRID_PX : GRID_PX + self.real.height, GRID_PX : GRID_PX + self.real.width])

    def warp(self, ideal: Image, turn_rate: Array) -> Image:
        if not self.warps:
            return ideal
        where = self._map(turn_rate) if self._readout_s else self._still_map
        no_second_map: Any = None  # with an empty array instead, OpenCV 5 returns a blank picture
        return np.asarray(cv2.remap(ideal, where, no_second_map, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))

    def project(self, local: Array, turn_rate: Array) -> Array:
        """Real pixels of points in the camera's axes at the frame's instant, which is that of the middle row."""
        pixels = self.real.project(local)
        for _ in range(3 if self._readout_s else 0):
            pixels = self.real.project(_turned(local, turn_rate, -self._row_time_s(pixels)))
        return pixels

    def to_real(self, ideal_pixels: Array, turn_rate: Array) -> Array:
        return self.project(self.ideal.ray(ideal_pixels), turn_rate) if self.warps else ideal_pixels


def _turned(vectors: Array, turn_rate: Array, seconds: Array) -> Array:
    x, y, z = turn_rate
    cross = np.array(((0, z, -y), (-z, 0, x), (y, -x, 0)))
    once = vectors @ cross
    return vectors + seconds * (once + seconds / 2 * (once @ cross))
