"""Standing things on the ground: how high, and how they lean."""

import math

import numpy as np
from numba.extending import register_jitable
from numpy.typing import ArrayLike

from testbed.core.geometry import Array
from testbed.world.ground import Ground, Vector

FEET = np.array((1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j))  # ahead and to the right


@register_jitable
def axes_of(yaw: float, pitch: float, roll: float) -> tuple[Vector, Vector, Vector]:
    """Forward, right and down in the world. Compiled code may call it too."""
    cy, sy, cp, sp, cr, sr = (
        math.cos(yaw),
        math.sin(yaw),
        math.cos(pitch),
        math.sin(pitch),
        math.cos(roll),
        math.sin(roll),
    )
    return (
        (cy * cp, sy * cp, -sp),
        (cy * sp * sr - sy * cr, sy * sp * sr + cy * cr, cp * sr),
        (cy * sp * cr + sy * sr, sy * sp * cr - cy * sr, cp * cr),
    )


def under_feet(ground: Ground, spots: Array, yaw: ArrayLike, ahead_m: ArrayLike, aside_m: ArrayLike) -> Array:
    """Down, shape (n, 4), at the corners of footprints of those half sizes."""
    feet = np.multiply.outer(ahead_m, FEET.real) + 1j * np.multiply.outer(aside_m, FEET.imag)
    feet = feet * np.exp(1j * np.asarray(yaw))[..., None]
    return ground.down_m(spots[:, None, :2] + np.stack((feet.real, feet.imag), axis=-1))


def resting(ground: Ground, spots: Array, yaw: ArrayLike, ahead_m: ArrayLike, aside_m: ArrayLike) -> Array:
    """Down, pitch and roll, shape (n, 3), of things that rest on four feet."""
    down_m = under_feet(ground, spots, yaw, ahead_m, aside_m)
    pitch = -np.arctan(down_m @ FEET.real / 4 / ahead_m)
    return np.c_[down_m.mean(1), pitch, np.arctan(down_m @ FEET.imag / 4 / aside_m * np.cos(pitch))]
