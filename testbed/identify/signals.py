"""Quantities that were sampled at their own, uneven times."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from testbed.core.geometry import Array

GAP_S, GAP_PERIODS = 0.35, 2.5  # a pause that is longer than both is a hole in the log
FASTEST_RAD_PER_S = 30.0  # a quicker turn is a reset of the estimate
MOST_VIBRATION = 0.3  # of the body's rates


class Signal(NamedTuple):
    t_s: Array  # rising
    values: Array  # a row for each time

    @property
    def rate_hz(self) -> float:
        return 1 / float(np.median(np.diff(self.t_s)))

    def at(self, t_s: Array) -> Array:
        return np.stack([np.interp(t_s, self.t_s, column) for column in self.values.T], axis=-1)

    def covers(self, t_s: Array) -> NDArray[np.bool_]:
        after = np.searchsorted(self.t_s, t_s).clip(1, len(self.t_s) - 1)
        close = self.t_s[after] - self.t_s[after - 1] < max(GAP_S, GAP_PERIODS / self.rate_hz)
        return np.asarray(close & (t_s >= self.t_s[0]) & (t_s <= self.t_s[-1]))


def attitude_signal(t_s: Array, quaternions: Array) -> Signal:
    """With each on the side of the one before, so that they can be interpolated."""
    flips = np.cumsum(np.r_[False, (quaternions[1:] * quaternions[:-1]).sum(1) < 0]) % 2
    return Signal(t_s, quaternions * (1 - 2 * flips[:, None]))


def rotations(attitude: Signal, t_s: Array) -> Rotation:
    """From body axes to the world's."""
    return Rotation.from_quat(np.roll(attitude.at(t_s), -1, axis=-1))


def body_rates(attitude: Signal, gyroscope: Signal | None) -> Signal:
    """The gyroscope's, unless vibration swamps what was logged of them. The attitude sums all of its samples."""
    turned = rotations(attitude, attitude.t_s)
    rates = (turned[:-1].inv() * turned[1:]).as_rotvec() / np.diff(attitude.t_s)[:, None]
    rates[np.linalg.norm(rates, axis=1) > FASTEST_RAD_PER_S] = 0
    derived = Signal((attitude.t_s[1:] + attitude.t_s[:-1]) / 2, rates)
    if not gyroscope:
        return derived
    vibration = np.abs(gyroscope.at(derived.t_s) - rates).sum()
    return gyroscope if vibration < MOST_VIBRATION * np.abs(rates).sum() else derived
