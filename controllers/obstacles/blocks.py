"""The map's points as a grid of solid blocks around the drone, along which lines of sight are traced."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.core.geometry import Array

Mask = NDArray[np.bool_]
SHAPE = (50, 96, 96)  # layers from the top, north and east. A layer is half a grain thick, and the rim stays empty
DRONES_LAYER, SAMPLES = 16, 24
_UPRIGHT = np.ones((5, 1), np.uint8)  # closes the gaps in a wall, and leaves a roof thin
_LAST = np.array(SHAPE, np.float32) - 1
_SHARES = ((np.arange(SAMPLES, dtype=np.float32) + 0.5) / SAMPLES)[:, None]


class Blocks:
    def __init__(self, points: NDArray[np.float32], origin: Array, grain_m: float) -> None:
        self._scale = np.array((2, 1, 1)) / grain_m
        self._corner = origin[[2, 0, 1]] - np.array((DRONES_LAYER, SHAPE[1] / 2, SHAPE[2] / 2)) / self._scale
        cells = self._cells(points) - np.array((0, 0.5, 0.5), np.float32)
        layer, north, east = cells[((cells >= 2) & (cells < _LAST - 2)).all(1)].astype(int).T
        solid = np.zeros(SHAPE, np.uint8)
        solid[layer, north, east] = solid[layer - 1, north, east] = 1
        # Each point fills the four cells about it, so that a surface has no holes.
        filled = cv2.dilate(solid.reshape(-1, SHAPE[2]), np.ones((2, 2), np.uint8)).reshape(SHAPE[0], -1)
        self._solid = cv2.morphologyEx(filled, cv2.MORPH_CLOSE, _UPRIGHT).reshape(SHAPE).view(bool)

    def _cells(self, places: Array | NDArray[np.float32]) -> NDArray[np.float32]:
        return ((places[..., [2, 0, 1]] - self._corner) * self._scale).astype(np.float32)

    def hide(self, eyes: Array, spots: Array, spared_m: float) -> Mask:
        """Whether something stands between each eye and its spot, further than `spared_m` from the spot."""
        ways = eyes - spots
        lengths_m = np.sqrt((ways * ways).sum(-1, keepdims=True))
        starts = self._cells(spots + ways * np.minimum(spared_m / (lengths_m + 1e-9), 1)).reshape(-1, 3).T
        ends = self._cells(np.broadcast_to(eyes, ways.shape)).reshape(-1, 3).T
        index = np.zeros((SAMPLES, starts.shape[1]), np.int32)
        for start, end, size in zip(starts, ends, SHAPE, strict=True):
            index *= size
            index += np.clip(start + _SHARES * (end - start), 0, size - 1).astype(np.int32)
        return np.asarray(self._solid.take(index).any(0).reshape(ways.shape[:-1]))

    def between(self, top_m: float, bottom_m: float) -> Mask:
        """Seen from above: the cells with something between those downs."""
        first, last = (
            min(max(math.floor((m - self._corner[0]) * self._scale[0]), 0), SHAPE[0] - 1) for m in (top_m, bottom_m)
        )
        return np.asarray(self._solid[first : last + 1].any(0))

    def cell_of(self, places: NDArray[np.complex128]) -> NDArray[np.intp]:
        """In a flattened result of `between`, for places given as north + i east."""
        cells = (places - complex(*self._corner[1:])) * self._scale[1]
        north, east = (np.clip(part, 0, SHAPE[1] - 1).astype(np.intp) for part in (cells.real, cells.imag))
        return north * SHAPE[2] + east
