"""Choose the pieces of scenery that a view can see, nearest first, so that cost does not grow with the world."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from testbed.controllers.geometry import Array
from testbed.world.scenery import COUNT, FAR, FIRST, LAYER, NEAR, RADIUS, Layer

LAYERS = len(Layer)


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
    planes[0], planes[1] = to_clip[3] + to_clip[0], to_clip[3] - to_clip[0]
    planes[2], planes[3] = to_clip[3] + to_clip[1], to_clip[3] - to_clip[1]
    planes[4] = to_clip[3] - to_clip[2]
    for plane in planes:
        plane /= math.sqrt(plane[0] ** 2 + plane[1] ** 2 + plane[2] ** 2)
    return planes


@njit(cache=True)
def select(
    pieces: Array, planes: Array, eye: Array | None, farthest_m: float, layers: int, indices: NDArray[np.uint32]
) -> NDArray[np.int64]:
    """Write the triangles of the first `layers` layers into `indices`. Returns where each layer starts and ends."""
    chosen, keys, found = np.empty(len(pieces), np.int64), np.empty(len(pieces)), 0
    for i in range(len(pieces)):
        north, east, down, radius = pieces[i, 0], pieces[i, 1], pieces[i, 2], pieces[i, RADIUS]
        if pieces[i, LAYER] < layers and in_view(planes, north, east, down, radius):
            distance = 0.0
            if eye is not None:
                distance = math.sqrt((north - eye[0]) ** 2 + (east - eye[1]) ** 2 + (down - eye[2]) ** 2)
            if pieces[i, NEAR] <= distance < min(pieces[i, FAR], farthest_m + radius):
                chosen[found], keys[found] = i, pieces[i, LAYER] * 1e6 + distance
                found += 1
    bounds, end = np.zeros(LAYERS + 1, np.int64), 0
    for i in chosen[np.argsort(keys[:found])]:
        for corner in range(4 * int(pieces[i, FIRST]), 4 * int(pieces[i, FIRST] + pieces[i, COUNT]), 4):
            for offset in (0, 1, 2, 0, 2, 3):
                indices[end] = corner + offset
                end += 1
        bounds[int(pieces[i, LAYER]) + 1 :] = end
    return bounds
