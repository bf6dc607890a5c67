"""Where the soft patches of light go in one frame: pools on the ground, glare around lights, and rain."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from testbed.controllers.geometry import Array, to_matrix
from testbed.render.shots import Shot
from testbed.world.actors import Actor
from testbed.world.landscapes import LAMP_POOL_M

Sprites = NDArray[np.float32]  # (n, 6 vertices, position + shape + colour)
POOL, BEAM, GLOW = range(3)
CORNERS = np.array(((-1, -1), (1, -1), (1, 1), (-1, -1), (1, 1), (-1, 1)), float)
HEADLIGHT, TAIL_LIGHT = np.array((1.0, 0.96, 0.85)), np.array((1.0, 0.1, 0.06))
BEAM_M = 26.0
RAIN_DROPS, RAIN_BOX_M, RAIN_MPS = 2600, 12.0, 8.0


def _sprites(centres: Array, first: ArrayLike, second: ArrayLike, shape: int, colour: ArrayLike) -> Sprites:
    """`first` and `second` are the half axes."""
    sprites = np.empty((len(centres), 6, 9), np.float32)
    along, across = np.reshape(first, (-1, 1, 3)), np.reshape(second, (-1, 1, 3))
    sprites[..., :3] = centres[:, None] + CORNERS[:, :1] * along + CORNERS[:, 1:] * across
    sprites[..., 3:5], sprites[..., 5], sprites[..., 6:] = CORNERS, shape, np.reshape(colour, (-1, 1, 3))
    return sprites


def _vehicles(actors: list[Actor]) -> tuple[Array, Array, Array, Array]:
    """Position, forward and right unit vectors, and size, of those with lights."""
    rows = np.array([(*each.position, each.yaw, *each.model.size_m) for each in actors if each.model.has_lights])
    rows = rows.reshape(-1, 7)
    cos, sin, zero = np.cos(rows[:, 3]), np.sin(rows[:, 3]), np.zeros(len(rows))
    return rows[:, :3], np.stack((cos, sin, zero), 1), np.stack((-sin, cos, zero), 1), rows[:, 4:]


def lamp_pools(lamps: Array) -> Sprites:
    return _sprites(lamps[:, :3], (LAMP_POOL_M, 0, 0), (0, LAMP_POOL_M, 0), POOL, lamps[:, 3:])


def vehicle_pools(actors: list[Actor]) -> Sprites:
    position, forward, right, size = _vehicles(actors)
    half = size[:, :1] / 2
    beams = _sprites(position + forward * (half + BEAM_M / 2), forward * BEAM_M / 2, right * 7, BEAM, HEADLIGHT * 0.9)
    tails = _sprites(position - forward * (half + 1.2), forward * 2.2, right * 2.2, POOL, TAIL_LIGHT * 0.16)
    return np.concatenate((beams, tails))


def glare(shot: Shot, lamps: Array, strength: float, sight_m: float) -> Sprites:
    """Halos that face the camera, a little in front of each light so that its own housing does not cut them."""
    position, forward, right, size = _vehicles(shot.actors)
    towards = shot.pose.position - position
    facing = (towards * forward).sum(1, keepdims=True) / np.linalg.norm(towards, axis=1, keepdims=True)
    spots, colours, radii = [lamps[:, :3]], [lamps[:, 3:] * 1.2], [np.full((len(lamps), 1), 1.5)]
    for way, colour, radius_m in ((1, HEADLIGHT * 3, 1.7), (-1, TAIL_LIGHT, 0.9)):
        seen = np.clip(way * facing + 0.15, 0, 1)
        for side in (-0.32, 0.32):
            spots.append(position + forward * size[:, :1] * way / 2 + right * size[:, 1:2] * side - (0, 0, 0.8))
            colours.append(colour * seen)
            radii.append(radius_m * np.sqrt(seen))
    centres, radius = np.concatenate(spots), np.concatenate(radii)
    towards = shot.pose.position - centres
    range_m = np.linalg.norm(towards, axis=1, keepdims=True)
    _, across, down = to_matrix(shot.pose.attitude).T
    colour = np.concatenate(colours) * strength * np.exp(-range_m / (2 * sight_m))
    radius = radius * (1 + 30 / sight_m)  # haze widens halos
    return _sprites(centres + towards / range_m * 0.7, radius * across, radius * down, GLOW, colour)


def rain(shot: Shot, drops: Array, colour: Array, focal_px: float) -> Sprites:
    """`drops` are fixed points in a unit cube. They fall through a box that wraps around just ahead of the camera."""
    ahead = to_matrix(shot.pose.attitude)[:, 0]
    fall = np.array((0.8, 0.5, RAIN_MPS))
    corner = shot.pose.position + ahead * RAIN_BOX_M / 2 - RAIN_BOX_M / 2
    centres = (drops * RAIN_BOX_M + fall * shot.t_s - corner) % RAIN_BOX_M + corner
    offset = centres - shot.pose.position
    range_m = np.linalg.norm(offset, axis=1, keepdims=True)
    streak = (fall - shot.velocity) * max(shot.exposure_s, 0.012)
    across = np.cross(offset, streak)
    across *= range_m * 1.6 / focal_px / (np.linalg.norm(across, axis=1, keepdims=True) + 1e-9)
    return _sprites(centres, streak, across, POOL, colour * np.minimum(1, 2.5 / range_m))
