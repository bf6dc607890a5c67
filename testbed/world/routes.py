"""From a line on the map to a journey in time, within limits on acceleration, braking and cornering."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

from testbed.controllers.geometry import Array

PATH_STEP_M = 0.25
SAMPLE_S = 0.05
_BELL = np.hanning(33)  # 8 m of path
NORTH, EAST, DOWN, YAW, TRAVELLED = range(5)  # the columns of a journey, which has a row every SAMPLE_S


class Limits(NamedTuple):
    accel_mps2: float
    brake_mps2: float
    corner_mps2: float


def distances(points: Array) -> Array:
    return np.concatenate(([0], np.hypot(*np.diff(points, axis=0).T).cumsum()))


def at_distance(points: Array, along_m: Array, wanted_m: Array) -> Array:
    return np.stack([np.interp(wanted_m, along_m, column) for column in points.T], axis=-1)


def rightward(points: Array) -> Array:
    """Unit vectors to the right of a line, one for each of its points."""
    tangent = np.gradient(points, axis=0)
    return tangent[:, ::-1] * (-1, 1) / np.hypot(*tangent.T)[:, None]


def _evenly(points: Array) -> Array:
    along = distances(points)
    return at_distance(points, along, np.arange(max(3, int(along[-1] / PATH_STEP_M) + 1)) * PATH_STEP_M)


@dataclass(frozen=True)
class Path:
    points: Array  # (n, 2) north, east, PATH_STEP_M apart
    yaw: Array  # unwrapped

    @classmethod
    def through(cls, points: Array) -> "Path":
        even = _evenly(points)
        # No vehicle follows the kinks between a line's points. Mirroring through each end keeps the ends in place.
        padded = np.pad(even, ((len(_BELL) // 2,) * 2, (0, 0)), "reflect", reflect_type="odd")
        even = _evenly(np.stack([np.convolve(column, _BELL / _BELL.sum(), "valid") for column in padded.T], axis=1))
        north, east = np.gradient(even, axis=0).T
        return cls(even, np.unwrap(np.arctan2(east, north)))

    @property
    def along_m(self) -> Array:
        return np.arange(len(self.points)) * PATH_STEP_M

    def journey(self, travelled_m: Array) -> Array:
        rows = np.zeros((len(travelled_m), 5))
        rows[:, [NORTH, EAST, YAW]] = at_distance(np.c_[self.points, self.yaw], self.along_m, travelled_m)
        rows[:, TRAVELLED] = travelled_m
        return rows


_BEZIER = np.array([[(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3] for t in np.linspace(0, 1, 64)])


def round_corners(legs: list[Array], radius_m: float) -> Path:
    """Join lines end to end with arcs. A leg that doubles back is joined by a half circle."""
    lengths = [distances(leg) for leg in legs]
    trims = [0.0]
    for (before, after), (first, second) in zip(pairwise(legs), pairwise(lengths), strict=True):
        turn = _turn(before[-1] - before[-2], after[1] - after[0])
        wanted = 0.0 if turn > 2.8 else max(1.0, radius_m * math.tan(turn / 2))
        trims.append(min(wanted, 0.49 * first[-1], 0.49 * second[-1]))
    kept = []
    for leg, along, (start, end) in zip(legs, lengths, pairwise([*trims, 0.0]), strict=True):
        inner = along[(along > start + 0.01) & (along < along[-1] - end - 0.01)]
        kept.append(at_distance(leg, along, np.r_[start, inner, along[-1] - end]))
    pieces = [kept[0]]
    for before, after in pairwise(kept):
        leaving, arriving = _unit(before[-1] - before[-2]), _unit(after[1] - after[0])
        handle = math.dist(before[-1], after[0]) / (3 * math.cos(_turn(leaving, arriving) / 4) ** 2)
        pieces += [_BEZIER @ (before[-1], before[-1] + handle * leaving, after[0] - handle * arriving, after[0]), after]
    return Path.through(np.concatenate(pieces))


def _unit(vector: Array) -> Array:
    return vector / math.hypot(*vector)


def _turn(a: Array, b: Array) -> float:
    return abs(math.atan2(a[0] * b[1] - a[1] * b[0], a @ b))


def drive(path: Path, wanted_mps: Array, limits: Limits, start_mps: float, pause_s: float = 2.5) -> Array:
    """Distance travelled at each SAMPLE_S, until it stops at the end. It pauses wherever the wanted speed is 0."""
    curvature = np.abs(np.gradient(path.yaw)) / PATH_STEP_M + 1e-9
    speed = np.minimum(wanted_mps, np.sqrt(limits.corner_mps2 / curvature))
    speed[0], speed[-1] = min(speed[0], start_mps), 0
    _limit_change(speed, limits.accel_mps2)
    _limit_change(speed[::-1], limits.brake_mps2)
    moving_s = 2 * PATH_STEP_M / np.maximum(speed[:-1] + speed[1:], 1e-3)
    paused_s = pause_s * (wanted_mps[:-1] == 0)
    leaves_s = np.cumsum(moving_s + paused_s) - moving_s
    times = np.arange(0, leaves_s[-1] + moving_s[-1] + SAMPLE_S, SAMPLE_S)
    step = np.maximum(np.searchsorted(leaves_s, times, "right") - 1, 0)
    since = np.clip(times - leaves_s[step], 0, moving_s[step])
    return step * PATH_STEP_M + since * (speed[step] + (speed[step + 1] - speed[step]) * since / moving_s[step] / 2)


@njit(cache=True)
def _limit_change(speed: Array, most_mps2: float) -> None:
    for i in range(1, len(speed)):
        speed[i] = min(speed[i], math.sqrt(speed[i - 1] ** 2 + 2 * most_mps2 * PATH_STEP_M))
