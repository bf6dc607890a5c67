"""Choose the triangles of scenery that a view can see, nearest first, so that cost does not grow with the world."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from testbed.controllers.geometry import Array
from testbed.world.mesh import Mesh
from testbed.world.scenery import COUNT, FAR, FIRST, LAYER, NEAR, RADIUS, Layer

LAYERS = len(Layer)
SLACK_PX = 0.02  # more than OpenGL moves a corner when it snaps it to its grid
SLACK_M = 0.01  # more than 32-bit floats lose across a world


@njit(cache=True)
def in_view(planes: Array, north: float, east: float, down: float, radius: float) -> bool:
    for i in range(len(planes)):
        if planes[i, 0] * north + planes[i, 1] * east + planes[i, 2] * down + planes[i, 3] < -radius:
            return False
    return True


@njit(cache=True)
def frustum(to_clip: Array) -> Array:
    """The four side planes and the far plane, facing inwards, with unit normals."""
    planes = np.empty((5, 4))
    for i in range(5):
        for column in range(4):
            planes[i, column] = to_clip[3, column] + (1 if i in (0, 2) else -1) * to_clip[i // 2, column]
        length = math.sqrt(planes[i, 0] ** 2 + planes[i, 1] ** 2 + planes[i, 2] ** 2)
        for column in range(4):
            planes[i, column] /= length
    return planes


@njit(cache=True)
def choose(
    pieces: Array, balls: Array, planes: Array, eye: Array, farthest_m: float, layers: int
) -> tuple[NDArray[np.int64], Array]:
    """The pieces of the first `layers` layers that may be in view, and keys that sort them by layer and distance.

    `balls` is their centres and radii as four rows of 32-bit floats. An eye of NaN is close to everything.
    """
    inside = np.full(len(pieces), np.float32(1))
    for plane in planes:
        a, b, c, d = np.float32(plane[0]), np.float32(plane[1]), np.float32(plane[2]), np.float32(plane[3] + SLACK_M)
        for i in range(len(pieces)):
            inside[i] = min(inside[i], a * balls[0, i] + b * balls[1, i] + c * balls[2, i] + d + balls[3, i])
    chosen, keys, found = np.empty(len(pieces), np.int64), np.empty(len(pieces)), 0
    for i in range(len(pieces)):
        if inside[i] >= 0 and pieces[i, LAYER] < layers:
            squared = (pieces[i, 0] - eye[0]) ** 2 + (pieces[i, 1] - eye[1]) ** 2 + (pieces[i, 2] - eye[2]) ** 2
            distance = 0.0 if math.isnan(squared) else math.sqrt(squared)
            if pieces[i, NEAR] <= distance < min(pieces[i, FAR], farthest_m + pieces[i, RADIUS]):
                chosen[found], keys[found] = i, pieces[i, LAYER] * 1e6 + distance
                found += 1
    return chosen[:found], keys[:found]


@njit(cache=True, inline="always")
def _pixel(mesh: Mesh, quad: int, corner: int, m: Array, half_x: float, half_y: float) -> tuple[float, float, float]:
    """Where a corner is drawn, with pixel centres at whole numbers, and how far ahead it is."""
    north, east, down = mesh[quad, corner, 0], mesh[quad, corner, 1], mesh[quad, corner, 2]
    ahead = m[3, 0] * north + m[3, 1] * east + m[3, 2] * down + m[3, 3]
    scale = 1 / ahead
    x = (m[0, 0] * north + m[0, 1] * east + m[0, 2] * down + m[0, 3]) * scale
    y = (m[1, 0] * north + m[1, 1] * east + m[1, 2] * down + m[1, 3]) * scale
    return (x + 1) * half_x - 0.5, (y + 1) * half_y - 0.5, ahead


@njit(cache=True, inline="always")
def _spans_a_sample(a: float, b: float, c: float, samples: float, slack_px: float) -> bool:
    return np.ceil(max(min(a, b, c) - slack_px, 0.0)) <= min(max(a, b, c) + slack_px, samples - 1)


@njit(cache=True, error_model="numpy")
def triangles(
    mesh: Mesh,
    pieces: Array,
    chosen: NDArray[np.int64],
    to_clip: Array,
    size: tuple[int, int],
    slack_px: float,
    both_sides: bool,
    indices: NDArray[np.uint32],
) -> NDArray[np.int64]:
    """Write the chosen pieces' triangles into `indices`. Returns where each layer starts and ends.

    Those that face away or fall between the pixels are left out: a driver on a CPU would light their corners first.
    """
    bounds, end, (width, height) = np.zeros(LAYERS + 1, np.int64), 0, size
    for i in chosen:
        for quad in range(int(pieces[i, FIRST]), int(pieces[i, FIRST] + pieces[i, COUNT])):
            ax, ay, a_ahead = _pixel(mesh, quad, 0, to_clip, width / 2, height / 2)
            cx, cy, c_ahead = _pixel(mesh, quad, 1, to_clip, width / 2, height / 2)
            for last in (2, 3):
                bx, by, b_ahead = cx, cy, c_ahead
                cx, cy, c_ahead = _pixel(mesh, quad, last, to_clip, width / 2, height / 2)
                if min(a_ahead, b_ahead, c_ahead) > 0:
                    shows = both_sides | ((bx - ax) * (cy - ay) < (by - ay) * (cx - ax))
                    shows &= _spans_a_sample(ax, bx, cx, width, slack_px)
                    shows &= _spans_a_sample(ay, by, cy, height, slack_px)
                else:
                    shows = max(a_ahead, b_ahead, c_ahead) > 0
                indices[end], indices[end + 1], indices[end + 2] = 4 * quad, 4 * quad + last - 1, 4 * quad + last
                end += 3 * shows
        for layer in range(int(pieces[i, LAYER]) + 1, LAYERS + 1):
            bounds[layer] = end
    return bounds
