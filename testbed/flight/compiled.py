"""Building blocks for loops over a batch of vehicles that the compiler can turn into vector instructions.

Such a loop may not call a function, not even the C library's, nor raise. So its parts are always inlined, and it has
its own trigonometry, which is exact to 1e-10.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from testbed.compiler import Function, jit
from testbed.core.geometry import COMPILED, wrap

_OPTIONS: Any = {"error_model": "numpy", "forceinline": True}
_TAN_22_5_DEG = math.sqrt(2) - 1


def inlined(function: Function) -> Function:
    """It stays a plain function for Python, and becomes part of any compiled caller."""
    register_jitable(**_OPTIONS)(function)
    return function


batched = jit(**_OPTIONS)  # compiled for Python's calls too
kernel = jit(error_model="numpy")  # compiled once, and called from Python or from other kernels

for _shared in COMPILED:
    inlined(_shared)


def compile_as(function: Callable[..., Any], quicker: Callable[..., Any]) -> None:
    """Compiled callers of `function` get `quicker`, which must give the same."""
    overload(function, jit_options=_OPTIONS, strict=False)(lambda *_: quicker)


compile_as(wrap, lambda angle_rad: angle_rad - math.tau * np.floor(angle_rad * (1 / math.tau) + 0.5))


@inlined
def clamp(value: float, low: float, high: float) -> float:
    value = low if value < low else value
    return high if value > high else value


@inlined
def cos_sin(angle_rad: float) -> tuple[float, float]:
    """Taylor's series at a quarter of the angle, which is then doubled twice."""
    x = wrap(angle_rad) / 4
    u = x * x
    cos = 1 - u * (1 / 2 - u * (1 / 24 - u * (1 / 720 - u * (1 / 40_320 - u * (1 / 3_628_800 - u * (1 / 479e6))))))
    sin = x * (1 - u * (1 / 6 - u * (1 / 120 - u * (1 / 5040 - u * (1 / 362_880 - u * (1 / 39_916_800))))))
    cos, sin = cos * cos - sin * sin, 2 * cos * sin
    return cos * cos - sin * sin, 2 * cos * sin


@inlined
def arctan2(y: float, x: float) -> float:
    """Taylor's series about the nearest multiple of 45 degrees."""
    steep = abs(y) > abs(x)
    small, large = (abs(x), abs(y)) if steep else (abs(y), abs(x))
    diagonal = small > _TAN_22_5_DEG * large
    t = (small - large if diagonal else small) / (small + large if diagonal else large + 1e-300)
    u = t * t
    tail = 1 / 11 - u * (1 / 13 - u * (1 / 15 - u * (1 / 17 - u * (1 / 19 - u * (1 / 21)))))
    series = 1 - u * (1 / 3 - u * (1 / 5 - u * (1 / 7 - u * (1 / 9 - u * tail))))
    angle = series * t + (math.pi / 4 if diagonal else 0.0)
    angle = math.pi / 2 - angle if steep else angle
    return math.copysign(math.pi - angle if x < 0 else angle, y)
