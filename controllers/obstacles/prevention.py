"""Collision prevention: an acceleration is allowed only if the vehicle could still stop after it, in free space."""

import math

import numpy as np

from testbed.controllers.obstacles.space import Cloud, Mask, Space, leading, squares
from testbed.controllers.types import Mission, TargetEstimate
from testbed.core.geometry import Array

TILT_LAG_S, HELD_S = 0.2, 0.15  # the vehicle goes on as it was, then does as it is asked, and only then brakes
SWERVING_SHARE = 0.82  # of the limit of acceleration, like the next
SWING_S_PER_MPS2, COMMAND_LAG_S = 0.012, 0.12
BRAKING_SHARE, MOST_BRAKING_MPS2, VERTICAL_BRAKING_MPS2 = 0.72, 7.0, 3.0
RESERVE = 1.13  # it can brake this much harder than it counts on
CREEP_MPS = 1.2  # the most that is flown into space that has not been seen, and only the way that it looks
BLIND_AFTER_S = 0.5
SLACK_M = 0.02
MEANWHILE = np.array((0.25, 0.5, 0.75))[:, None]  # the shares of the time before it brakes at which it is judged too
MEANWHILE_KEEPS = 0.9  # of the distance, since that part of the way is the surest
STANDS_S, ALIKE_MPS2 = 0.07, 1.0  # what is safe even with this much more delay is not judged again until then
# It may steer as it brakes, and end this share of the way aside, or go down or up at this share of its limits.
BENDS, DIVES = np.array(((0, 0), (-0.1, 0), (0.1, 0), (-0.2, 0), (0.2, 0), (0, 0.9), (0, -0.7))).T
_WAYS = np.array([(math.cos(way), math.sin(way), 0) for way in np.arange(8) * math.pi / 4])
_NUDGES = np.concatenate((*(_WAYS * size for size in (1.5, 3.5)), ((0, 0, -2.5), (0, 0, 2.5))))
_SIDES = np.array((-1, 0, 1))[:, None, None]
_TOWARDS_BRAKING = np.array((0.15, 0.3, 0.5, 0.75))[:, None]
_SWERVES = np.array(((0, 0), (-4, 0), (4, 0), (0, -2.5), (0, 2.5)))  # aside and down, while braking
_GOES_ON_AS = np.array((0, 3, 4, 6, 5))  # the way of braking that each swerve begins
SWERVE_M_PER_MPS2 = 0.005
STEERING_MARGIN = 0.25  # of the distance kept. A way out that needs steering is less sure, so it needs this much more
_DOUBTS = STEERING_MARGIN * np.maximum(abs(BENDS) / BENDS.max(), DIVES != 0)
STOPS_IN_S = 0.3  # the last of the speed is taken off this gently
RETURNS_IN_S, RETURNS_MPS = 0.7, 0.6  # to where it should have stopped


def is_blind(space: Space | None, now_s: float) -> bool:
    return space is None or now_s - space.t_s > BLIND_AFTER_S


def braking_mps2(mission: Mission) -> float:
    return min(BRAKING_SHARE * mission.max_accel_mps2, MOST_BRAKING_MPS2)


def fastest_mps(mission: Mission, free_m: float, stale_s: float) -> float:
    """From which it stops within that distance."""
    delay_s, braking = stale_s + TILT_LAG_S + HELD_S, braking_mps2(mission)
    return max(math.sqrt((braking * delay_s) ** 2 + 2 * braking * max(free_m, 0.0)) - braking * delay_s, CREEP_MPS)


class Prevention:
    """`lowest_m` and `highest_m` are the downs of the floor and the ceiling, which no way out may cross."""

    def __init__(self, mission: Mission) -> None:
        self._mission, self._braking_mps2 = mission, braking_mps2(mission)
        self._doubts_m, self._t_s = _DOUBTS * mission.keeps_m, math.inf
        self._velocity: Array = np.zeros(3)
        self._passed: tuple[Space, float, Array] | None = None  # in what, until when, and what was asked
        self._acceleration: Array = np.zeros(3)
        self._commanded: Array = np.zeros(3)
        self._stood: Array | None = None  # where it came to rest while blind
        self.lowest_m, self.highest_m = math.inf, -math.inf

    def watch(self, t_s: float, velocity: Array) -> Array:
        """Returns the acceleration that the vehicle is seen to have."""
        if (dt_s := t_s - self._t_s) > 0:
            self._acceleration += ((velocity - self._velocity) / dt_s - self._acceleration) * min(dt_s / 0.06, 1.0)
        self._t_s, self._velocity = t_s, velocity
        return self._acceleration

    def note(self, flown: Array, dt_s: float) -> None:
        """The acceleration that has gone to the autopilot."""
        self._commanded = self._commanded + (flown - self._commanded) * min(dt_s / COMMAND_LAG_S, 1.0)

    def instead(
        self, space: Space | None, blind: bool, target: TargetEstimate, state: Array, asked: Array, stale_s: float
    ) -> tuple[Array, str] | None:
        """The nearest acceleration to the one `asked` that is safe, and why, or None if that one is.

        `state` has the position and the velocity as rows.
        """
        velocity, back = state[1], self._way_back(space, blind, state)
        if space and not blind and asked @ back >= 0:
            if (
                (passed := self._passed)
                and passed[0] is space
                and passed[1] > self._t_s
                and math.dist(passed[2], asked) < ALIKE_MPS2
            ):
                return None
            for stands_s in (STANDS_S, 0.0):
                clear, seen = self._judge(space, target, state, asked[None], stale_s + stands_s)
                if ((clear >= self._doubts_m) & seen).any():
                    self._passed = space, self._t_s + stands_s, asked.copy()
                    return None
            why = "unseen" if (clear >= self._doubts_m).any() else "obstacle"
        else:
            why = "depth" if blind else "obstacle"
        self._passed, stopping = None, _within((back - velocity) / STOPS_IN_S, RESERVE * self._braking_mps2)
        if space is None:
            return stopping, "depth"
        aside = np.array((-velocity[1], velocity[0], 0)) / max(math.hypot(velocity[0], velocity[1]), 3.0)
        options = stopping + _SWERVES @ np.array((aside, (0, 0, 1)))
        if not blind:
            options = np.concatenate((options, asked + _TOWARDS_BRAKING * (stopping - asked), asked + _NUDGES))
        options = _within(options, SWERVING_SHARE * self._mission.max_accel_mps2)
        kept = np.union1d(0, np.flatnonzero(self._within_limits(state, options, asked) & (options @ back >= 0)))
        options = options[kept]
        clear, seen = self._judge(space, target, state, options, stale_s)
        safe = ((clear >= self._doubts_m) & (seen | blind)).any(1)
        if safe.any():
            return options[np.where(safe, squares(options - (stopping if blind else asked)), np.inf).argmin()], why
        # Nothing is safe, so it brakes, and swerves only if that clearly leaves more room.
        swerves = kept[kept < len(_SWERVES)]
        room_m = clear[np.arange(len(swerves)), _GOES_ON_AS[swerves]]
        return options[(room_m - SWERVE_M_PER_MPS2 * abs(_SWERVES[swerves]).sum(1)).argmax()], why

    def _way_back(self, space: Space | None, blind: bool, state: Array) -> Array:
        """The velocity that ends a stop. At none, wind and the autopilot's integrator would carry it on for metres."""
        mission, (position, velocity), way = self._mission, state, np.zeros(3)
        stood, self._stood = self._stood, None
        if math.hypot(*velocity) > CREEP_MPS:
            return way
        if blind:  # the position may have jumped meanwhile
            self._stood = stood if stood is not None and math.dist(stood, position) < mission.keeps_m else position
            way = self._stood - position
        if space:
            away = Cloud(space.near(position, mission.keeps_m), position, mission.stretch).nearest(position)[1]
            way = way + away * max(MEANWHILE_KEEPS * mission.keeps_m / (math.hypot(*away) + 1e-9) - 1, 0.0)
        return way * min(1 / RETURNS_IN_S, RETURNS_MPS / (math.hypot(*way) + 1e-9))

    def _within_limits(self, state: Array, options: Array, asked: Array) -> Mask:
        """A way out takes the vehicle no faster, higher, lower or further out than it may go, or was asked to."""
        mission, (position, velocity) = self._mission, state
        then = velocity + np.concatenate((asked[None], options)) * STOPS_IN_S
        there = position + then
        excess = np.column_stack(
            (
                np.hypot(then[:, 0], then[:, 1]) - mission.max_speed_mps,
                then[:, 2] - mission.max_descent_mps,
                -then[:, 2] - mission.max_climb_mps,
                there[:, 2] - self.lowest_m,
                self.highest_m - there[:, 2],
                np.hypot(*(there[:, :2] - mission.home).T) - mission.max_radius_m,
            )
        )
        return np.asarray((excess[1:] <= np.maximum(excess[0], 0)).all(1))

    def _judge(
        self, space: Space, target: TargetEstimate, state: Array, options: Array, stale_s: float
    ) -> tuple[Array, Mask]:
        """For each option and each way of braking after it: the room to spare, and whether that way was seen."""
        mission, (position, velocity) = self._mission, state
        # The tilt that is on its way counts as there, if it is the worse. The further it leans, the later it is back.
        way = velocity + self._commanded * TILT_LAG_S
        leaning = max(self._acceleration, self._commanded, key=lambda each: float(each @ way))
        delay_s = stale_s + TILT_LAG_S + SWING_S_PER_MPS2 * max(float(leaning @ way), 0.0) / (math.hypot(*way) + 1e-9)
        carried = velocity + leaning * delay_s
        reached = position + (velocity + carried) * (delay_s / 2)
        then = carried + options * HELD_S
        level_mps = np.hypot(then[:, 0], then[:, 1])
        start = reached + (carried + then) * (HELD_S / 2)
        lasts_s = np.maximum(level_mps / self._braking_mps2, abs(then[:, 2]) / VERTICAL_BRAKING_MPS2)[:, None]
        ways = then * (level_mps[:, None] / self._braking_mps2 / 2 + STOPS_IN_S / 6)
        shares = np.linspace(0, 1, min(max(math.ceil(math.sqrt(squares(ways).max()) / mission.keeps_m), 2), 12) + 1)
        aside = ways[:, (1, 0, 2)] * (-1, 1, 0)
        bent = (BENDS[:, None] * shares**2)[..., None] * aside[:, None, None]
        paths = start[:, None, None] + shares[:, None] * ways[:, None, None] + bent
        braked_s = lasts_s * (1 - np.sqrt(1 - shares))
        dives_mps = DIVES * np.where(DIVES > 0, mission.max_descent_mps, mission.max_climb_mps)
        changes_mps = (dives_mps - then[:, 2:])[..., None]
        changing_s = np.minimum(braked_s[:, None], abs(changes_mps) / VERTICAL_BRAKING_MPS2)
        gained_m = np.sign(changes_mps) * VERTICAL_BRAKING_MPS2 * changing_s * (braked_s[:, None] - changing_s / 2)
        downs_m = (start[:, 2:] + then[:, 2:] * braked_s)[:, None] + gained_m
        paths[..., 2] = np.clip(downs_m, min(self.highest_m, position[2]), max(self.lowest_m, position[2]))

        soon_s = (delay_s + HELD_S) * MEANWHILE
        meanwhile = position + velocity * soon_s + leaning * soon_s**2 / 2
        meanwhile = meanwhile + (options - leaning)[:, None] * np.maximum(soon_s - stale_s - TILT_LAG_S / 2, 0) ** 2 / 2

        flat = np.concatenate((position[None], meanwhile.reshape(-1, 3), paths.reshape(-1, 3)))
        cloud = Cloud(space.near(flat, mission.keeps_m), position, mission.stretch)
        (now_m,), soon_m, later_m = np.split(cloud.distances(flat), (1, 1 + len(options) * len(MEANWHILE)))
        # From too near, it must move away.
        spare_m = later_m.reshape(paths.shape[:3]) - np.minimum(now_m + SLACK_M * (3 * shares - 1), mission.keeps_m)
        soon_m = soon_m.reshape(len(options), -1).min(1) - min(now_m - SLACK_M, MEANWHILE_KEEPS * mission.keeps_m)
        spare_m[..., 0] = np.minimum(spare_m[..., 0], soon_m[:, None])
        if target.unseen_s < BLIND_AFTER_S:  # it is not among the points, since it moves on
            times_s = delay_s + HELD_S + braked_s
            apart = paths - target.position - (times_s[..., None] * target.velocity)[:, None]
            apart_m = min(mission.keeps_m + mission.target_size_m * 0.8, math.dist(position, target.position) - SLACK_M)
            spare_m = np.minimum(spare_m, np.sqrt(squares(apart)) - apart_m)
        fronts = leading(paths[:, :, (len(shares) // 2, -1)], then[:, None, None], mission.airframe_m[0])
        # Along the edge of the view, a post that is just outside it would never show, so the tips too must be seen.
        sideways = then[:, (1, 0, 2)] * (-1, 1, 0) * _SIDES * mission.airframe_m[0]
        seen = space.known_free(fronts + (sideways / (level_mps[:, None] + 0.3))[:, :, None, None]).all((0, 3))
        if not seen.all():
            faced = space.faces((then + sideways / mission.keeps_m).reshape(-1, 3)).reshape(len(_SIDES), -1).all(0)
            seen |= ((np.sqrt(squares(then)) < CREEP_MPS) & faced)[:, None]
        return spare_m.min(2), np.asarray(seen)


def _within(vectors: Array, level: float) -> Array:
    limited = vectors * np.minimum(level / (np.hypot(vectors[..., :1], vectors[..., 1:2]) + 1e-9), 1)
    limited[..., 2] = np.clip(vectors[..., 2], -VERTICAL_BRAKING_MPS2 * 1.5, VERTICAL_BRAKING_MPS2 * 1.5)
    return np.asarray(limited)
