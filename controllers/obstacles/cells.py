"""A depth frame made coarse: the nearest reading in each cell, and the ray through the pixel that read it."""

import math

import numpy as np

from testbed.controllers.obstacles.space import FAR_M, Singles
from testbed.core.geometry import Intrinsics

CELL_RAD = math.radians(2.7)
_FAR = np.float32(FAR_M).view(np.uint32)


class Cells:
    def __init__(self, lens: Intrinsics) -> None:
        self._side = side = max(round(CELL_RAD * lens.focal_px), 1)
        self.shape = rows, columns = lens.height // side, lens.width // side
        (down, across), (x, y), focal = np.indices((rows * side, columns * side)), lens.centre_px, lens.focal_px / side
        self._rays = lens.ray(np.stack((across, down), -1) + 0.5).reshape(-1, 3).T.astype(np.float32, order="C")
        self._within = (down % side * side + across % side).astype(np.uint32)
        self._low_bits = np.uint32((1 << (side * side - 1).bit_length()) - 1)
        self._firsts = (down * columns * side + across)[::side, ::side].ravel()
        self._offsets = np.append((down * columns * side + across)[:side, :side], np.zeros(self._low_bits + 1, int))
        # From the camera's axes to a depth, and to that times a cell's column and row, past a rim of one cell.
        self.projection = np.array(((1, 0, 0), (x / side + 1, focal, 0), (y / side + 1, 0, focal * lens.aspect)))

    def nearest(self, metres: Singles) -> tuple[Singles, Singles]:
        """The depths, with FAR_M for no reading, and the rays as columns.

        Positive floats sort as their bits do, and after them come NaN, the negative ones, and 0 less one bit. Each
        pixel's place in its cell rides in the lowest bits, so that one minimum finds both.
        """
        side, (rows, columns) = self._side, self.shape
        bits = (metres[: rows * side, : columns * side].view(np.uint32) - np.uint32(1)) & ~self._low_bits | self._within
        least = np.ascontiguousarray(bits.reshape(rows, side, -1).min(1).reshape(-1, side).T).min(0)
        rays = self._rays.take(self._firsts + self._offsets.take(least & self._low_bits), 1)
        return np.minimum(least, _FAR).view(np.float32), rays
