"""Waiting low before a roof, to see what a slow target does under it. From above, a turn is like a stop."""

import math

import numpy as np

from testbed.controllers.estimation.whereabouts import SET_OFF_WITHIN_S, STANDING_MPS
from testbed.controllers.followers.viewpoint import LOW
from testbed.controllers.obstacles.space import Space, squares
from testbed.controllers.types import Mission, TargetEstimate
from testbed.core.geometry import Array

BEFORE_THE_EDGE, FARTHEST = 0.5, 1.12  # shares of the wanted distance. The second is from the target
CLEAR_ABOVE = 0.8  # of the wanted height, where a roof has nothing and a tree or a wall has
TRAIL_STEPS, LEAST_ROOFED = 16, 3


class Peering:
    def __init__(self, mission: Mission) -> None:
        self._mission, self._stood_s = mission, -math.inf

    def course(self, t_s: float, space: Space, position: Array, target: TargetEstimate, course: Array) -> Array | None:
        """The target's course, cut short so that following it ends before the roof. None if it is not to wait."""
        mission, away = self._mission, (target.position - position)[:2]
        range_m = math.hypot(*away)
        if math.hypot(*target.velocity) < STANDING_MPS:
            self._stood_s = t_s
        sets_off = t_s < self._stood_s + SET_OFF_WITHIN_S and target.velocity[:2] @ away > STANDING_MPS * range_m
        if sets_off or target.futures is not None or range_m > FARTHEST * mission.distance_m:
            return None
        if (edge := self._edge(space, course)) is None:
            return None
        beyond = course - edge
        shares = np.minimum((1 - BEFORE_THE_EDGE) * mission.distance_m / np.sqrt(squares(beyond) + 1e-9), 1)
        return np.asarray(edge + beyond * np.where(beyond @ (edge - position) > 0, shares, 1)[:, None])

    def _edge(self, space: Space, course: Array) -> Array | None:
        """Where the target has gone under a roof that is lower than the drone would be, or is about to."""
        mission, way = self._mission, np.concatenate((space.trail[-TRAIL_STEPS:], course))
        ground_m = float(course[0, 2]) + mission.target_height_m / 2
        low_m, top_m = ground_m - LOW * mission.height_m, ground_m - mission.target_height_m
        if mission.target_flies or low_m + 2 * space.grain_m > top_m:
            return None
        cells, between = space.blocks.cell_of(way[:, :2] @ (1, 1j)), space.blocks.between
        roofed = between(low_m + space.grain_m, top_m - space.grain_m).take(cells)
        roofed &= ~between(ground_m - mission.height_m, ground_m - CLEAR_ABOVE * mission.height_m).take(cells)
        return way[roofed.argmax()] if roofed.sum() >= LEAST_ROOFED and not roofed[0] else None
