"""From where the target will best be seen: round a corner, beside or under a roof, or over a crest."""

import math

import numpy as np

from testbed.controllers.obstacles.space import Cloud, Space, squares
from testbed.controllers.types import Mission, TargetEstimate
from testbed.core.geometry import Array, wrap

TURNS = np.radians((0, -20, 20, -42, 42, -65, 65, -90, 90, -120, 120, -150, 150, 180))  # from the line that it took
LOW = 0.67  # of the wanted height
RINGS = np.array(((1, 1), (1, 0.84), (1, LOW), (1.32, LOW), (1, 1.3)))  # shares of the range and height
_TURN, (_RANGE, _HEIGHT) = np.tile(TURNS, len(RINGS)), RINGS.repeat(len(TURNS), axis=0).T
_PRICE = 0.35 * (_TURN != 0) + 0.4 * abs(_TURN) + 0.12 * _TURN**2 + ((_HEIGHT - 1) / 0.45) ** 2 + 1.5 * (_RANGE - 1)
HIDDEN_COST, CRAMPED_COST, SHUT_OFF_COST, UNSEEN_COST = 6.0, 7.0, 3.0, 1.0
TRAVEL_COST, CHANGE_COST = 0.35, 0.7  # for the square of the angle to go round, and for leaving the last choice
ON_THE_LINE_RAD, ON_THE_LINE = 0.6, 0.5  # hazards count this much on the line, since the target came through there
MOVES_MPS, SINKS_MPS = 4.0, 1.3
# The target may go on or soon stop. The view is judged after these times, with it having gone on for those.
AFTER_S, GOES_FOR_S = np.array(((0.7, 1.5, 2.4, 3.3, 1.5, 2.5, 3.5, 4.5), (0.7, 1.5, 2.4, 3.0, 0.5, 1.0, 1.7, 2.6)))
REMEMBERED = 0.5  # of the last costs, since the map flickers


def _usual_bearings(trail: Array, pivots: Array, distance_m: float) -> Array:
    """From each pivot to the last place on the trail that is as far from it as is wanted."""
    away = trail[:, :2] - pivots[:, None, :2]
    last = np.minimum(squares(away), distance_m**2)[:, ::-1].argmax(1)
    return np.asarray(np.angle(away[np.arange(len(pivots)), -1 - last] @ (1, 1j)))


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

    def choose(self, space: Space, position: Array, target: TargetEstimate) -> None:
        mission, pivots = self._mission, target.position + GOES_FOR_S[:, None] * target.velocity
        spots = pivots[:, None]
        usual = _usual_bearings(np.concatenate((space.trail, target.position[None])), pivots, mission.distance_m)
        north, east, down = (position - target.position).tolist()
        astray = wrap(math.atan2(east, north) - float(usual[0]))
        # The drone is on its way to each place for a while, and what it would see meanwhile counts too.
        turns = (_TURN - astray + math.pi) % math.tau - math.pi
        further_m = _RANGE * mission.distance_m - math.hypot(north, east)
        lower_m = mission.target_height_m / 2 - _HEIGHT * mission.height_m - down
        takes_s = np.maximum(np.hypot(turns * mission.distance_m, further_m) / MOVES_MPS, abs(lower_m) / SINKS_MPS)
        shares = np.minimum(np.append(AFTER_S, np.inf)[:, None] / (takes_s + 1e-3), 1)
        pivots, usual = np.concatenate((pivots, pivots[-1:])), np.append(usual, usual[-1])
        ways, ranges_m = usual[:, None] + astray + shares * turns, math.hypot(north, east) + shares * further_m
        eyes = pivots[:, None] + np.stack(
            (ranges_m * np.cos(ways), ranges_m * np.sin(ways), down + shares * lower_m), -1
        )
        if abs(astray) < ON_THE_LINE_RAD and space.hides(eyes[:-1, :1], spots).mean() < 0.2:
            self._chosen, self._costs, self.bearing = 0, None, None
            return
        passed = eyes[[0, len(eyes) // 2, -1]]
        room_m = Cloud(space.near(passed, mission.keeps_m), space.origin, mission.stretch).distances(passed)
        hazards = CRAMPED_COST * (room_m < mission.keeps_m).mean(0) + UNSEEN_COST * ~space.known_free(passed[1])
        hazards += SHUT_OFF_COST * space.blocks.hide(position, eyes[-1], 0.0)
        costs = (
            _PRICE
            + HIDDEN_COST * space.hides(eyes[:-1], spots).mean(0)
            + hazards * np.where(_TURN == 0, ON_THE_LINE, 1)
        )
        self._costs = costs = costs if self._costs is None else costs + REMEMBERED * (self._costs - costs)
        last = 0.0 if self.bearing is None else self.bearing - float(usual[0])
        changes = (np.cos(_TURN - last) < math.cos(0.25)) / 2 + (_HEIGHT[self._chosen] != _HEIGHT) / 2
        self._chosen = int((costs + CHANGE_COST * changes + TRAVEL_COST * turns**2).argmin())
        on_the_line = _TURN[self._chosen] == 0 and abs(astray) < ON_THE_LINE_RAD
        self.bearing = None if on_the_line else float(usual[0] + _TURN[self._chosen])
