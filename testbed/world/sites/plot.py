"""A plot that follows a route, so that its cost does not grow with the square around a long one."""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.core.geometry import Array
from testbed.world.scenery import VIEW_M
from testbed.world.site import CELL_M, Site

DETAILED_M, DETAILED_M2 = 150.0, 1.2e6  # single plants stand this near to the route, or nearer along a long one


class Plot(Site):
    def _lay_out(self) -> None:
        self._corner = self.route.min(0) - VIEW_M
        self._taken = np.zeros(np.ceil((np.ptp(self.route, axis=0) + 2 * VIEW_M) / CELL_M).astype(int) + 1, np.uint8)
        coarse = self.rng.normal(0, 1, (2, *(np.array(self._taken.shape) // 30 + 1))).astype(np.float32)
        self._fields = [cv2.resize(each, self._taken.shape[::-1], interpolation=cv2.INTER_CUBIC) for each in coarse]

    @cached_property
    def detailed_m(self) -> float:
        length_m = 16 * len(np.unique(self.route // 20, axis=0))  # roughly, and counting laps once
        return min(DETAILED_M, DETAILED_M2 / 2 / length_m)

    def lines_near_route(self, within_m: float) -> NDArray[np.int_]:
        return super().lines_near_route(np.inf)

    def clear_of_route(self, spots: Array, radius_m: float) -> NDArray[np.bool_]:
        """The room for the target itself is kept exactly. This keeps large things off a road that bends back."""
        return self.free(spots) & (
            (radius_m < 5) | (self.to_road_m(spots) > 0.6 * radius_m + self.roads.style.half_width_m)
        )

    def scattered(self, spacing_m: float, within_m: float | None = None) -> Array:
        within_m = within_m or self.detailed_m
        axes = (
            np.arange(low, high, spacing_m)
            for low, high in zip(self.route.min(0) - within_m, self.route.max(0) + within_m, strict=True)
        )
        grid = np.stack(np.meshgrid(*axes), axis=2).reshape(-1, 2)
        grid = grid[self.to_route_m(grid) < within_m]
        return grid + self.rng.uniform(-0.4, 0.4, grid.shape) * spacing_m
