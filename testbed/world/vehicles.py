"""Cars, vans and trucks, lofted through cross-sections. The origin is on the ground under the middle."""

from functools import cache
from typing import NamedTuple

import numpy as np

from testbed.world.mesh import COLOUR, POSITION, Finish, Mesh, box, join, quads, skin, smooth, tube

GLASS, RUBBER, TRIM = (0.11, 0.14, 0.17), (0.09, 0.09, 0.09), (0.16, 0.16, 0.17)
TAIL_LIGHT, HEAD_LIGHT = (0.62, 0.06, 0.05), (0.92, 0.92, 0.85)
Colour = tuple[float, float, float]


class Shape(NamedTuple):
    half_width_m: float
    wheel_radius_m: float
    axles_m: tuple[float, ...]
    # From tail to nose: position, height of the waist, height of the top, and what lies between it and the next:
    # b bodywork, s a screen, w side windows, o an open bed.
    sections: tuple[tuple[float, float, float, str], ...]


# fmt: off
SHAPES = {
    "sedan": Shape(0.9, 0.33, (-1.35, 1.4), (
        (-2.3, 0.86, 0.92, "b"), (-2.1, 0.95, 1.03, "b"), (-1.6, 0.96, 1.06, "s"), (-0.95, 0.95, 1.42, "w"),
        (-0.3, 0.93, 1.46, "b"), (-0.2, 0.93, 1.46, "w"), (0.4, 0.92, 1.41, "s"), (1.15, 0.9, 1.0, "b"),
        (2.0, 0.76, 0.85, "b"), (2.3, 0.62, 0.68, "b"))),
    "hatchback": Shape(0.87, 0.31, (-1.3, 1.25), (
        (-2.0, 0.92, 0.98, "b"), (-1.92, 0.98, 1.06, "s"), (-1.45, 0.98, 1.44, "w"), (-0.45, 0.94, 1.5, "b"),
        (-0.35, 0.94, 1.5, "w"), (0.35, 0.92, 1.44, "s"), (1.15, 0.9, 1.0, "b"), (1.8, 0.76, 0.84, "b"),
        (2.0, 0.62, 0.68, "b"))),
    "suv": Shape(0.95, 0.38, (-1.4, 1.45), (
        (-2.35, 1.05, 1.1, "b"), (-2.28, 1.12, 1.2, "s"), (-1.95, 1.12, 1.7, "w"), (-1.2, 1.1, 1.74, "b"),
        (-1.08, 1.1, 1.74, "w"), (0.45, 1.07, 1.68, "s"), (1.1, 1.06, 1.17, "b"), (2.1, 0.98, 1.06, "b"),
        (2.35, 0.82, 0.88, "b"))),
    "pickup": Shape(0.97, 0.4, (-1.6, 1.7), (
        (-2.65, 1.15, 1.2, "b"), (-2.55, 1.17, 1.22, "o"), (-0.85, 1.17, 1.22, "b"), (-0.75, 1.17, 1.24, "s"),
        (-0.6, 1.17, 1.8, "w"), (0.75, 1.14, 1.78, "s"), (1.35, 1.13, 1.24, "b"), (2.45, 1.06, 1.14, "b"),
        (2.65, 0.9, 0.96, "b"))),
    "van": Shape(1.0, 0.36, (-1.6, 1.75), (
        (-2.65, 1.25, 2.15, "b"), (-2.5, 1.25, 2.28, "b"), (0.5, 1.25, 2.28, "w"), (1.3, 1.22, 2.15, "s"),
        (2.0, 1.15, 1.3, "b"), (2.5, 1.0, 1.08, "b"), (2.65, 0.8, 0.86, "b"))),
    "truck": Shape(1.15, 0.48, (-2.5, -1.45, 2.6), (
        (-3.8, 0.95, 1.0, "b"), (1.8, 0.95, 1.0, "b"), (1.85, 1.6, 2.5, "b"), (2.4, 1.6, 2.55, "w"),
        (3.4, 1.55, 2.48, "s"), (3.72, 1.45, 1.55, "b"), (3.8, 1.0, 1.06, "b"))),
}
# fmt: on


def vehicle(body: str, paint: Colour, variant: int, detailed: bool = True) -> Mesh:
    """`variant` adds a sunroof or roof bars, or picks a truck's load. Without `detailed` it has half the quads."""
    shape = SHAPES[body]
    parts = [_shell(shape, paint), _lights(shape)]
    half, radius = shape.half_width_m, shape.wheel_radius_m
    for axle in shape.axles_m:
        if detailed:
            parts += [_wheel(axle, side * half, radius) for side in (-1, 1)]
        else:
            parts.append(box((axle - 0.3, -half - 0.01, 0), (axle + 0.3, half + 0.01, radius * 1.8), RUBBER, faces=4))
    screen_m, waist_m, roof_m, _ = [section for section in shape.sections if section[3] == "s"][-1]
    if body == "truck":
        load = ((0.85, 0.85, 0.83), (0.25, 0.36, 0.55), (0.6, 0.58, 0.52), (0.55, 0.25, 0.2))[variant % 4]
        parts.append(box((-3.8, -1.22, 1.0), (1.7, 1.22, 3.2), load))
    elif variant % 4 == 1:
        parts.append(box((screen_m - 0.75, -0.42, roof_m), (screen_m - 0.2, 0.42, roof_m + 0.06), GLASS)[4:])
    elif variant % 4 == 2:
        for y in (-0.55, 0.5):
            parts.append(box((screen_m - 1.3, y, roof_m), (screen_m - 0.1, y + 0.05, roof_m + 0.1), TRIM)[2:])
    if detailed:
        mirrors = (screen_m + 0.4, -half - 0.16, waist_m + 0.03), (screen_m + 0.5, half + 0.16, waist_m + 0.15)
        parts.append(box(*mirrors, paint))
    return join(*parts)


@cache
def _shell(shape: Shape, paint: Colour) -> Mesh:
    x, waist, top = np.array([section[:3] for section in shape.sections]).T
    half = np.full(len(x), shape.half_width_m)
    half[[0, -1]] *= 0.86
    roof = half * np.where(top - waist > 0.3, 0.74, 0.86)
    sill = np.full(len(x), shape.wheel_radius_m * 0.7)
    y = np.stack((-half, -half, -roof, 0 * roof, roof, half, half), axis=1)
    z = np.stack((sill, waist, top - 0.04, top, top - 0.04, waist, sill), axis=1)
    rings = np.stack((np.broadcast_to(x[:, None], y.shape), y, z), axis=2)
    panels = skin(rings)
    colours = np.empty((*panels.shape[:2], 3))
    colours[:] = paint
    for row, (*_, between) in enumerate(shape.sections[:-1]):
        colours[row, {"b": [], "s": [2, 3], "w": [1, 4], "o": [2, 3]}[between]] = TRIM if between == "o" else GLASS
    spine = panels.mean(2).reshape(-1, 3) * (1, 0, 0) + (0, 0, sill[0] + 0.2)
    sides = smooth(quads(panels, colours.reshape(-1, 1, 3), finish=Finish.GLOSS, inside=spine), 0.75)
    ends = rings[[0, -1]][:, [(0, 1, 5, 6), (1, 2, 4, 5)]]
    shell = join(sides, quads(ends, paint, finish=Finish.GLOSS, inside=(0, 0, 0.6)))
    shell[..., COLOUR] *= np.clip(0.45 - 0.65 * shell[..., POSITION][..., 2:], 0, 1)  # dirt and shade low down
    return join(shell, quads(rings[[0, 0, -1, -1], [0, -1, -1, 0]], RUBBER, inside=(0, 0, 1)))


@cache
def _lights(shape: Shape) -> Mesh:
    parts = []
    for (x, waist, *_), colour in ((shape.sections[0], TAIL_LIGHT), (shape.sections[-1], HEAD_LIGHT)):
        edge, front = shape.half_width_m * 0.87, x + np.sign(x) * 0.02
        for left, right, low, high, shade, finish in (
            (-edge, 0.34 - edge, 0.16, 0.0, colour, Finish.LAMP),
            (edge - 0.34, edge, 0.16, 0.0, colour, Finish.LAMP),
            (-0.25, 0.25, 0.32, 0.2, (0.85, 0.85, 0.78), Finish.MATTE),  # number plate
            (-edge, edge, waist - 0.22, waist - 0.4, TRIM, Finish.MATTE),  # bumper
        ):
            corners = [(left, low), (right, low), (right, high), (left, high)]
            parts.append(quads([(front, y, waist - z) for y, z in corners], shade, finish=finish, inside=(0, 0, 0.6)))
    return join(*parts)


@cache
def _wheel(x: float, y: float, radius: float) -> Mesh:
    tyre = tube((x, y * 0.75, radius), (x, y * 1.02, radius), radius, RUBBER, sides=8, capped=True)[8:]
    hub = np.hypot(tyre[..., 0] - x, tyre[..., 2] + radius) < 0.01
    tyre[hub, COLOUR] = 0.75
    return tyre
