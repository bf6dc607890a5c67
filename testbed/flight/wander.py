"""Noise that drifts instead of jumping, for gusts and for an autopilot's estimation error."""

import copy
import math

import numpy as np
from numpy.typing import ArrayLike

from testbed.core.geometry import Array

WAVES = 12


class Wander:
    """A sum of random waves: smooth, and a function of time alone, so it does not matter how often it is read."""

    def __init__(self, sigma: ArrayLike, periods_s: tuple[float, float], rng: np.random.Generator) -> None:
        sigmas = np.asarray(sigma, float)[:, None]
        self._rate = math.tau / np.exp(
            rng.uniform(math.log(periods_s[0]), math.log(periods_s[1]), (len(sigmas), WAVES))
        )
        self._phase = rng.uniform(0, math.tau, self._rate.shape)
        weight = 1 / np.sqrt(self._rate)  # slow waves are the larger, as in turbulence
        self._amplitude = sigmas * weight / np.sqrt((weight**2).sum(1, keepdims=True) / 2)

    def through_lag(self, lag_s: ArrayLike) -> "Wander":
        """This after a first-order lag on each row. Both are scaled up, so that `sigma` holds for the result."""
        turn = self._rate * np.asarray(lag_s, float)[:, None]
        gain, lagged = 1 / np.hypot(1, turn), copy.copy(self)
        power, passed = ((self._amplitude * each) ** 2 for each in (1, gain))
        self._amplitude = self._amplitude * np.sqrt(power.sum(1) / np.maximum(passed.sum(1), 1e-300))[:, None]
        lagged._amplitude, lagged._phase = self._amplitude * gain, self._phase - np.arctan(turn)
        return lagged

    def at(self, t_s: float) -> Array:
        return np.asarray((self._amplitude * np.sin(self._rate * t_s + self._phase)).sum(1))

    def sampled(self, times_s: Array) -> Array:
        """A row for each time, in single precision, whose sines are several times quicker."""
        angle = self._rate * times_s[:, None, None] + self._phase
        angle -= math.tau * np.floor(angle / math.tau)
        return np.asarray(np.einsum("trw,rw->tr", np.sin(angle, dtype=np.float32), self._amplitude.astype(np.float32)))

    def rate(self, t_s: float) -> Array:
        return np.asarray((self._amplitude * self._rate * np.cos(self._rate * t_s + self._phase)).sum(1))
