"""From where the target will best be seen: round a corner, beside or under a roof, or over a crest."""

import math

import numpy as np

from testbed.controllers.obstacles.space import Cloud, Space
from testbed.controllers.types import Mission
from testbed.core.geometry import Array, wrap

TURNS = np.radians((0, -20, 20, -40, 40, -65, 65, -90, 90, -120, 120, -150, 150, 180))  # from the line that it took
HEIGHTS = np.array((1, 0.8, 0.6, 1.3))  # shares of the wanted one
_TURN, _HEIGHT = (each.ravel() for each in np.meshgrid(TURNS, HEIGHTS))
_PRICE = 0.35 * (_TURN != 0) + 0.5 * abs(_TURN) + 0.12 * _TURN**2 + ((_HEIGHT - 1) / 0.4) ** 2
HIDDEN_COST, CRAMPED_COST, SHUT_OFF_COST, UNSEEN_COST = 5.0, 5.0, 3.0, 0.5
TRAVEL_COST, CHANGE_COST = 0.35, 0.6  # for the square of the angle to go round, and for leaving the last choice
ON_THE_LINE_RAD = 0.6


class Viewpoint:
    def __init__(self, mission: Mission) -> None:
        self._mission, self.height_m = mission, mission.height_m
        self.bearing: float | None = None  # from the target. None is on the line that it took

    def choose(self, space: Space, position: Array, present: float, usual: Array, pivots: Array, spots: Array) -> None:
        """Each row of the arrays is one chance: the bearing to the usual place, the target's centre as it is kept to,
        and the spot where the target may really be by then. `present` is the drone's bearing now."""
        mission, spared_m = self._mission, 0.6 * self._mission.target_size_m + space.grain_m
        ways = usual[:, None] + _TURN
        down_m = np.broadcast_to(mission.target_height_m / 2 - _HEIGHT * mission.height_m, ways.shape)
        eyes = np.stack((mission.distance_m * np.cos(ways), mission.distance_m * np.sin(ways), down_m), -1)
        eyes += pivots[:, None]
        astray = wrap(present - float(usual[0]))
        settled = self.bearing is None and self.height_m == mission.height_m and abs(astray) < ON_THE_LINE_RAD
        if settled and sum(space.hides(*each, spared_m)[0] for each in zip(spots, eyes[:, :1], strict=True)) < 2:
            return
        hidden = np.mean([space.hides(*each, spared_m) for each in zip(spots, eyes, strict=True)], axis=0)
        middle = eyes[len(eyes) // 2]
        room_m = Cloud(space.near(middle, mission.keeps_m), space.origin, mission.stretch).distances(middle)
        off_the_line = CRAMPED_COST * (room_m < mission.keeps_m) + UNSEEN_COST * ~space.known_free(middle)
        off_the_line += SHUT_OFF_COST * space.hides(position, middle, 0.0)
        last = 0.0 if self.bearing is None else self.bearing - float(usual[len(usual) // 2])
        changes = (np.cos(_TURN - last) < math.cos(0.25)) | (_HEIGHT * mission.height_m != self.height_m)
        costs = _PRICE + HIDDEN_COST * hidden**1.5 + off_the_line * np.where(_TURN == 0, 0.3, 1) + CHANGE_COST * changes
        best = int((costs + TRAVEL_COST * np.arccos(np.cos(_TURN - astray)) ** 2).argmin())
        on_the_line = _TURN[best] == 0 and abs(astray) < ON_THE_LINE_RAD
        self.bearing = None if on_the_line else float(ways[len(ways) // 2, best])
        self.height_m = float(_HEIGHT[best]) * mission.height_m
