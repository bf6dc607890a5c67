"""People, cyclists and drones. `phase` runs from 0 to 2 pi over one stride or turn of the pedals."""

import math

import numpy as np
from numpy.typing import ArrayLike

from testbed.world.mesh import Finish, Mesh, box, join, tube

SKIN = ((0.80, 0.62, 0.52), (0.62, 0.45, 0.34), (0.40, 0.28, 0.21))
LEGS = ((0.16, 0.2, 0.3), (0.12, 0.12, 0.13), (0.55, 0.5, 0.4), (0.3, 0.38, 0.5))
DARK = (0.12, 0.11, 0.1)
Point = tuple[float, float, float]


def _swing(start: Point, length_m: float, angle: float) -> Point:
    """The far end of a limb that hangs from `start`, swung forward by `angle`."""
    return start[0] + length_m * math.sin(angle), start[1], start[2] - length_m * math.cos(angle)


def _trunk(hip: Point, neck: Point, shirt: ArrayLike, variant: int) -> list[Mesh]:
    torso = tube(hip, neck, (0.12, 0.125, 0.12, 0.135, 0.13, 0.04), shirt, sides=6)
    torso[..., 1] *= 1.6
    x, _, z = neck
    face = tube(neck, (x + 0.02, 0, z + 0.15), (0.05, 0.095, 0.1), SKIN[variant % 3], sides=6)
    return [torso, face, tube((x + 0.01, 0, z + 0.14), (x, 0, z + 0.26), (0.11, 0.09, 0), DARK, sides=6)]


def _arm(shoulder: Point, elbow: Point, hand: Point, shirt: ArrayLike, variant: int) -> list[Mesh]:
    return [tube(shoulder, elbow, (0.06, 0.048), shirt, 4), tube(elbow, hand, 0.04, SKIN[variant % 3], 4)]


def _leg(hip: Point, knee: Point, foot: Point, variant: int) -> list[Mesh]:
    x, y, z = foot
    shoe = box((x - 0.07, y - 0.05, z - 0.06), (x + 0.18, y + 0.05, z + 0.03), DARK if variant % 2 else (0.8,) * 3)
    trousers = LEGS[variant % 4]
    return [tube(hip, knee, (0.1, 0.07), trousers), tube(knee, foot, (0.07, 0.05), trousers), shoe]


def person(shirt: ArrayLike, variant: int, phase: float, running: bool) -> Mesh:
    reach, lean = (0.7, 0.14) if running else (0.4, 0.02)
    hip_m = 0.9 + 0.025 * math.cos(2 * phase)
    parts = _trunk((0, 0, hip_m - 0.05), (lean, 0, hip_m + 0.6), shirt, variant)
    for side in (-1, 1):
        thigh = side * reach * math.sin(phase)
        hip = (0.0, side * 0.1, hip_m)
        knee = _swing(hip, 0.42, thigh + 0.1)
        bend = reach * (0.3 + 1.7 * max(0.0, side * math.cos(phase + 0.5)))
        parts += _leg(hip, knee, _swing(knee, 0.4, thigh - bend), variant)
        shoulder = (lean, side * 0.23, hip_m + 0.5)
        elbow = _swing(shoulder, 0.29, -thigh)
        parts += _arm(shoulder, elbow, _swing(elbow, 0.3, -thigh + (1.5 if running else 0.3)), shirt, variant)
    return join(*parts)


def cyclist(shirt: ArrayLike, variant: int, phase: float) -> Mesh:
    saddle, crank, bars = (-0.25, 0.0, 0.98), (-0.08, 0.0, 0.3), (0.42, 0.0, 1.0)
    parts = _trunk(saddle, (0.14, 0, 1.46), shirt, variant)
    rim = [(0.33 * math.cos(angle), 0.35 + 0.33 * math.sin(angle)) for angle in np.linspace(0, math.tau, 9)]
    for hub in (-0.53, 0.53):
        for (x0, z0), (x1, z1) in zip(rim, rim[1:], strict=False):  # noqa: RUF007
            parts.append(tube((hub + x0, 0, z0), (hub + x1, 0, z1), 0.03, DARK, 3))
    frame = (saddle, crank), (crank, bars), (saddle, bars), (saddle, (-0.53, 0, 0.35)), (bars, (0.53, 0, 0.35))
    parts += [tube(start, end, 0.026, (0.5, 0.52, 0.55), 3) for start, end in frame]
    for side in (-1, 1):
        foot = (crank[0] + side * 0.17 * math.cos(phase), side * 0.14, crank[2] + 0.06 - side * 0.17 * math.sin(phase))
        parts += _leg((-0.22, side * 0.1, 0.98), (0.1 + foot[0] * 0.3, side * 0.15, foot[2] + 0.42), foot, variant)
        parts += _arm((0.1, side * 0.22, 1.37), (0.24, side * 0.27, 1.15), (0.42, side * 0.25, 1.02), shirt, variant)
    return join(*parts)


def drone(paint: ArrayLike, phase: float) -> Mesh:
    parts = [box((-0.22, -0.11, 0.14), (0.22, 0.11, 0.28), paint, finish=Finish.GLOSS, faces=6)]
    for i, (x, y) in enumerate(((0.33, 0.33), (0.33, -0.33), (-0.33, 0.33), (-0.33, -0.33))):
        dx, dy = 0.19 * math.cos(phase * 3 + i), 0.19 * math.sin(phase * 3 + i)
        parts += [
            tube((0, 0, 0.22), (x, y, 0.25), 0.035, paint, 4),
            tube((x, y, 0.2), (x, y, 0.31), 0.04, DARK, 4, capped=True),
            tube((x - dx, y - dy, 0.32), (x + dx, y + dy, 0.32), (0.012, 0.03, 0.012), DARK, 4),
            tube((x * 0.4, y * 0.3, 0.16), (x * 0.55, y * 0.55, 0), 0.015, DARK, 3),
        ]
    return join(*parts)
