"""The road of the kind `upland`: a ring that winds from each valley over a spur and down into the next."""

import math

import numpy as np

from testbed.core.geometry import Array
from testbed.world.routes import at_distance, distances

PASS_M = 500.0  # from one valley to the next, as the crow flies
BEND_M = (150.0, 210.0)  # of road, in a bend to the left and one to the right
SWING_RAD = (1.0, 1.55)  # off the straight way; a hairpin swings a right angle to each side


def winding_ring(
    size_m: float, spacing_m: float, rng: np.random.Generator
) -> tuple[Array, dict[tuple[int, int], Array]]:
    """Its junctions, which are the valleys, and the lines between them."""
    passes = max(3, round(math.pi * size_m / PASS_M))
    radius_m, first = max(size_m / 2, 150.0), rng.uniform(0, math.tau)
    lines = {}
    for number in range(passes):
        onward, aside = _meander(math.tau * radius_m / passes, rng).T
        ring = (radius_m + aside) * np.exp(1j * (first + number * math.tau / passes + onward / radius_m))
        points = np.c_[ring.real, ring.imag]
        along_m = distances(points)
        even_m = np.linspace(0, along_m[-1], math.ceil(along_m[-1] / spacing_m) + 1)
        lines[number, (number + 1) % passes] = at_distance(points, along_m, even_m)
    return np.array([line[0] for line in lines.values()]), lines


def _meander(length_m: float, rng: np.random.Generator) -> Array:
    """Onward and aside, from the origin to `length_m` onward. It is straight at both ends."""
    along_m = np.arange(0, 1.6 * length_m)
    knots_m = np.linspace(0, along_m[-1], 7)
    bend_m, swing = (np.interp(along_m, knots_m, rng.uniform(*each, len(knots_m))) for each in (BEND_M, SWING_RAD))
    eased = np.sin(np.clip(np.minimum(along_m, along_m[::-1]) / 70, 0, 1) * math.pi / 2) ** 2
    heading = eased * swing * np.sin(np.cumsum(math.tau / bend_m) + rng.uniform(0, math.tau))
    line = np.r_[0, np.cumsum(np.exp(1j * heading))]
    drift = line[-1].imag * np.sin(np.linspace(0, math.pi / 2, len(line))) ** 2
    return np.c_[line.real * length_m / line[-1].real, line.imag - drift]
