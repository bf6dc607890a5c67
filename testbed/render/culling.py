"""Choose the triangles of scenery that a view can see, nearest first, so that cost does not grow with the world."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from testbed.compiler import jit
from testbed.core.geometry import Array
from testbed.world.mesh import Mesh
from testbed.world.scenery import COUNT, FAR, FIRST, LAYER, NEAR, RADIUS, Layer

LAYERS = len(Layer)
SLACK_PX = 0.02  # more than OpenGL moves a corner when it snaps it to its grid
MOST_TRIED = 6  # pixels around a triangle; one with more is taken to cover some
Point = tuple[float, float, float]
SLACK_M = 0.01  # more than 32-bit floats lose across a world
LAYER_KEY = 1e6  # a piece's key is this times its layer, plus its distance
TILE_M = 48.0


@jit()
def in_view(planes: Array, north: float, east: float, down: float, radius: float) -> bool:
    for i in range(len(planes)):
        if planes[i, 0] * north + planes[i, 1] * east + planes[i, 2] * down + planes[i, 3] < -radius:
            return False
    return True


@jit()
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


class Index(NamedTuple):
    """The pieces in groups that lie together, so that most of a large world is passed over at once."""

    members: NDArray[np.int64]  # group after group
    firsts: NDArray[np.int64]  # of each group in `members`, and then their end
    groups: Array  # a ball around each, in the columns of a piece, with the longest FAR of its members


def indexed(pieces: Array) -> Index:
    tiles = np.floor(pieces[:, :2] / TILE_M).astype(np.int64) @ (1 << 32, 1 << 8)
    members = np.argsort(keys := tiles + pieces[:, FAR].astype(np.int64) // 150, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[members], prepend=keys[members[:1]] - 1))
    bounds = np.r_[firsts, len(pieces)]
    return Index(members, bounds, _groups(pieces, members, bounds))


@jit()
def _groups(pieces: Array, members: NDArray[np.int64], firsts: NDArray[np.int64]) -> Array:
    groups = np.zeros((len(firsts) - 1, FAR + 1))
    for number, group in enumerate(groups):
        mine = members[firsts[number] : firsts[number + 1]]
        for i in mine:
            for axis in range(3):
                group[axis] += pieces[i, axis] / len(mine)
        for i in mine:
            group[RADIUS] = max(group[RADIUS], _distance(pieces, i, group) + pieces[i, RADIUS])
            group[FAR] = max(group[FAR], pieces[i, FAR])
    return groups


@jit(inline="always")
def _distance(balls: Array, i: int, eye: Array) -> float:
    squared = (balls[i, 0] - eye[0]) ** 2 + (balls[i, 1] - eye[1]) ** 2 + (balls[i, 2] - eye[2]) ** 2
    return 0.0 if math.isnan(squared) else math.sqrt(squared)


@jit(inline="always")
def _shows(planes: Array, balls: Array, i: int) -> bool:
    return in_view(planes, balls[i, 0], balls[i, 1], balls[i, 2], balls[i, RADIUS] + SLACK_M)


@jit()
def choose(
    pieces: Array, index: Index, planes: Array, eye: Array, farthest_m: float, layers: int
) -> tuple[NDArray[np.int64], Array]:
    """The pieces of the first `layers` layers that may be in view, and keys that sort them by layer and distance.

    An eye of NaN is close to everything.
    """
    (members, firsts, groups), found, most = index, 0, 0
    shown = np.zeros(len(groups), np.bool_)
    for number in range(len(groups)):
        near = _distance(groups, number, eye) - groups[number, RADIUS] < min(groups[number, FAR], farthest_m)
        shown[number] = near and _shows(planes, groups, number)
        most += shown[number] * (firsts[number + 1] - firsts[number])
    chosen, keys = np.empty(most, np.int64), np.empty(most)
    for group in np.flatnonzero(shown):
        for place in range(firsts[group], firsts[group + 1]):
            i = members[place]
            if pieces[i, LAYER] < layers and _shows(planes, pieces, i):
                distance = _distance(pieces, i, eye)
                if pieces[i, NEAR] <= distance < min(pieces[i, FAR], farthest_m + pieces[i, RADIUS]):
                    chosen[found], keys[found] = i, pieces[i, LAYER] * LAYER_KEY + distance
                    found += 1
    return chosen[:found], keys[:found]


@jit(inline="always")
def _pixel(mesh: Mesh, quad: int, corner: int, m: Array, half_x: float, half_y: float) -> Point:
    """Where a corner is drawn, with pixel centres at whole numbers, and how far ahead it is."""
    north, east, down = mesh[quad, corner, 0], mesh[quad, corner, 1], mesh[quad, corner, 2]
    ahead = m[3, 0] * north + m[3, 1] * east + m[3, 2] * down + m[3, 3]
    scale = 1 / ahead
    x = (m[0, 0] * north + m[0, 1] * east + m[0, 2] * down + m[0, 3]) * scale
    y = (m[1, 0] * north + m[1, 1] * east + m[1, 2] * down + m[1, 3]) * scale
    return (x + 1) * half_x - 0.5, (y + 1) * half_y - 0.5, ahead


@jit(inline="always")
def _covers_a_sample(a: Point, b: Point, c: Point, size: tuple[int, int], slack_px: float) -> bool:
    """False only if the triangle, whose corners run clockwise, surely misses every pixel's centre."""
    left, right = np.ceil(max(min(a[0], b[0], c[0]) - slack_px, 0)), min(max(a[0], b[0], c[0]) + slack_px, size[0] - 1)
    top, bottom = np.ceil(max(min(a[1], b[1], c[1]) - slack_px, 0)), min(max(a[1], b[1], c[1]) + slack_px, size[1] - 1)
    if left > right or top > bottom:
        return False
    if (right - left + 1) * (bottom - top + 1) > MOST_TRIED:
        return True
    for y in range(int(top), int(bottom) + 1):
        for x in range(int(left), int(right) + 1):
            if _within(a, b, x, y, slack_px) & _within(b, c, x, y, slack_px) & _within(c, a, x, y, slack_px):
                return True
    return False


@jit(inline="always")
def _within(start: Point, end: Point, x: int, y: int, slack_px: float) -> bool:
    across, down = end[0] - start[0], end[1] - start[1]
    return across * (y - start[1]) - down * (x - start[0]) <= slack_px * (abs(across) + abs(down))


@jit(inline="always")
def _is_uncut(point: Point, size: tuple[int, int]) -> bool:
    return (
        (point[2] > 0) & (point[0] > -0.5) & (point[0] < size[0] - 0.5) & (point[1] > -0.5) & (point[1] < size[1] - 0.5)
    )


@jit()
def _gathered(mesh: Mesh, pieces: Array, chosen: NDArray[np.int64]) -> tuple[NDArray[np.int64], Mesh]:
    """The chosen quads' numbers and layers, and their corners alone.

    They lie all over the memory. In loops that decide nothing, the processor can wait for many of them at once.
    """
    count = 0
    for i in chosen:
        count += int(pieces[i, COUNT])
    quads, corners, count = np.empty((count, 2), np.int64), np.empty((count, 4, 3), np.float32), 0
    for i in chosen:
        for quad in range(int(pieces[i, FIRST]), int(pieces[i, FIRST] + pieces[i, COUNT])):
            quads[count, 0], quads[count, 1], count = quad, pieces[i, LAYER], count + 1
    for place in range(count):
        for corner in range(4):
            for axis in range(3):
                corners[place, corner, axis] = mesh[quads[place, 0], corner, axis]
    return quads, corners


@jit(error_model="numpy")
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
    """Write the chosen pieces' triangles into the first row of `indices`. Returns where each layer starts and ends.

    This is for a driver on a CPU. Triangles that face away or fall between the pixels are left out, since it would
    light their corners first. Those that the picture's edge cuts go first, since each slows its whole batch.
    """
    bounds, ends, half_x, half_y = np.zeros(LAYERS + 1, np.int64), np.zeros(2, np.int64), size[0] / 2, size[1] / 2
    quads, corners = _gathered(mesh, pieces, chosen)
    for place in range(len(quads)):
        quad, layer = quads[place, 0], quads[place, 1]
        a, c = _pixel(corners, place, 0, to_clip, half_x, half_y), _pixel(corners, place, 1, to_clip, half_x, half_y)
        for last in range(2, 4):
            b, c = c, _pixel(corners, place, last, to_clip, half_x, half_y)
            if min(a[2], b[2], c[2]) <= 0:
                shows = max(a[2], b[2], c[2]) > 0
            elif (b[0] - a[0]) * (c[1] - a[1]) < (b[1] - a[1]) * (c[0] - a[0]):
                shows = _covers_a_sample(a, b, c, size, slack_px)
            else:
                shows = both_sides and _covers_a_sample(a, c, b, size, slack_px)
            if shows:  # the order of flat things settles which lies on top
                row = int((layer < Layer.ROAD.value) & _is_uncut(a, size) & _is_uncut(b, size) & _is_uncut(c, size))
                for corner in (0, last - 1, last):
                    indices[row, ends[row]] = 4 * quad + corner
                    ends[row] += 1
        if place + 1 == len(quads) or quads[place + 1, 1] != layer:
            for held in range(ends[1]):
                indices[0, ends[0] + held] = indices[1, held]
            ends[0], ends[1] = ends[0] + ends[1], 0
            for later in range(layer + 1, LAYERS + 1):
                bounds[later] = ends[0]
    return bounds
