"""What a stereo camera makes of the true depth."""

import math

import numpy as np
from numpy.typing import NDArray

from testbed.compiler import jit
from testbed.render.depth import Depth
from testbed.render.lighting import Lighting
from testbed.scenario.ranging import DepthSettings

BASELINE_M = 0.095
DARK, BRIGHT = 1e-5, 1e-2  # irradiances of about 1 and 1000 lux, between which the reach grows
WINDOW_PX, SHARED = 4, 0.6  # neighbours are matched in one window, and share this much of the error's deviation
STEP = 0.15  # a neighbour that is this share nearer or farther is across an edge, unless both are on one plane
LOST_AT_EDGE, LOST_IF_THIN = 0.3, 0.8
FADES_FROM = 0.8  # of the reach; from there more and more readings are lost


def reach_m(settings: DepthSettings, light: Lighting) -> float:
    lit = min(max(math.log(light.on_ground / DARK) / math.log(BRIGHT / DARK), 0.0), 1.0)
    darkest_m = min(max(settings.dark_range_m, settings.min_range_m), settings.range_m)
    return min(darkest_m + lit * (settings.range_m - darkest_m), light.sight_m)


class Stereo:
    def __init__(self, settings: DepthSettings, light: Lighting, rng: np.random.Generator) -> None:
        self._settings, self._rng, self.reach_m = settings, rng, reach_m(settings, light)
        self._disparity_px_m = BASELINE_M * settings.lens().focal_px

    def read(self, true: Depth) -> Depth:
        """The error is in the disparity, which goes as one over the range."""
        settings, rng, (height, width) = self._settings, self._rng, true.shape
        own = rng.standard_normal(true.shape, np.float32)
        shared = rng.standard_normal((height // WINDOW_PX + 1, width // WINDOW_PX + 1), np.float32)
        nearness, luck = np.reciprocal(true), rng.random(true.shape, np.float32)
        metres = _measured(nearness, own, shared, settings.noise_m / 10**2, settings.min_range_m, self.reach_m)
        if settings.holes:
            _make_holes(metres, nearness, luck, self._disparity_px_m, self.reach_m)
        return metres


@jit(error_model="numpy")
def _measured(nearness: Depth, own: Depth, shared: Depth, sigma: float, nearest_m: float, farthest_m: float) -> Depth:
    metres = np.full(nearness.shape, np.float32(np.nan))
    for row in range(len(nearness)):
        for column in range(nearness.shape[1]):
            error = math.sqrt(1 - SHARED**2) * own[row, column] + SHARED * shared[row // WINDOW_PX, column // WINDOW_PX]
            found_m = 1 / (nearness[row, column] + sigma * error)
            if nearness[row, column] > 0 and nearest_m <= found_m <= farthest_m:
                metres[row, column] = found_m
    return metres


@jit(inline="always")
def _chance_between(before: float, here: float, after: float) -> float:
    """Of losing a pixel, from its neighbours along a row or a column. On a plane, nearness changes evenly."""
    if max(before, after) < (1 - STEP) * here:
        return LOST_IF_THIN
    return LOST_AT_EDGE if abs(before + after - 2 * here) > STEP * here else 0.0


@jit(error_model="numpy")
def _make_holes(metres: Depth, nearness: Depth, luck: NDArray[np.float32], disparity_px_m: float, far_m: float) -> None:
    height, width = metres.shape
    for row in range(height):
        hidden_from = math.inf  # the leftmost column in the right lens of all that is to the right in the left lens
        for column in range(width - 1, -1, -1):
            here = nearness[row, column]
            in_right = column - disparity_px_m * here
            chance = (1 / (here * far_m) - FADES_FROM) / (1 - FADES_FROM)
            if 0 < column < width - 1:
                chance = max(chance, _chance_between(nearness[row, column - 1], here, nearness[row, column + 1]))
            if 0 < row < height - 1:
                chance = max(chance, _chance_between(nearness[row - 1, column], here, nearness[row + 1, column]))
            if luck[row, column] < chance or not -0.5 <= in_right < hidden_from:
                metres[row, column] = np.nan
            hidden_from = min(hidden_from, in_right)
