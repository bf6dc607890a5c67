"""From where the target will best be seen: round a corner, beside or under a roof, or over a crest."""

import math

import numpy as np

from testbed.controllers.obstacles.space import Cloud, Space
from testbed.controllers.types import Mission
from testbed.core.geometry import Array, wrap

TURNS = np.radians((0, -20, 20, -42, 42, -65, 65, -90, 90, -120, 120, -150, 150, 180))  # from the line that it took
RINGS = np.array(((1, 1), (1, 0.78), (1, 0.58), (1.25, 0.58), (1.25, 0.78), (1, 1.3)))  # shares of the range and height
_TURN, (_RANGE, _HEIGHT) = np.tile(TURNS, len(RINGS)), RINGS.repeat(len(TURNS), axis=0).T
_PRICE = 0.35 * (_TURN != 0) + 0.4 * abs(_TURN) + 0.12 * _TURN**2 + ((_HEIGHT - 1) / 0.4) ** 2 + 1.5 * (_RANGE - 1)
HIDDEN_COST, ASTRAY_COST, CRAMPED_COST, SHUT_OFF_COST, UNSEEN_COST = 5.0, 3.0, 5.0, 3.0, 0.5
TRAVEL_COST, CHANGE_COST = 0.35, 0.7  # for the square of the angle to go round, and for leaving the last choice
ON_THE_LINE_RAD = 0.6
REMEMBERED = 0.5  # of the last costs, since the map flickers


class Viewpoint:
    def __init__(self, mission: Mission) -> None:
        self._mission, self._chosen = mission, 0
        self._costs: Array | None = None
        self.bearing: float | None = None  # from the target. None is on the line that it took

    @property
    def range_m(self) -> float:
        return float(_RANGE[self._chosen]) * self._mission.distance_m

    @property
    def height_m(self) -> float:
        return float(_HEIGHT[self._chosen]) * self._mission.height_m

    def choose(self, space: Space, position: Array, present: float, usual: Array, pivots: Array, spots: Array) -> None:
        """Each row of the arrays is one chance: the bearing to the usual place, the target's centre as it is kept to,
        and the spot where the target may really be by then. `present` is the drone's bearing now."""
        mission, ways = self._mission, usual[:, None] + _TURN
        down_m = np.broadcast_to(mission.target_height_m / 2 - _HEIGHT * mission.height_m, ways.shape)
        ranges_m, astray = _RANGE * mission.distance_m, wrap(present - float(usual[0]))
        eyes = pivots[:, None] + np.stack((ranges_m * np.cos(ways), ranges_m * np.sin(ways), down_m), -1)
        if abs(astray) < ON_THE_LINE_RAD and self._hidden(space, spots, eyes[:, :1])[0] < 0.3:
            self._chosen, self._costs, self.bearing = 0, None, None
            return
        middle = eyes[len(eyes) // 2]
        room_m = Cloud(space.near(middle, mission.keeps_m), space.origin, mission.stretch).distances(middle)
        hazards = CRAMPED_COST * (room_m < mission.keeps_m) + UNSEEN_COST * ~space.known_free(middle)
        hazards += SHUT_OFF_COST * space.hides(position, middle, 0.0)
        costs = HIDDEN_COST * self._hidden(space, spots, eyes) ** 1.3 + ASTRAY_COST * self._astray(pivots, spots, eyes)
        costs += _PRICE + hazards * np.where(_TURN == 0, 0.3, 1)
        self._costs = costs = costs if self._costs is None else costs + REMEMBERED * (self._costs - costs)
        last = 0.0 if self.bearing is None else self.bearing - float(usual[len(usual) // 2])
        changes = (np.cos(_TURN - last) < math.cos(0.25)) / 2 + (_HEIGHT != _HEIGHT[self._chosen]) / 2
        self._chosen = int((costs + CHANGE_COST * changes + TRAVEL_COST * np.arccos(np.cos(_TURN - astray)) ** 2).argmin())
        on_the_line = _TURN[self._chosen] == 0 and abs(astray) < ON_THE_LINE_RAD
        self.bearing = None if on_the_line else float(ways[len(ways) // 2, self._chosen])

    def _hidden(self, space: Space, spots: Array, eyes: Array) -> Array:
        spared_m = 0.6 * self._mission.target_size_m + space.grain_m
        return np.asarray(np.mean([space.hides(*each, spared_m) for each in zip(spots, eyes, strict=True)], axis=0))

    def _astray(self, pivots: Array, spots: Array, eyes: Array) -> Array:
        """The share of the spots that would be out of the picture, or much too near or too far."""
        pointing, lying = ((each[:, None, :2] - eyes[..., :2]) @ (1, 1j) for each in (pivots, spots))
        outside = abs(np.angle(lying / pointing)) > self._mission.camera.half_view[0]
        return np.asarray((outside | (abs(abs(lying) / self._mission.distance_m - 1) > 0.45)).mean(0))
