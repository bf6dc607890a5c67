"""A Kalman filter for something that speeds up, brakes and turns."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from testbed.core.geometry import Array

MANOEUVRE_S = 4.0  # an acceleration lasts about this long
LONGEST_COAST_S = 5.0  # the estimate goes no further without a box
CLIMB_SHARE = 0.3  # vertical manoeuvres against horizontal ones


@dataclass(frozen=True)
class Belief:
    t_s: float
    mean: Array  # rows: position, velocity, acceleration; columns: north, east, down
    covariance: Array  # 9 x 9, of the mean read row by row
    leaning: Array  # 9 x n: how the mean would move with each of the rig's errors

    @property
    def position(self) -> Array:
        return np.asarray(self.mean[0])

    @property
    def sigma_m(self) -> float:
        return math.sqrt((self.covariance[0, 0] + self.covariance[1, 1]) / 2)


def start(t_s: float, position: Array, errors: int, velocity: Array | None = None) -> Belief:
    """`velocity` is a guess, if there is one."""
    sigma = np.outer((10.0, 6.0, 2.0) if velocity is None else (10.0, 2.0, 1.0), (1, 1, CLIMB_SHARE))
    mean = np.array((position, (0, 0, 0) if velocity is None else velocity, (0, 0, 0)))
    return Belief(t_s, mean, np.diag(sigma.ravel() ** 2), np.zeros((9, errors)))


_AXES = np.eye(3)[None, :, None, :]
_NOISE_AXES = _AXES * np.array((1, 1, CLIMB_SHARE**2))


def mean_at(belief: Belief, t_s: float) -> Array:
    """Singer's model, with the acceleration turning as the velocity does."""
    dt = min(t_s - belief.t_s, LONGEST_COAST_S)
    if dt <= 0:
        return belief.mean
    (north, east, _), (north_rate, east_rate, _) = belief.mean[1:].tolist()
    speed2 = north * north + east * east
    along = (north * north_rate + east * east_rate) / (speed2 + 1)  # negative when braking, per second
    moving_s = min(dt, -MANOEUVRE_S * math.log1p(1 / (along * MANOEUVRE_S))) if along * MANOEUVRE_S < -1 else dt
    transition = _singer(dt)
    mean = _singer(moving_s) @ belief.mean  # braking ends at rest, not in reverse

    # Singer's model keeps the acceleration's direction. In a turn it follows the velocity round.
    turn = (north * east_rate - east * north_rate) / (speed2 + 4) * transition[1, 2]
    for row, share, added in ((0, 1 / 3, transition[0, 2]), (1, 1 / 2, transition[1, 2]), (2, 1, transition[2, 2])):
        cos, sin = math.cos(turn * share) - 1, math.sin(turn * share)
        mean[row, 0] += added * (cos * north_rate - sin * east_rate)
        mean[row, 1] += added * (sin * north_rate + cos * east_rate)
    return mean


def advance(belief: Belief, t_s: float, jerk: float) -> Belief:
    """`jerk` is in m/s^2 a root second."""
    dt = min(t_s - belief.t_s, LONGEST_COAST_S)
    if dt <= 0:
        return belief
    full, noise = _spreading(dt, jerk)
    return Belief(t_s, mean_at(belief, t_s), full @ belief.covariance @ full.T + noise, full @ belief.leaning)


@lru_cache(maxsize=512)  # a steady loop asks for the same few times again and again
def _spreading(dt: float, jerk: float) -> tuple[Array, Array]:
    """The transition of the whole state, and the noise that it gains."""
    full = (_singer(dt)[:, None, :, None] * _AXES).reshape(9, 9)
    impulse = np.array([_singer(dt * share)[:, 2] for share in (0.21, 0.79)])  # two-point quadrature
    noise = (impulse.T @ impulse * (jerk * jerk * dt / 2))[:, None, :, None] * _NOISE_AXES
    return full, noise.reshape(9, 9)


@lru_cache(maxsize=512)
def _singer(dt: float) -> Array:
    gained = -math.expm1(-dt / MANOEUVRE_S) * MANOEUVRE_S
    return np.array(((1, dt, MANOEUVRE_S * (dt - gained)), (0, 1, gained), (0, 0, 1 - gained / MANOEUVRE_S)))


@dataclass(frozen=True)
class Correction:
    belief: Belief
    distance: float  # squared Mahalanobis distance of the first two measurements, with the slack as further noise
    # The residual, and how the rig's errors would change it, both scaled to a noise of 1.
    residual: Array
    slopes: Array


def correct(belief: Belief, rows: Array, measured: Array, noise: Array, slack: float, shifts: Array) -> Correction:
    """Measure `rows @ position`. `shifts` says how `measured` should move with each of the rig's errors."""
    shared = belief.covariance[:, :3] @ rows.T
    spread = rows @ shared[:3] + np.diag(noise * noise)
    residual, slopes = measured - rows @ belief.position, rows @ belief.leaning[:3] - shifts
    whiten = np.linalg.inv(np.linalg.cholesky(spread))
    gain = shared @ whiten.T @ whiten
    covariance = belief.covariance - gain @ shared.T
    (a, b), (_, d) = (spread[:2, :2] + slack * slack * np.eye(2)).tolist()
    x, y = residual[:2].tolist()
    mean, leaning = belief.mean + (gain @ residual).reshape(3, 3), belief.leaning - gain @ slopes
    corrected = Belief(belief.t_s, mean, (covariance + covariance.T) / 2, leaning)
    distance = (d * x * x - 2 * b * x * y + a * y * y) / (a * d - b * b)
    return Correction(corrected, distance, whiten @ residual, whiten @ slopes)
