"""What can be hit: the very quads that are drawn from close by, and of a card of foliage only its leaves."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from testbed.compiler import jit
from testbed.core.geometry import Array
from testbed.world.mesh import FIELDS, LAYER, Mesh
from testbed.world.surfaces import load_opaque_share
from testbed.world.textures import CUT_OUTS, Texture

LEAF_CELLS = 40  # along each side of a card
LEAFY_ABOVE = 0.1  # of a cell
RESTOCK_M = 3.0
Point = tuple[float, float, float]
Box = tuple[Array, Array, Point]  # centre, axes as columns, half sizes
_UNTURNED, _NO_SIZE = np.eye(3), (0.0, 0.0, 0.0)


class Leaves(NamedTuple):
    uv: Array  # the middle of each leafy cell, texture after texture
    firsts: NDArray[np.int64]  # where each texture's begin; a solid one has none


class Nearby(NamedTuple):
    """The quads around one place, which answer for it until it has moved by RESTOCK_M."""

    quads: Mesh
    balls: Array  # (n, 4): centre and radius
    pieces: NDArray[np.int64]  # that each belongs to

    def gaps_m(self, box: Box, up_to_m: float, slack_m: float = 0.0) -> Array:
        """From a box to each quad, and 0 where they cut. It is infinite for those that are surely beyond `up_to_m`,
        or more than `slack_m` beyond the nearest."""
        return _gaps_m(self.quads, self.balls, leaves(), *box, up_to_m, slack_m) if len(self.quads) else np.empty(0)

    @staticmethod
    def rehearse() -> None:
        """Compiles now what would otherwise void a flight in real time when it first comes near something."""
        _gaps_m(NOTHING.mesh, NOTHING.balls, leaves(), np.zeros(3), np.eye(3), (1.0, 1.0, 1.0), 1.0, 0.0)


@dataclass(frozen=True)
class Solids:
    mesh: Mesh
    balls: Array  # (n, 4): centre and radius of each piece
    runs: NDArray[np.int64]  # (n, 2): its first quad, and how many it has
    names: list[str]  # for the record of a collision

    def around(self, point: Point, within_m: float) -> Nearby:
        quads, balls, pieces = _around(self.mesh, self.balls, self.runs, point, within_m + RESTOCK_M)
        return Nearby(self.mesh[quads], balls, pieces)

    def ranges_m(self, points: Array, up_to_m: float) -> Array:
        """From each point to the nearest surface. It is quickest when each point is near the one before."""
        points = np.ascontiguousarray(points, float)
        return _ranges_m(self.mesh, self.balls, self.runs, leaves(), points.reshape(-1, 3), float(up_to_m)).reshape(
            points.shape[:-1]
        )


NOTHING = Solids(np.empty((0, 4, FIELDS), np.float32), np.empty((0, 4)), np.empty((0, 2), np.int64), [])


@cache
def leaves() -> Leaves:
    cells = [
        np.argwhere(load_opaque_share(texture, LEAF_CELLS) > LEAFY_ABOVE) if texture in CUT_OUTS else np.empty((0, 2))
        for texture in Texture
    ]
    return Leaves((np.concatenate(cells, dtype=float)[:, ::-1] + 0.5) / LEAF_CELLS, np.cumsum([0, *map(len, cells)]))


@jit(inline="always")
def _minus(a: Point, b: Point) -> Point:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@jit(inline="always")
def _along(a: Point, way: Point, share: float) -> Point:
    return a[0] + share * way[0], a[1] + share * way[1], a[2] + share * way[2]


@jit(inline="always")
def _dot(a: Point, b: Point) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jit(inline="always")
def _cross(a: Point, b: Point) -> Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@jit(inline="always")
def _outside(point: Point, half: Point) -> Point:
    """From the nearest point of a box about the origin."""
    x, y, z = point
    return x - min(max(x, -half[0]), half[0]), y - min(max(y, -half[1]), half[1]), z - min(max(z, -half[2]), half[2])


@jit()
def _to_edge(start: Point, end: Point, half: Point) -> float:
    """The distance is convex along the edge, so its slope is halved down to nothing."""
    way, low, high = _minus(end, start), 0.0, 1.0
    for _ in range(18):
        middle = (low + high) / 2
        if _dot(_outside(_along(start, way, middle), half), way) > 0:
            high = middle
        else:
            low = middle
    away = _outside(_along(start, way, low), half)
    return math.sqrt(_dot(away, away))


@jit()
def _to_triangle(a: Point, b: Point, c: Point, half: Point, up_to_m: float) -> float:
    """Of the box's points that are nearest to the triangle's plane, one is over the triangle or an edge is as near."""
    normal = _cross(_minus(b, a), _minus(c, a))
    area = math.sqrt(_dot(normal, normal))
    if area < 1e-10:
        return math.inf
    corner = math.copysign(half[0], normal[0]), math.copysign(half[1], normal[1]), math.copysign(half[2], normal[2])
    offset, reach = _dot(a, normal), _dot(corner, normal)
    to_plane = max(abs(offset) - reach, 0.0) / area
    if to_plane >= up_to_m:
        return math.inf
    nearest, over = _along(_NO_SIZE, corner, min(max(offset / max(reach, 1e-30), -1.0), 1.0)), True
    for start, end in ((a, b), (b, c), (c, a)):
        over &= _dot(_cross(_minus(end, start), _minus(nearest, start)), normal) >= 0
    return to_plane if over else min(_to_edge(a, b, half), _to_edge(b, c, half), _to_edge(c, a, half))


@jit(inline="always")
def _local(quad: Mesh, corner: int, centre: Array, axes: Array) -> Point:
    x, y, z = quad[corner, 0] - centre[0], quad[corner, 1] - centre[1], quad[corner, 2] - centre[2]
    return (
        x * axes[0, 0] + y * axes[1, 0] + z * axes[2, 0],
        x * axes[0, 1] + y * axes[1, 1] + z * axes[2, 1],
        x * axes[0, 2] + y * axes[1, 2] + z * axes[2, 2],
    )


@jit()
def _to_quad(quad: Mesh, leafy: Leaves, centre: Array, axes: Array, half: Point, up_to_m: float) -> float:
    a, b = _local(quad, 0, centre, axes), _local(quad, 1, centre, axes)
    c, d = _local(quad, 2, centre, axes), _local(quad, 3, centre, axes)
    whole = min(_to_triangle(a, b, c, half, up_to_m), _to_triangle(a, c, d, half, up_to_m))
    first, end = leafy.firsts[int(quad[0, LAYER])], leafy.firsts[int(quad[0, LAYER]) + 1]
    if first == end or whole >= up_to_m:
        return whole
    # A card is a parallelogram that holds its whole texture, with an axis of the texture along each side.
    one, other, least = _minus(b, a), _minus(d, a), math.inf
    for cell in range(first, end):
        u, v = leafy.uv[cell, 0] - quad[0, 6], leafy.uv[cell, 1] - quad[0, 7]
        leaf = _along(a, one, u * (quad[1, 6] - quad[0, 6]) + v * (quad[1, 7] - quad[0, 7]))
        away = _outside(_along(leaf, other, u * (quad[3, 6] - quad[0, 6]) + v * (quad[3, 7] - quad[0, 7])), half)
        least = min(least, _dot(away, away))
    return max(whole, math.sqrt(least) - 0.5 * math.sqrt(max(_dot(one, one), _dot(other, other))) / LEAF_CELLS)


@jit()
def _gaps_m(
    quads: Mesh, balls: Array, leafy: Leaves, centre: Array, axes: Array, half: Point, up_to_m: float, slack_m: float
) -> Array:
    at_least, gaps, radius_m = np.empty(len(quads)), np.full(len(quads), np.inf), math.sqrt(_dot(half, half))
    for i in range(len(quads)):
        away = balls[i, 0] - centre[0], balls[i, 1] - centre[1], balls[i, 2] - centre[2]
        at_least[i] = math.sqrt(_dot(away, away)) - balls[i, 3] - radius_m
    if len(quads):  # the likeliest first, so that most need no closer look
        likeliest = _to_quad(quads[at_least.argmin()], leafy, centre, axes, half, up_to_m)
        up_to_m = min(up_to_m, likeliest + slack_m + 1e-9)
    for i in range(len(quads)):
        if at_least[i] < up_to_m:
            gaps[i] = _to_quad(quads[i], leafy, centre, axes, half, up_to_m)
            up_to_m = min(up_to_m, gaps[i] + slack_m + 1e-9)
    return gaps


@jit()
def _around(
    mesh: Mesh, balls: Array, runs: NDArray[np.int64], point: Point, within_m: float
) -> tuple[NDArray[np.int64], Array, NDArray[np.int64]]:
    near, most = [], 0
    for piece in range(len(balls)):
        away = _minus((balls[piece, 0], balls[piece, 1], balls[piece, 2]), point)
        if _dot(away, away) < (within_m + balls[piece, 3]) ** 2:
            near.append(piece)
            most += runs[piece, 1]
    quads, around, pieces, found = np.empty(most, np.int64), np.empty((most, 4)), np.empty(most, np.int64), 0
    for piece in near:
        for quad in range(runs[piece, 0], runs[piece, 0] + runs[piece, 1]):
            ball, squared = around[found], 0.0
            for axis in range(3):
                ball[axis] = (mesh[quad, 0, axis] + mesh[quad, 2, axis]) / 2
            for corner in range(4):
                away = _local(mesh[quad], corner, ball, _UNTURNED)
                squared = max(squared, _dot(away, away))
            ball[3], away = math.sqrt(squared), _minus((ball[0], ball[1], ball[2]), point)
            if _dot(away, away) < (within_m + ball[3]) ** 2:
                quads[found], pieces[found], found = quad, piece, found + 1
    return quads[:found], around[:found], pieces[:found]


@jit()
def _ranges_m(mesh: Mesh, balls: Array, runs: NDArray[np.int64], leafy: Leaves, points: Array, up_to_m: float) -> Array:
    ranges, stocked_at = np.full(len(points), up_to_m), (math.inf, math.inf, math.inf)
    quads = mesh[:0].copy()
    around: Array = np.empty((0, 4))
    for i in range(len(points)):
        point = points[i, 0], points[i, 1], points[i, 2]
        if _dot(_minus(point, stocked_at), _minus(point, stocked_at)) > RESTOCK_M**2:
            found, around, _ = _around(mesh, balls, runs, point, up_to_m + RESTOCK_M)
            quads, stocked_at = mesh[found], point
        for gap_m in _gaps_m(quads, around, leafy, points[i], _UNTURNED, _NO_SIZE, up_to_m, 0.0):
            ranges[i] = min(ranges[i], gap_m)
    return ranges


@jit()
def overlap(balls: Array, others: Array) -> NDArray[np.bool_]:
    """Whether each ball meets any of the others, which are in order of north."""
    found, norths, widest_m = np.zeros(len(balls), np.bool_), others[:, 0].copy(), others[:, 3].max()
    for number, ball in enumerate(balls):
        reach_m = ball[3] + widest_m
        for i in range(np.searchsorted(norths, ball[0] - reach_m), np.searchsorted(norths, ball[0] + reach_m)):
            away = others[i, 0] - ball[0], others[i, 1] - ball[1], others[i, 2] - ball[2]
            if _dot(away, away) < (ball[3] + others[i, 3]) ** 2:
                found[number] = True
                break
    return found


@jit()
def intrude(meshes: Mesh, leafy: Leaves, balls: Array) -> NDArray[np.bool_]:
    """Whether each mesh reaches into any of the balls, which are in order of north."""
    found, norths, widest_m = np.zeros(len(meshes), np.bool_), balls[:, 0].copy(), balls[:, 3].max()
    for number, mesh in enumerate(meshes):
        for quad in mesh:
            if found[number]:
                break
            low, high = _bounds(quad)
            half = _along(_NO_SIZE, _minus(high, low), 0.5)
            for i in range(np.searchsorted(norths, low[0] - widest_m), np.searchsorted(norths, high[0] + widest_m)):
                away = _outside(_minus((balls[i, 0], balls[i, 1], balls[i, 2]), _along(low, half, 1.0)), half)
                near = _dot(away, away) < balls[i, 3] ** 2
                if near and _to_quad(quad, leafy, balls[i], _UNTURNED, _NO_SIZE, balls[i, 3]) < balls[i, 3]:
                    found[number] = True
                    break
    return found


@jit(inline="always")
def _bounds(quad: Mesh) -> tuple[Point, Point]:
    low, high = (math.inf, math.inf, math.inf), (-math.inf, -math.inf, -math.inf)
    for corner in range(4):
        x, y, z = np.float64(quad[corner, 0]), np.float64(quad[corner, 1]), np.float64(quad[corner, 2])
        low, high = (
            (min(low[0], x), min(low[1], y), min(low[2], z)),
            (max(high[0], x), max(high[1], y), max(high[2], z)),
        )
    return low, high
