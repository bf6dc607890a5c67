"""Meshes as arrays of quads, and the few solids that everything is built from.

The builders take points as (forward, right, up), which is how shapes are easiest to write. Meshes hold them with the
third axis down, like the rest of the testbed.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from testbed.compiler import jit
from testbed.core.geometry import Array
from testbed.world.standing import axes_of
from testbed.world.textures import Texture

Mesh = NDArray[np.float32]  # quads x 4 corners x FIELDS; a triangle repeats its last corner
POSITION, NORMAL, UV, LAYER, COLOUR, FINISH = slice(0, 3), slice(3, 6), slice(6, 8), 8, slice(9, 12), 12
FIELDS = 13
UP_TO_DOWN = np.array([1, 1, -1], np.float32)
SQUARE_UV = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)


class Finish(IntEnum):
    MATTE = 0
    GLOSS = 1
    LAMP = 2  # glows after dark


def quads(
    corners: ArrayLike,
    colour: ArrayLike = (1, 1, 1),
    texture: Texture = Texture.PLAIN,
    uv: ArrayLike = SQUARE_UV,
    finish: ArrayLike = Finish.MATTE,
    inside: ArrayLike | None = None,
) -> Mesh:
    """Flat quads that face away from the point `inside`, or upwards without one."""
    points = np.asarray(corners, np.float32).reshape(-1, 4, 3) * UP_TO_DOWN
    a, b = points[:, 2] - points[:, 0], points[:, 3] - points[:, 1]
    normal = a[:, [1, 2, 0]] * b[:, [2, 0, 1]] - a[:, [2, 0, 1]] * b[:, [1, 2, 0]]
    normal /= np.sqrt((normal * normal).sum(1, keepdims=True)) + 1e-12
    mesh = np.empty((len(points), 4, FIELDS), np.float32)
    mesh[..., POSITION], mesh[..., NORMAL], mesh[..., UV] = points, normal[:, None], uv
    mesh[..., LAYER], mesh[..., COLOUR], mesh[..., FINISH] = texture, colour, finish
    outward = (0, 0, -1) if inside is None else points.mean(1) - np.asarray(inside) * UP_TO_DOWN
    backwards = (normal * outward).sum(1) < 0
    mesh[backwards] = mesh[backwards, ::-1]
    mesh[backwards, :, NORMAL] *= -1
    return mesh


def join(*meshes: Mesh) -> Mesh:
    return np.concatenate(meshes)


# Corner i of a box is at the high end of axis k where bit k of i is set. Walls first, each from its foot; top; bottom.
_BOX_FACES = np.array([(0, 2, 6, 4), (1, 3, 7, 5), (0, 1, 5, 4), (2, 3, 7, 6), (4, 5, 7, 6), (0, 1, 3, 2)])
BOX_CORNERS = (np.arange(8)[:, None] >> np.arange(3) & 1).astype(bool)


def box(
    low: ArrayLike,
    high: ArrayLike,
    colour: ArrayLike,
    texture: Texture = Texture.PLAIN,
    tile_m: float | tuple[float, float] = 4.0,
    finish: Finish = Finish.MATTE,
    faces: int = 5,
) -> Mesh:
    """`faces` is 4 for the walls alone, 5 with the top and 6 with the bottom too."""
    corners = np.where(BOX_CORNERS, high, low)
    points = corners[_BOX_FACES[:faces]]
    sides = np.abs(points[:, [1, 3]] - points[:, :1]).sum(2)
    return quads(points, colour, texture, SQUARE_UV * (sides / tile_m)[:, None], finish, corners.mean(0))


def skin(rings: NDArray[np.floating]) -> NDArray[np.floating]:
    """Quad corners, shape (rings - 1, points - 1, 4, 3), between consecutive rings of points."""
    return np.stack((rings[:-1, :-1], rings[:-1, 1:], rings[1:, 1:], rings[1:, :-1]), axis=2)


def tube(
    start: ArrayLike, end: ArrayLike, radii: ArrayLike, colour: ArrayLike, sides: int = 5, capped: bool = False
) -> Mesh:
    """A round, smooth-shaded limb, with the given radii at even steps from start to end."""
    first, last = np.asarray(start, float), np.asarray(end, float)
    x, y, z = axis = (last - first) / np.linalg.norm(last - first)
    across = np.array((-y, x, 0) if abs(z) < 0.9 else (0, -z, y))
    across /= np.linalg.norm(across)
    other = axis[[1, 2, 0]] * across[[2, 0, 1]] - axis[[2, 0, 1]] * across[[1, 2, 0]]
    angle = np.arange(sides + 1)[:, None] * (2 * np.pi / sides)
    circle = np.cos(angle) * across + np.sin(angle) * other
    radius = np.atleast_1d(radii) * np.ones(max(2, np.size(radii)))
    along = np.arange(len(radius)) / (len(radius) - 1)
    if capped:
        radius, along = np.r_[0, radius, 0], np.r_[0, along, 1]
    centres = first + along[:, None] * (last - first)
    mesh = quads(skin(centres[:, None] + radius[:, None, None] * circle), colour, inside=(first + last) / 2)
    return mesh if capped else smooth(mesh, 0.3)


def smooth(mesh: Mesh, least_cosine: float = 0.6) -> Mesh:
    """Average the normals that meet at a point, except across creases sharper than `least_cosine`."""
    points, normals = mesh[..., POSITION].reshape(-1, 3), mesh[..., NORMAL].reshape(-1, 3)
    key = np.rint(points * 500).astype(np.int64) @ (1, 1 << 20, 1 << 40)
    summed = ((key[:, None] == key) & (normals @ normals.T > least_cosine)).astype(np.float32) @ normals
    mesh[..., NORMAL] = (summed / (np.linalg.norm(summed, axis=1, keepdims=True) + 1e-9)).reshape(-1, 4, 3)
    return mesh


@jit()
def place(mesh: Mesh, stands: Array, copies: Mesh) -> None:
    """Fill `copies` with the mesh, once for each row of `stands`.

    A row is north, east, yaw, scale, three tints, down, pitch and roll.
    """
    corners, placed, row = mesh.reshape(-1, FIELDS), copies.reshape(-1, FIELDS), 0
    for i in range(len(stands)):
        at, scale = (stands[i, 0], stands[i, 1], stands[i, 7]), stands[i, 3]
        forward, right, down = axes_of(stands[i, 2], stands[i, 8], stands[i, 9])
        for corner in range(len(corners)):
            old, new = corners[corner], placed[row]
            for axis in range(3):
                new[axis] = at[axis] + scale * (old[0] * forward[axis] + old[1] * right[axis] + old[2] * down[axis])
                new[3 + axis] = old[3] * forward[axis] + old[4] * right[axis] + old[5] * down[axis]
                new[9 + axis] = old[9 + axis] * stands[i, 4 + axis]
            new[6], new[7], new[LAYER], new[FINISH] = old[6], old[7], old[LAYER], old[FINISH]
            row += 1
