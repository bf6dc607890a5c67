"""Smooth noise over the whole plane."""

import math

import numpy as np

from testbed.compiler import jit
from testbed.core.geometry import Array

SIDE = 64  # of the table, which repeats


def noise(spots: Array, across_m: float, seed: int) -> Array:
    """At spots of shape (n, 2 or more). It has about unit variance, and features of about that size."""
    rng = np.random.default_rng(seed)
    table, turn = rng.normal(0, 2, (SIDE, SIDE)), np.exp(1j * rng.uniform(0, math.tau))
    return _spline(table, (spots[:, 0] + 1j * spots[:, 1]) * turn * (2 / across_m))


@jit(inline="always")
def _weights(t: float) -> tuple[float, float, float, float]:
    return (1 - t) ** 3 / 6, (3 * t**3 - 6 * t * t + 4) / 6, (3 * t * (1 + t - t * t) + 1) / 6, t**3 / 6


@jit()
def _spline(table: Array, places: Array) -> Array:
    found = np.zeros(len(places))
    for i, place in enumerate(places):
        row, column = math.floor(place.real), math.floor(place.imag)
        for down, first in enumerate(_weights(place.real - row)):
            for across, second in enumerate(_weights(place.imag - column)):
                found[i] += first * second * table[(row + down) % SIDE, (column + across) % SIDE]
    return found
