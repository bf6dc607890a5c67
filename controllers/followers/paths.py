"""The next seconds of flight among obstacles, by least squares on the accelerations at a few knots.

Each plan starts from the last, and is improved by a Gauss-Newton step or two. That finds only the nearest good way, so
when something is in the way, plans that go round, over and under it, or stop, are improved beside it.
"""

import math
from dataclasses import dataclass

import numpy as np

from testbed.controllers.envelope import SETTLING_S, VERTICAL_LAG_S
from testbed.controllers.followers.plan import TILT_LAG_S
from testbed.controllers.obstacles.prevention import braking_mps2
from testbed.controllers.obstacles.space import Cloud, Space, dot, leading, squares
from testbed.controllers.types import Mission
from testbed.core.geometry import Array

STEP_S, STEPS = 0.15, 16
TIMES_S = STEP_S * np.arange(1, STEPS + 1)
KNOTS_S = np.array((0.0, 0.3, 0.7, 1.2, 1.8, 2.4))
KNOTS = len(KNOTS_S)
# Each error costs its square over that of its scale. Beyond one scale, the first three grow only in proportion.
RANGE_SHARE, RANGE_M, LINE_SHARE, HEIGHT_SHARE = 0.04, 0.7, 0.9, 0.12
CUTS_BENDS_M = 90.0  # from far behind, it may cut a bend of this diameter
LEAD_S = 0.5  # the first three are taken as they will be this much later, which damps them
LEVEL_MPS2, VERTICAL_MPS2, CHANGE_MPS2, SPEEDING_MPS = 4.0, 2.5, 2.5, 0.1
# The room that is liked and that is needed, beyond the distance that is kept from things and as shares of that.
ROOMY, ROOMY_SCALE_M, TIGHT, TIGHT_SCALE_M = 0.7, 0.3, 0.25, 0.07
STRAYS_M = 0.1  # from its plan, which is added to both
FADES_S = 1.6  # the target's future counts for less and less
MOST_VERTICAL_MPS2, FLOOR_S = 3.0, SETTLING_S + VERTICAL_LAG_S
HIT_COST, UNSEEN_COST, LOYALTY = 400.0, 1.5, 0.9
TROUBLE, SEARCH_EVERY_S = 3.0, 0.25
HIDDEN_COST, WATCHED = 25.0, [5, 10, 15]  # at each of these steps
SEEN_FOR, UNSEEN_M = 7, 0.35  # the steps that should be in space that it has seen, and the scale of going beyond
NOTHING = np.empty((0, 3))
RANGE, LINE, HEIGHT, THINGS, TARGET, UNSEEN, SPEED, CLIMB, KINDS = range(9)


def _responses() -> tuple[Array, Array]:
    """Of the position and the velocity at each step, to each knot, and lastly to the acceleration at the start."""
    fine = 30
    dt_s, times_s = STEP_S / fine, (np.arange(STEPS * fine) + 0.5) * STEP_S / fine
    asked = np.array([np.interp(times_s, KNOTS_S, knot) for knot in np.eye(KNOTS)]).T
    lagged = np.tril(np.exp(-abs(times_s[:, None] - times_s) / TILT_LAG_S)) * -math.expm1(-dt_s / TILT_LAG_S)
    velocity = np.column_stack((lagged @ asked, np.exp(-times_s / TILT_LAG_S))).cumsum(0) * dt_s
    return (velocity.cumsum(0) * dt_s)[fine - 1 :: fine], velocity[fine - 1 :: fine]


_MOVES, _SPEEDS = _responses()
_PLACE, _PACE = _MOVES[:, :KNOTS], _SPEEDS[:, :KNOTS]
_BASIS = np.concatenate((*[_PLACE + LEAD_S * _PACE] * THINGS, *[_PLACE] * (SPEED - THINGS), _PACE, _PACE))
_FADING = np.exp(-TIMES_S / FADES_S) * 1.6
_CHANGES = np.diff(np.eye(KNOTS), axis=0) * np.sqrt(0.3 / np.diff(KNOTS_S))[:, None] / CHANGE_MPS2
_EFFORT = np.kron(
    np.diag(np.gradient(KNOTS_S) / STEP_S), np.diag(np.array((LEVEL_MPS2, LEVEL_MPS2, VERTICAL_MPS2)) ** -2)
)
_EFFORT += np.kron(_CHANGES.T @ _CHANGES, np.eye(3))
_STIFFNESS = np.array([np.kron(np.outer(row, row), np.eye(3)).ravel() for row in _PLACE])
# The knots that move a plan by a metre within about a second, and keep it there.
_SIDESTEP = np.linalg.solve(_PLACE.T @ _PLACE + 0.004 * np.eye(KNOTS), _PLACE.T @ np.minimum(TIMES_S / 1.1, 1) ** 2)
_DETOURS = np.array(((-1.3, 0), (1.3, 0), (-3, 0), (3, 0), (0, -1.5), (0, 1.5)))  # aside and down, in distances kept


@dataclass(frozen=True)
class Goal:
    """Arrays have a row for each step."""

    target: Array  # its centre
    down_m: Array  # wanted
    range_m: float  # wanted
    line: Array  # places that it is good to fly over, in order
    bearing: float | None  # from the target, that is wanted in place of the line
    post: Array | None  # a place to go to, in place of the range and the line
    fastest_mps: float
    lowest_m: float  # the down of the floor, which is approached slowly
    apart_m: float  # from the target's centre, at least


@dataclass(frozen=True)
class Path:
    t_s: float
    knots: Array
    places: Array  # a row for each step, like the next
    velocities: Array
    hindrance: float  # what nearness to things costs it

    def asked(self, t_s: float) -> Array:
        """The acceleration to ask for then."""
        return _between(KNOTS_S, self.knots, t_s - self.t_s)

    def shifted(self, t_s: float) -> Array:
        """The knots of the same plan, begun then."""
        return np.array([np.interp(KNOTS_S + (t_s - self.t_s), KNOTS_S, axis) for axis in self.knots.T]).T

    def velocity(self, t_s: float) -> Array:
        return _between(TIMES_S, self.velocities, t_s - self.t_s)


def _between(times_s: Array, rows: Array, t_s: float) -> Array:
    later = min(max(int(times_s.searchsorted(t_s)), 1), len(times_s) - 1)
    share = min(max((t_s - times_s[later - 1]) / (times_s[later] - times_s[later - 1]), 0.0), 1.0)
    return np.asarray(rows[later - 1] + share * (rows[later] - rows[later - 1]))


class Planner:
    def __init__(self, mission: Mission) -> None:
        self._mission, self._most_mps2 = mission, 0.9 * braking_mps2(mission)
        self._searched_s = -math.inf

    def plan(self, t_s: float, state: Array, goal: Goal, space: Space, last: Path | None) -> Path:
        """`state` has the position, the velocity and the acceleration as rows."""
        problem = _Problem(self._mission, state, goal, space)
        knots = last.shifted(t_s) if last else np.zeros((KNOTS, 3))
        knots, _, hindrance = self._improved(problem, knots[None], 1 + (not last or last.hindrance > TROUBLE))
        if hindrance[0] > TROUBLE and (hindrance[0] > HIT_COST / 4 or t_s >= self._searched_s + SEARCH_EVERY_S):
            self._searched_s = t_s
            problem.gather(knots[:0])
            unhindered = self._bounded(knots + problem.step(knots)[0])
            knots = np.concatenate((knots, self._alternatives(unhindered, state, goal)))
            knots, costs, hindrance = self._improved(problem, knots, 3, judged=True)
            costs[0] *= LOYALTY
            knots, hindrance = knots[[best := costs.argmin()]], hindrance[[best]]
        places, velocities = problem.flown(knots)
        return Path(t_s, knots[0], places[0], velocities[0], float(hindrance[0]))

    def _alternatives(self, knots: Array, state: Array, goal: Goal) -> Array:
        position, velocity, _ = state
        north, east, _ = (goal.target[0] - position) * 0.1 + velocity
        aside = np.array((-east, north, 0)) / (math.hypot(north, east) + 1e-9)
        offsets = self._mission.keeps_m * _DETOURS @ np.array((aside, (0, 0, 1)))
        lasts_s = max(math.hypot(*velocity) / self._most_mps2, 0.5)
        stop = np.clip((lasts_s - KNOTS_S) / np.gradient(KNOTS_S) + 0.5, 0, 1)[:, None] * -velocity / lasts_s
        return self._bounded(np.concatenate((knots + _SIDESTEP[:, None] * offsets[:, None], stop[None])))

    def _improved(
        self, problem: "_Problem", knots: Array, steps: int, judged: bool = False
    ) -> tuple[Array, Array, Array]:
        """With the cost and the hindrance of each. Unless they are `judged`, those are from before the last step."""
        problem.gather(knots)
        for step in range(steps):
            change, costs, hindrance = problem.step(knots)
            if not judged or step < steps - 1:
                knots = self._bounded(knots + change)
        if judged:
            costs += problem.unseen(knots)
        return knots, costs, hindrance

    def _bounded(self, knots: Array) -> Array:
        knots[..., :2] *= np.minimum(self._most_mps2 / (np.hypot(knots[..., :1], knots[..., 1:2]) + 1e-9), 1)
        knots[..., 2] = np.minimum(np.maximum(knots[..., 2], -MOST_VERTICAL_MPS2), MOST_VERTICAL_MPS2)
        return knots


class _Problem:
    """Arrays have an axis for the plans, and then one for their steps."""

    def __init__(self, mission: Mission, state: Array, goal: Goal, space: Space) -> None:
        self._mission, self._goal, self._space, (position, velocity, acceleration) = mission, goal, space, state
        self._origin, moves = position, np.diff(goal.target[:, :2], axis=0) / STEP_S
        self._down_m = goal.down_m + LEAD_S * (goal.down_m[1] - goal.down_m[0]) / STEP_S
        self._target_mps = np.concatenate((moves, moves[-1:]))
        self._drift = position + TIMES_S[:, None] * velocity + _MOVES[:, KNOTS:] * acceleration
        self._drift_mps = velocity + _SPEEDS[:, KNOTS:] * acceleration
        self._line, along = Cloud(goal.line, position, 0.0), np.diff(goal.line[:, :2], axis=0)
        self._across = along[:, ::-1] * (-1, 1) / (np.sqrt(squares(along))[:, None] + 1e-9)
        line_m = max(LINE_SHARE * mission.keeps_m, mission.distance_m**2 / CUTS_BENDS_M)
        scales_m = (
            RANGE_SHARE * mission.distance_m + RANGE_M,
            line_m * (1 if goal.bearing is None else 1.5),
        )
        self._scales_m = np.array((*scales_m, HEIGHT_SHARE * mission.height_m + 0.1))[:, None]

    def flown(self, knots: Array) -> tuple[Array, Array]:
        return self._drift + _PLACE @ knots, self._drift_mps + _PACE @ knots

    def gather(self, knots: Array) -> None:
        """The points that matter to those plans."""
        near = (
            self._space.near(self.flown(knots)[0], self._mission.keeps_m * (1 + ROOMY) + 0.7) if len(knots) else NOTHING
        )
        self._things = Cloud(near, self._origin, self._mission.stretch)

    def unseen(self, knots: Array) -> Array:
        """What it costs to fly where nothing has been seen, or from where the target cannot be."""
        space, places = self._space, self.flown(knots)[0]
        hidden = space.hides(places[:, WATCHED], self._goal.target[WATCHED]).sum(1) * (self._goal.post is None)
        return np.asarray(UNSEEN_COST * ~space.known_free(places[:, 1::2]) @ (2 * _FADING[1::2]) + HIDDEN_COST * hidden)

    def _beyond_sight(self, places: Array, velocities: Array) -> tuple[Array, Array]:
        """The way and the distance by which each of the first steps has gone on from the last that is known free."""
        fronts = leading(places[:, :SEEN_FOR], velocities[:, :SEEN_FOR], self._mission.keeps_m)
        ways, known = np.zeros_like(places), np.logical_and.accumulate(self._space.known_free(fronts), 1)
        if known.all():
            return ways, ways[..., 0]
        lasts = np.where(known[:, :1], places[np.arange(len(places)), known.sum(1) - 1], self._origin)
        ways[:, :SEEN_FOR] = (places[:, :SEEN_FOR] - lasts[:, None]) * ~known[..., None]
        beyond_m = np.sqrt(squares(ways))
        return ways / (beyond_m[..., None] + 1e-9), beyond_m

    def step(self, knots: Array) -> tuple[Array, Array, Array]:
        """The change to make to the knots, the present costs, and the part of them that is for nearness."""
        mission, goal, count = self._mission, self._goal, len(knots)
        places, velocities = self.flown(knots)
        ways, errors = np.zeros((count, KINDS, STEPS, 3)), np.empty((count, KINDS, STEPS))

        away = places - goal.target
        range_m, apart_m = np.hypot(away[..., 0], away[..., 1]) + 1e-9, np.sqrt(squares(away)) + 1e-9
        ways[:, RANGE, :, :2] = outwards = away[..., :2] / range_m[..., None]
        errors[:, RANGE] = range_m - goal.range_m + LEAD_S * dot(outwards, velocities[..., :2] - self._target_mps)
        if goal.post is not None:
            ways[:, RANGE], ways[:, LINE] = (1, 0, 0), (0, 1, 0)
            errors[:, :HEIGHT] = (places - goal.post + LEAD_S * velocities)[..., :2].transpose(0, 2, 1)
        elif goal.bearing is None:
            rows, off = self._line.nearest(places)
            ways[:, LINE, :, :2] = across = self._across[np.minimum(rows, len(self._across) - 1)]
            errors[:, LINE] = dot(across, off[..., :2] + LEAD_S * velocities[..., :2])
        else:
            ways[:, LINE, :, :2] = across = outwards[..., ::-1] * (-1, 1)
            turn = (np.arctan2(away[..., 1], away[..., 0]) - goal.bearing + math.pi) % math.tau - math.pi
            errors[:, LINE] = range_m * turn + LEAD_S * dot(across, velocities[..., :2] - self._target_mps)
        ways[:, HEIGHT, :, 2], errors[:, HEIGHT] = 1, places[..., 2] + LEAD_S * velocities[..., 2] - self._down_m
        off = self._things.nearest(places)[1]
        room_m = np.sqrt(squares(off)) + 1e-9
        ways[:, THINGS] = off * (-1, -1, -mission.stretch) / room_m[..., None]
        ways[:, TARGET], errors[:, TARGET] = away / -apart_m[..., None], goal.apart_m - apart_m
        speed_mps, down_mps = np.hypot(velocities[..., 0], velocities[..., 1]) + 1e-9, velocities[..., 2]
        ways[:, SPEED, :, :2], errors[:, SPEED] = (
            velocities[..., :2] / speed_mps[..., None],
            speed_mps - goal.fastest_mps,
        )
        ways[:, CLIMB, :, 2] = np.sign(down_mps)
        sinking_mps = np.minimum(np.maximum(goal.lowest_m - places[..., 2], 0) / FLOOR_S, mission.max_descent_mps)
        errors[:, CLIMB] = np.maximum(down_mps - sinking_mps, -down_mps - mission.max_climb_mps)

        weights = np.empty_like(errors)
        weights[:, :THINGS] = _FADING / (self._scales_m * np.maximum(self._scales_m, abs(errors[:, :THINGS])))
        weights[:, TARGET] = (errors[:, TARGET] > 0) * (_FADING / ROOMY_SCALE_M**2)
        ways[:, UNSEEN], errors[:, UNSEEN] = self._beyond_sight(places, velocities)
        weights[:, UNSEEN] = (errors[:, UNSEEN] > 0) / (UNSEEN_M * np.maximum(UNSEEN_M, errors[:, UNSEEN]))
        weights[:, SPEED:] = (errors[:, SPEED:] > 0) / SPEEDING_MPS**2
        spare_m, roomy_m, tight_m = (
            room_m - mission.keeps_m,
            *(STRAYS_M + share * mission.keeps_m for share in (ROOMY, TIGHT)),
        )
        roomy, tight = (spare_m < roomy_m) / ROOMY_SCALE_M**2, (spare_m < tight_m) / TIGHT_SCALE_M**2
        weights[:, THINGS] = both = roomy + tight + 1e-9
        errors[:, THINGS] = (roomy * roomy_m + tight * tight_m) / both - spare_m
        weights[:, THINGS] *= 0.4 + 0.4 * _FADING
        hindrance = (roomy * (roomy_m - spare_m) ** 2 + tight * (tight_m - spare_m) ** 2) @ (0.4 + 0.4 * _FADING)
        hindrance += HIT_COST * np.maximum(-spare_m / mission.keeps_m - 0.3, 0) @ (0.4 + _FADING)

        flat, pulls = knots.reshape(count, -1), weights * errors
        effort, paid = flat @ _EFFORT, pulls * errors
        paid[:, :THINGS] = 2 * paid[:, :THINGS] - _FADING * np.minimum((errors[:, :THINGS] / self._scales_m) ** 2, 1)
        paid[:, THINGS] = 0
        slopes = (_BASIS[:, :, None] * ways.reshape(count, -1, 1, 3)).reshape(count, -1, 3 * KNOTS)
        curvature = (slopes * weights.reshape(count, -1, 1)).transpose(0, 2, 1) @ slopes + _EFFORT
        # Near to things, a step is kept short, so that it does not jump through them.
        curvature += (0.3 / (np.maximum(spare_m, 0) + 0.5) ** 2 @ _STIFFNESS).reshape(curvature.shape)
        gradient = (pulls.reshape(count, 1, -1) @ slopes)[:, 0] + effort
        change = -np.linalg.solve(curvature, gradient[..., None]).reshape(knots.shape)
        return change, paid.sum((1, 2)) + (effort * flat).sum(1) + hindrance, hindrance
