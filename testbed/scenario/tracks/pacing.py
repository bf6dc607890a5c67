"""A track's timetable, kept as closely as the target's kind can keep it."""

import math
from typing import NamedTuple

import numpy as np
from scipy import interpolate, ndimage

from testbed.core.geometry import Array
from testbed.scenario.tracks.shaping import Line

TICK_S, SMOOTH_S = 0.1, 0.7
CATCH_UP_PER_S = 1.0
HELD_S, OVER_HELD, OVER_HELD_MPS = 9.0, 1.15, 1.0
CREEP_MPS = 0.3  # in place of a speed of 0 between two places
EVERY_S, EVERY_M, SAME_M = 0.5, 0.5, 0.2  # between waypoints


class Ability(NamedTuple):
    """The most that a kind can do, and how it usually moves."""

    speed_mps: float
    accel_mps2: float
    brake_mps2: float
    corner_mps2: float
    turn_rad_per_s: float
    unrest: float  # see `shaping.steadied`
    stiffness_m3: float  # see `shaping.line_through`
    steepest: float  # rise over run


CAR = Ability(45, 5, 8, 8, 1.2, 1.5, 4, 0.3)
ABILITIES = {
    "truck": Ability(33, 2, 6, 5, 0.8, 1.0, 8, 0.2),
    "cyclist": Ability(25, 3, 6, 7, 2.0, 0.4, 3, 0.35),
    "person": Ability(9, 4, 5, 5, 4.0, 0.05, 1, 0.45),
    "drone": Ability(30, 10, 10, 10, 4.0, 3.0, 2, 0.45),
}


def timetable_of_speeds(line: Line, speed_mps: Array) -> tuple[Array, Array]:
    """Times and distances. The acceleration is even from each fix to the next."""
    known = speed_mps >= 0
    along_m = np.interp(np.arange(len(line.along_m) * 2 - 1) / 2, np.arange(len(line.along_m)), line.along_m)
    squared = np.interp(along_m[1::2], line.fixes_m[known], speed_mps[known] ** 2)
    return np.r_[0, (np.diff(line.along_m) / np.sqrt(squared).clip(CREEP_MPS)).cumsum()], line.along_m


def credible_mps(t_s: Array, along_m: Array) -> float:
    """A little over the highest speed that a recording holds for some seconds. What is briefer is its receiver's."""
    ticks_s = np.arange(0, t_s[-1] + TICK_S, TICK_S)
    speeds = np.diff(np.interp(ticks_s, t_s, along_m)) / TICK_S
    return OVER_HELD * float(ndimage.median_filter(speeds, round(HELD_S / TICK_S)).max()) + OVER_HELD_MPS


def paced(line: Line, t_s: Array, along_m: Array, able: Ability, for_s: float) -> tuple[Array, Array]:
    """At every tick: how far along the line the target is, and how far the timetable would have it."""
    ticks_s, pad = np.arange(0, min(for_s, 3 * t_s[-1] + 60), TICK_S), round(5 * SMOOTH_S / TICK_S)
    wanted_m = interpolate.PchipInterpolator(t_s, along_m)(ticks_s.clip(max=t_s[-1]))
    longer_m = np.pad(wanted_m, pad, "reflect", reflect_type="odd")
    smooth_m = ndimage.gaussian_filter1d(longer_m, SMOOTH_S / TICK_S, mode="nearest")[pad:-pad]
    wanted_mps, most_mps = np.gradient(smooth_m, TICK_S), _most_speeds(line, able)
    at_m, speed, done_m = 0.0, min(wanted_mps[0], most_mps[0]), []
    for due_m, due_mps in zip(smooth_m.tolist(), wanted_mps.tolist(), strict=True):
        done_m.append(at_m)
        late_m = due_m - at_m
        hurry = min(CATCH_UP_PER_S * late_m, math.sqrt(able.brake_mps2 * abs(late_m)))
        allowed = float(np.interp(at_m + speed * TICK_S, line.along_m, most_mps))
        change = min(max(min(due_mps + hurry, allowed) - speed, -able.brake_mps2 * TICK_S), able.accel_mps2 * TICK_S)
        at_m, speed = min(at_m + max(speed + change / 2, 0) * TICK_S, line.along_m[-1]), max(speed + change, 0)
    return np.array(done_m), wanted_m


def _most_speeds(line: Line, able: Ability) -> Array:
    """At each point: what its bend allows, and from which it can brake for all that follow and for the end."""
    bend = line.curvature + 1e-9
    squared = np.minimum(np.minimum(able.corner_mps2 / bend, (able.turn_rad_per_s / bend) ** 2), able.speed_mps**2)
    squared = np.minimum(np.r_[squared, 0], np.r_[np.inf, squared])
    room = 2 * 0.9 * able.brake_mps2 * line.along_m
    return np.asarray(np.sqrt(np.maximum(np.minimum.accumulate((squared + room)[::-1])[::-1] - room, 0)))


def as_waypoints(done_m: Array) -> tuple[Array, Array]:
    """Times and distances that are far enough apart to survive rounding. A stop is the same distance twice."""
    ticks, along_m = [0], [0.0]
    moving = np.diff(done_m) > 0.02 * TICK_S
    for tick, (at_m, changes) in enumerate(zip(done_m[1:].tolist(), np.diff(moving, append=False), strict=True), 1):
        moved_m = at_m - along_m[-1]
        if changes or (moved_m >= EVERY_M and (tick - ticks[-1]) * TICK_S > EVERY_S - 1e-6):
            ticks.append(tick)
            along_m.append(at_m if moved_m > SAME_M else along_m[-1])
    return np.array(ticks) * TICK_S, np.array(along_m)
