"""From where the target will best be seen: round a corner, under a roof or over a crest."""

import math

import numpy as np

from testbed.controllers.obstacles.space import Cloud, Space
from testbed.controllers.types import Mission
from testbed.core.geometry import Array

TURNS = np.radians((0, -15, 15, -30, 30, -50, 50))  # about the target, from the line that it took
HEIGHTS = np.array((1, 0.86, 0.72, 0.58, 1.2, 1.4))  # shares of the wanted one
_TURN, _HEIGHT = (each.ravel() for each in np.meshgrid(TURNS, HEIGHTS))
_PRICE = (_TURN / math.radians(50)) ** 2 + ((_HEIGHT - 1) / 0.3) ** 2
HIDDEN_COST, CRAMPED_COST, CHANGE_COST = 4.0, 6.0, 0.4


class Viewpoint:
    def __init__(self, mission: Mission) -> None:
        self._mission, self._chosen = mission, 0

    @property
    def turn(self) -> float:
        return float(_TURN[self._chosen])

    @property
    def height_m(self) -> float:
        return float(_HEIGHT[self._chosen]) * self._mission.height_m

    def choose(self, space: Space, pivots: Array, bearings: Array, spots: Array) -> None:
        """Each row is one chance: the centre of the target that is kept to, the bearing from it to the drone's usual
        place, and the spot where the target may really be by then."""
        mission, costs = self._mission, _PRICE + CHANGE_COST * (np.arange(len(_PRICE)) != self._chosen)
        ways = bearings[:, None] + _TURN
        down_m = np.broadcast_to(mission.target_height_m / 2 - _HEIGHT * mission.height_m, ways.shape)
        eyes = pivots[:, None] + np.stack((mission.distance_m * np.cos(ways), mission.distance_m * np.sin(ways), down_m), -1)
        spared_m = 0.6 * mission.target_size_m + space.grain_m
        usual = zip(spots, eyes[:, :1], strict=True)
        if not self._chosen and not any(space.hides(spot, eye, spared_m)[0] for spot, eye in usual):
            return
        hidden = np.array([space.hides(spot, each, spared_m) for spot, each in zip(spots, eyes, strict=True)])
        room_m = Cloud(space.near(eyes, mission.keeps_m), space.origin, mission.stretch).distances(eyes)
        self._chosen = int((costs + (HIDDEN_COST * hidden + CRAMPED_COST * (room_m < mission.keeps_m)).mean(0)).argmin())
