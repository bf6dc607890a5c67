"""Where the soft patches of light go in one frame: pools on the ground, glare around lights, and rain.

`lamps` has a row of position and colour for each. `vehicles` has position, yaw, length and width.
"""

import math

import numpy as np
from numpy.typing import NDArray

from testbed.compiler import jit
from testbed.core.geometry import Array
from testbed.render.culling import in_view
from testbed.world.actors import Actor
from testbed.world.furnishing import LAMP_POOL_M

Sprites = NDArray[np.float32]  # (n, 6 vertices, position + shape + colour)
Vector = tuple[float, float, float]
POOL, BEAM, GLOW = range(3)
CORNERS = np.array(((-1, -1), (1, -1), (1, 1), (-1, -1), (1, 1), (-1, 1)), float)
HEADLIGHT, TAIL_LIGHT = (1.0, 0.96, 0.85), (1.0, 0.1, 0.06)
BEAM_M = 26.0
RAIN_DROPS, RAIN_BOX_M, RAIN_FALL_MPS = 2600, 12.0, (0.8, 0.5, 8.0)


def vehicle_rows(actors: list[Actor]) -> Array:
    rows = [
        (*each.position.tolist(), each.yaw, *each.model.size_m.tolist()[:2]) for each in actors if each.model.has_lights
    ]
    return np.array(rows).reshape(-1, 6)


@jit()
def _scaled(vector: Array | Vector, factor: float) -> Vector:
    return vector[0] * factor, vector[1] * factor, vector[2] * factor


@jit()
def _add(
    sprites: Sprites, count: int, planes: Array, at: Vector, along: Vector, across: Vector, shape: int, colour: Vector
) -> int:
    """`along` and `across` are the half axes. Returns the new count, which leaves out a sprite that is not in view."""
    if not in_view(planes, at[0], at[1], at[2], math.sqrt(along[0] ** 2 + along[1] ** 2 + along[2] ** 2)):
        return count
    for vertex in range(6):
        u, v = CORNERS[vertex, 0], CORNERS[vertex, 1]
        for axis in range(3):
            sprites[count, vertex, axis] = at[axis] + u * along[axis] + v * across[axis]
            sprites[count, vertex, 6 + axis] = colour[axis]
        sprites[count, vertex, 3], sprites[count, vertex, 4], sprites[count, vertex, 5] = u, v, shape
    return count + 1


@jit()
def pools(lamps: Array, vehicles: Array, planes: Array) -> Sprites:
    sprites, n = np.empty((len(lamps) + 2 * len(vehicles), 6, 9), np.float32), 0
    for north, east, _, red, green, blue in lamps:
        along, across = (LAMP_POOL_M, 0.0, 0.0), (0.0, LAMP_POOL_M, 0.0)
        n = _add(sprites, n, planes, (north, east, 0.0), along, across, POOL, (red, green, blue))
    for north, east, down, yaw, length, _ in vehicles:
        forward, right = (math.cos(yaw), math.sin(yaw), 0.0), (-math.sin(yaw), math.cos(yaw), 0.0)
        for ahead_m, half_m, aside_m, shape, colour in (
            ((length + BEAM_M) / 2, BEAM_M / 2, 7.0, BEAM, _scaled(HEADLIGHT, 0.9)),
            (-length / 2 - 1.2, 2.2, 2.2, POOL, _scaled(TAIL_LIGHT, 0.16)),
        ):
            at = north + forward[0] * ahead_m, east + forward[1] * ahead_m, down
            n = _add(sprites, n, planes, at, _scaled(forward, half_m), _scaled(right, aside_m), shape, colour)
    return sprites[:n]


@jit()
def glare(
    lamps: Array, vehicles: Array, planes: Array, eye: Array, axes: Array, strength: float, sight_m: float
) -> Sprites:
    """Halos that face the camera, whose axes are the rows of `axes`."""
    lights = [((row[0], row[1], row[2]), _scaled(row[3:], 1.2), 1.5) for row in lamps]
    for north, east, down, yaw, length, width in vehicles:
        cos, sin = math.cos(yaw), math.sin(yaw)
        range_m = math.sqrt((eye[0] - north) ** 2 + (eye[1] - east) ** 2 + (eye[2] - down) ** 2) + 1e-6
        facing = ((eye[0] - north) * cos + (eye[1] - east) * sin) / range_m
        for way, colour, radius_m in ((1, _scaled(HEADLIGHT, 3.0), 1.7), (-1, TAIL_LIGHT, 0.9)):
            shown = min(way * facing + 0.15, 1.0)
            for y in (-0.32 * width, 0.32 * width):
                at = north + way * length / 2 * cos - y * sin, east + way * length / 2 * sin + y * cos, down - 0.8
                if shown > 0:
                    lights.append((at, _scaled(colour, shown), radius_m * math.sqrt(shown)))
    sprites, n = np.empty((len(lights), 6, 9), np.float32), 0
    for (north, east, down), colour, radius_m in lights:
        range_m = math.sqrt((eye[0] - north) ** 2 + (eye[1] - east) ** 2 + (eye[2] - down) ** 2) + 1e-6
        nearer = 0.7 / range_m  # so that the light's own housing does not cut its halo
        at = north + (eye[0] - north) * nearer, east + (eye[1] - east) * nearer, down + (eye[2] - down) * nearer
        size_m, faded = radius_m * (1 + 30 / sight_m), _scaled(colour, strength * math.exp(-range_m / (2 * sight_m)))
        n = _add(sprites, n, planes, at, _scaled(axes[1], size_m), _scaled(axes[2], size_m), GLOW, faded)
    return sprites[:n]


@jit()
def rain(
    drops: Array, planes: Array, eye: Array, ahead: Array, streak: Array, width_rad: float, shade: float
) -> Sprites:
    """`drops` are places in the world, which repeat in a box that is kept just ahead of the camera."""
    sprites, n = np.empty((len(drops), 6, 9), np.float32), 0
    corner = (ahead - 1) * RAIN_BOX_M / 2
    for x, y, z in (drops - eye - corner) % RAIN_BOX_M + corner:
        range_m = math.sqrt(x * x + y * y + z * z) + 1e-6
        a, b, c = y * streak[2] - z * streak[1], z * streak[0] - x * streak[2], x * streak[1] - y * streak[0]
        across = _scaled((a, b, c), range_m * width_rad / (math.sqrt(a * a + b * b + c * c) + 1e-9))
        colour = _scaled((shade, shade, shade), min(1.0, 2.5 / range_m))
        n = _add(sprites, n, planes, (eye[0] + x, eye[1] + y, eye[2] + z), _scaled(streak, 1.0), across, POOL, colour)
    return sprites[:n]
