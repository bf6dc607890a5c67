"""From a line on the map to a journey in time, within limits on acceleration, braking and cornering."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.compiler import jit
from testbed.core.geometry import Array

PATH_STEP_M = 0.25
SAMPLE_S = 0.05
PAUSE_S = 2.5
_BELL = np.hanning(33) / np.hanning(33).sum()  # 8 m of path
_ARC_POINTS = 64
NORTH, EAST, DOWN, YAW, TRAVELLED = range(5)  # the columns of a journey, which has a row every SAMPLE_S


class Limits(NamedTuple):
    accel_mps2: float
    brake_mps2: float
    corner_mps2: float


@jit()
def distances(points: Array) -> Array:
    along = np.zeros(len(points))
    for i in range(1, len(points)):
        north, east = points[i, 0] - points[i - 1, 0], points[i, 1] - points[i - 1, 1]
        along[i] = along[i - 1] + math.sqrt(north * north + east * east)
    return along


@jit()
def at_distance(points: Array, along_m: Array, wanted_m: Array) -> Array:
    """Rows of `points`, interpolated and held at the ends. Each search starts from the last, so ask in order."""
    found, i = np.empty((len(wanted_m), points.shape[1])), 0
    for row in range(len(wanted_m)):
        while i < len(points) - 2 and along_m[i + 1] <= wanted_m[row]:
            i += 1
        while i > 0 and along_m[i] > wanted_m[row]:
            i -= 1
        share = min(max((wanted_m[row] - along_m[i]) / max(along_m[i + 1] - along_m[i], 1e-300), 0.0), 1.0)
        for column in range(points.shape[1]):
            found[row, column] = points[i, column] + share * (points[i + 1, column] - points[i, column])
    return found


@jit(inline="always")
def _tangent(points: Array, i: int) -> tuple[float, float]:
    before, after = max(i - 1, 0), min(i + 1, len(points) - 1)
    return points[after, 0] - points[before, 0], points[after, 1] - points[before, 1]


@jit(error_model="numpy")
def rightward(points: Array) -> Array:
    """Unit vectors to the right of a line, one for each of its points."""
    right = np.empty((len(points), 2))
    for i in range(len(points)):
        north, east = _tangent(points, i)
        length = math.hypot(north, east)
        right[i, 0], right[i, 1] = -east / length, north / length
    return right


@jit()
def _headings(points: Array) -> Array:
    yaw, turns = np.empty(len(points)), 0.0
    for i in range(len(points)):
        north, east = _tangent(points, i)
        yaw[i] = math.atan2(east, north) + turns
        if i and abs(yaw[i] - yaw[i - 1]) > math.pi:
            jump = math.copysign(math.tau, yaw[i] - yaw[i - 1])
            yaw[i], turns = yaw[i] - jump, turns - jump
    return yaw


@jit()
def nearest(points: Array, spot: Array) -> int:
    best, least = 0, math.inf
    for i in range(len(points)):
        squared = (points[i, 0] - spot[0]) ** 2 + (points[i, 1] - spot[1]) ** 2
        if squared < least:
            best, least = i, squared
    return best


def evenly(points: Array) -> Array:
    along = distances(points)
    return at_distance(points, along, np.arange(0.0, max(3, int(along[-1] / PATH_STEP_M) + 1)) * PATH_STEP_M)


def smoothed(points: Array) -> Array:
    """No vehicle follows the kinks between a line's points. Mirroring through each end keeps the ends in place."""
    half = len(_BELL) // 2
    padded = points
    while (missing := half - (len(padded) - len(points)) // 2) > 0:  # a short line is mirrored again and again
        reach = min(missing, len(padded) - 1)
        ends = 2 * padded[0] - padded[reach:0:-1], 2 * padded[-1] - padded[-2 : -reach - 2 : -1]
        padded = np.concatenate((ends[0], padded, ends[1]))
    return np.asarray(cv2.filter2D(padded[None], -1, _BELL[None])[0, half:-half])


@dataclass(frozen=True)
class Path:
    points: Array  # (n, 2) north, east, PATH_STEP_M apart
    yaw: Array  # unwrapped

    @classmethod
    def through(cls, points: Array) -> "Path":
        return cls.exactly(evenly(smoothed(evenly(points))))

    @classmethod
    def exactly(cls, even: Array) -> "Path":
        even = np.ascontiguousarray(even)
        return cls(even, _headings(even))

    @property
    def along_m(self) -> Array:
        return np.arange(0.0, len(self.points)) * PATH_STEP_M

    def journey(self, travelled_m: Array) -> Array:
        rows, along_m = np.zeros((len(travelled_m), 5)), self.along_m
        rows[:, :DOWN] = at_distance(self.points, along_m, travelled_m)
        rows[:, YAW], rows[:, TRAVELLED] = np.interp(travelled_m, along_m, self.yaw), travelled_m
        return rows


def round_corners(legs: list[Array], radius_m: float) -> Path:
    """Join lines end to end with arcs. A leg that doubles back is joined by a half circle."""
    bounds = np.array([0, *accumulate(map(len, legs))])
    return Path.through(_joined(np.concatenate(legs, dtype=float), bounds, float(radius_m)))


@jit()
def _joined(points: Array, bounds: NDArray[np.int64], radius_m: float) -> Array:
    """Leg i is from row `bounds[i]` up to row `bounds[i + 1]`."""
    along, legs = distances(points), len(bounds) - 1
    joined, count, trim_m = np.empty((len(points) + _ARC_POINTS * legs, 2)), 0, 0.0
    for leg in range(legs):
        first, end = bounds[leg], bounds[leg + 1]
        wanted, kept = np.empty(end - first), 1
        wanted[0], trim_m = along[first] + trim_m, 0.0
        if leg + 1 < legs:
            turn = _turn(_way(points, end - 2), _way(points, end))
            shorter_m = min(along[end - 1] - along[first], along[bounds[leg + 2] - 1] - along[end])
            trim_m = min(0.0 if turn > 2.8 else max(1.0, radius_m * math.tan(turn / 2)), 0.49 * shorter_m)
        for i in range(first, end):
            if wanted[0] + 0.01 < along[i] < along[end - 1] - trim_m - 0.01:
                wanted[kept], kept = along[i], kept + 1
        wanted[kept] = along[end - 1] - trim_m
        line = at_distance(points[first:end], along[first:end], wanted[: kept + 1])
        if leg:
            _add_arc(joined, count, line)
            count += _ARC_POINTS
        for i in range(len(line)):
            joined[count, 0], joined[count, 1], count = line[i, 0], line[i, 1], count + 1
    return joined[:count]


@jit()
def _add_arc(joined: Array, count: int, line: Array) -> None:
    """A Bezier curve from the last of `count` points to the start of the line."""
    start, end, leaving, arriving = joined[count - 1], line[0], _way(joined, count - 2), _way(line, 0)
    handle = math.hypot(end[0] - start[0], end[1] - start[1]) / (3 * math.cos(_turn(leaving, arriving) / 4) ** 2)
    for i in range(_ARC_POINTS):
        t = i / (_ARC_POINTS - 1)
        for axis in range(2):
            near, far = start[axis] + handle * leaving[axis], end[axis] - handle * arriving[axis]
            joined[count + i, axis] = (1 - t) ** 3 * start[axis] + 3 * t * (1 - t) * (near + t * (far - near))
            joined[count + i, axis] += t**3 * end[axis]


@jit(error_model="numpy")
def _way(points: Array, i: int) -> tuple[float, float]:
    """The unit vector from that point to the next."""
    north, east = points[i + 1, 0] - points[i, 0], points[i + 1, 1] - points[i, 1]
    return north / math.hypot(north, east), east / math.hypot(north, east)


@jit()
def _turn(a: tuple[float, float], b: tuple[float, float]) -> float:
    return abs(math.atan2(a[0] * b[1] - a[1] * b[0], a[0] * b[0] + a[1] * b[1]))


def drive(path: Path, wanted_mps: Array, limits: Limits, start_mps: float) -> Array:
    """Distance travelled at each SAMPLE_S, until it stops at the end. It pauses wherever the wanted speed is 0."""
    accel, brake, corner = map(float, limits)
    return _travelled(_speeds(path.yaw, wanted_mps, accel, brake, corner, float(start_mps)), wanted_mps)


@jit()
def _speeds(yaw: Array, wanted_mps: Array, accel: float, brake: float, corner: float, start_mps: float) -> Array:
    speed, last = np.zeros(len(yaw)), len(yaw) - 1
    squared = start_mps**2
    for i in range(last):
        curvature = abs(yaw[i + 1] - yaw[max(i - 1, 0)]) / (PATH_STEP_M * (2 if i else 1)) + 1e-9
        speed[i] = squared = min(squared, wanted_mps[i] ** 2, corner / curvature)
        squared += 2 * accel * PATH_STEP_M
    squared = 0.0
    for i in range(last - 1, -1, -1):
        squared = min(speed[i], squared + 2 * brake * PATH_STEP_M)
        speed[i] = math.sqrt(squared)
    return speed


@jit()
def _travelled(speed: Array, wanted_mps: Array) -> Array:
    steps = len(speed) - 1
    moving_s, leaves_s, clock_s = np.empty(steps), np.empty(steps), 0.0
    for i in range(steps):
        moving_s[i] = 2 * PATH_STEP_M / max(speed[i] + speed[i + 1], 1e-3)
        leaves_s[i] = clock_s + PAUSE_S * (wanted_mps[i] == 0)
        clock_s = leaves_s[i] + moving_s[i]
    travelled, i = np.empty(math.ceil(clock_s / SAMPLE_S) + 1), 0
    for sample in range(len(travelled)):
        while i + 1 < steps and leaves_s[i + 1] <= sample * SAMPLE_S:
            i += 1
        since = min(max(sample * SAMPLE_S - leaves_s[i], 0.0), moving_s[i])
        travelled[sample] = i * PATH_STEP_M + since * (speed[i] + (speed[i + 1] - speed[i]) * since / moving_s[i] / 2)
    return travelled
