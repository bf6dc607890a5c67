"""Noise that drifts instead of jumping, for gusts and for an autopilot's estimation error."""

import math

import numpy as np
from numpy.typing import ArrayLike

from testbed.controllers.geometry import Array

WAVES = 12
ERROR_PERIODS_S = (1.5, 40.0)  # of an estimator's or a receiver's error


class Wander:
    """A sum of random waves: smooth, and a function of time alone, so it does not matter how often it is read."""

    def __init__(self, sigma: ArrayLike, periods_s: tuple[float, float], rng: np.random.Generator) -> None:
        sigmas = np.asarray(sigma, float)[:, None]
        self._rate = math.tau / np.exp(rng.uniform(*np.log(periods_s), (len(sigmas), WAVES)))
        self._phase = rng.uniform(0, math.tau, self._rate.shape)
        weight = 1 / np.sqrt(self._rate)  # slow waves are the larger, as in turbulence
        self._amplitude = sigmas * weight / np.sqrt((weight**2).sum(1, keepdims=True) / 2)

    def at(self, t_s: float) -> Array:
        return np.asarray((self._amplitude * np.sin(self._rate * t_s + self._phase)).sum(1))

    def rate(self, t_s: float) -> Array:
        return np.asarray((self._amplitude * self._rate * np.cos(self._rate * t_s + self._phase)).sum(1))
