"""The ground: one sheet of triangles, which is what is drawn, stood on, hit and measured against.

Down is 0 where the drone takes off. A `Ground` is a tuple of arrays, so compiled code takes it as it is.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from testbed.compiler import jit
from testbed.core.geometry import Array

EDGE_M = 50_000.0  # the sheet reaches this far each way. Beyond, heights are those of its edge
LOOKUP_CELLS = 256
ON_EDGE_M2 = 1e-9
Vector = tuple[float, float, float]


class Ground(NamedTuple):
    points: Array  # (n, 3) NED
    corners: NDArray[np.int32]  # (m, 3) rows of `points`, in the order north, east, south
    neighbours: NDArray[np.int32]  # (m, 3) the triangle opposite each corner, or -1
    planes: Array  # (m, 3): down is north, east and 1, times these
    starts: NDArray[np.int32]  # a triangle in each cell of a coarse grid, to search from
    grid: Array  # north and east of that grid's corner, and the side of a cell

    @property
    def flat(self) -> bool:
        """Level at 0 everywhere."""
        return len(self.corners) == 2

    def down_m(self, spots: ArrayLike) -> Array:
        """Under spots of shape (..., 2 or more)."""
        spots = np.asarray(spots, float)
        planes = self._planes_at(spots)
        north, east = np.clip(spots[..., 0], -EDGE_M, EDGE_M), np.clip(spots[..., 1], -EDGE_M, EDGE_M)
        return np.asarray(planes[..., 0] * north + planes[..., 1] * east + planes[..., 2])

    def normals(self, spots: ArrayLike) -> Array:
        """Unit vectors out of the ground, shape (..., 3)."""
        normals = self._planes_at(np.asarray(spots, float))
        normals[..., 2] = -1
        return np.asarray(normals / np.linalg.norm(normals, axis=-1, keepdims=True))

    def cast(self, origins: ArrayLike, directions: ArrayLike, most_m: float = math.inf) -> Array:
        """How far each ray goes, in lengths of its direction: 0 from below the ground, and inf for a miss."""
        rays = np.concatenate(np.broadcast_arrays(origins, directions), axis=-1, dtype=float)
        return _cast_rays(self, rays.reshape(-1, 6), float(most_m)).reshape(rays.shape[:-1])

    def lowered(self, by_m: float) -> "Ground":
        shift = np.array((0, 0, by_m))
        return self._replace(points=self.points + shift, planes=self.planes + shift)

    def _planes_at(self, spots: Array) -> Array:
        if self.flat:
            return np.zeros((*spots.shape[:-1], 3))
        found = _triangles_at(self, np.ascontiguousarray(spots[..., :2]).reshape(-1, 2))
        return self.planes[found].reshape(*spots.shape[:-1], 3)


_RIM = np.array(((-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0))) * EDGE_M
FLAT = Ground(
    _RIM,
    np.array(((0, 1, 2), (0, 2, 3)), np.int32),
    np.array(((-1, 1, -1), (-1, -1, 0)), np.int32),
    np.zeros((2, 3)),
    np.zeros((1, 1), np.int32),
    np.array((0.0, 0.0, 1.0)),
)


def ground_from(points: Array) -> Ground:
    """The sheet through any NED points. Beyond them it runs out all but level."""
    from scipy.spatial import Delaunay  # slow to import, and flat worlds need none of it

    rim = _RIM.copy()
    rim[:, 2] = points[(points[:, :2] @ rim[:, :2].T).argmax(0), 2]
    low, high = np.percentile(points[:, :2], (3, 97), axis=0)
    points = np.concatenate((points, rim))
    sheet = Delaunay(points[:, :2])
    first, second, third = points[sheet.simplices].transpose(1, 0, 2)
    normals = np.cross(second - first, third - first)
    slopes = -normals[:, :2] / np.maximum(normals[:, 2:], 1e-12)
    planes = np.c_[slopes, first[:, 2] - (slopes * first[:, :2]).sum(1)]
    grid = np.array((*low, max((high - low).max(), 1.0) / LOOKUP_CELLS))
    starts = np.zeros((LOOKUP_CELLS, LOOKUP_CELLS), np.int32)
    corners, neighbours = (np.array(each, np.int32) for each in (sheet.simplices, sheet.neighbors))
    ground = Ground(points, corners, neighbours, planes, starts, grid)
    _fill_starts(ground)
    return ground


@jit(forceinline=True)
def inward(ground: Ground, triangle: int, side: int) -> Vector:
    """Times north, east and 1, this is positive on the inner side of the edge opposite that corner."""
    a, b = ground.corners[triangle, (side + 1) % 3], ground.corners[triangle, (side + 2) % 3]
    north, east = ground.points[a, 1] - ground.points[b, 1], ground.points[b, 0] - ground.points[a, 0]
    a = min(a, b)  # so that the triangles on both sides agree to the last bit
    return north, east, -north * ground.points[a, 0] - east * ground.points[a, 1]


@jit()
def _walk(ground: Ground, triangle: Any, north: float, east: float) -> Any:
    """From a triangle to the one that holds the spot."""
    side = 0
    while side < 3:
        a, b, c = inward(ground, triangle, side)
        if a * north + b * east + c < -ON_EDGE_M2 and ground.neighbours[triangle, side] >= 0:
            triangle, side = ground.neighbours[triangle, side], 0
        else:
            side += 1
    return triangle


@jit()
def _fill_starts(ground: Ground) -> None:
    north, east, cell_m = ground.grid
    for row in range(len(ground.starts)):
        triangle = np.int64(ground.starts[max(row - 1, 0), 0])
        for column in range(len(ground.starts)):
            triangle = _walk(ground, triangle, north + (row + 0.5) * cell_m, east + (column + 0.5) * cell_m)
            ground.starts[row, column] = triangle


@jit()
def triangle_at(ground: Ground, north: float, east: float) -> Any:
    if math.isnan(north + east):
        return 0
    north, east, last = min(max(north, -EDGE_M), EDGE_M), min(max(east, -EDGE_M), EDGE_M), len(ground.starts) - 1
    row = min(max(int((north - ground.grid[0]) / ground.grid[2]), 0), last)
    column = min(max(int((east - ground.grid[1]) / ground.grid[2]), 0), last)
    return _walk(ground, np.int64(ground.starts[row, column]), north, east)


@jit()
def _triangles_at(ground: Ground, spots: Array) -> NDArray[np.int64]:
    found = np.empty(len(spots), np.int64)
    for i in range(len(spots)):
        found[i] = triangle_at(ground, spots[i, 0], spots[i, 1])
    return found


@jit(forceinline=True)
def down_on(ground: Ground, triangle: int, north: float, east: float) -> float:
    return float(ground.planes[triangle, 0] * north + ground.planes[triangle, 1] * east + ground.planes[triangle, 2])


@jit()
def down_at(ground: Ground, north: float, east: float) -> float:
    north, east = min(max(north, -EDGE_M), EDGE_M), min(max(east, -EDGE_M), EDGE_M)
    return down_on(ground, triangle_at(ground, north, east), north, east)


@jit(error_model="numpy")
def cast_ray(ground: Ground, origin: Vector, direction: Vector, most_m: float) -> float:
    """As `Ground.cast`. It goes from triangle to triangle under the ray."""
    (north, east, down), (to_north, to_east, to_down) = origin, direction
    triangle, entered = triangle_at(ground, north, east), 0.0
    if down_on(ground, triangle, north, east) <= down:
        return 0.0
    while triangle >= 0 and entered <= most_m:
        leaves, following = math.inf, -1
        for side in range(3):
            a, b, c = inward(ground, triangle, side)
            rate = a * to_north + b * to_east
            at = -(a * north + b * east + c) / rate
            if rate < 0 and at < leaves:
                leaves, following = at, ground.neighbours[triangle, side]
        closing = to_down - ground.planes[triangle, 0] * to_north - ground.planes[triangle, 1] * to_east
        meets = (down_on(ground, triangle, north, east) - down) / closing
        if closing > 0 and meets <= leaves + 1e-9:
            return max(meets, entered) if meets <= most_m else math.inf
        triangle, entered = following, leaves
    return math.inf


@jit()
def _cast_rays(ground: Ground, rays: Array, most_m: float) -> Array:
    found = np.empty(len(rays))
    for i, (north, east, down, to_north, to_east, to_down) in enumerate(rays):
        found[i] = cast_ray(ground, (north, east, down), (to_north, to_east, to_down), most_m)
    return found


@jit(error_model="numpy")
def _to_edge(start: Vector, along: Vector) -> tuple[float, Vector]:
    """From the origin to the nearest point of an edge: how far, and the unit vector."""
    (x, y, z), (u, v, w) = start, along
    share = min(max(-(x * u + y * v + z * w) / (u * u + v * v + w * w), 0.0), 1.0)
    x, y, z = x + share * u, y + share * v, z + share * w
    length = math.sqrt(x * x + y * y + z * z)
    return length, (x / length, y / length, z / length)


@jit()
def nearest_to(ground: Ground, point: Vector, most_m: float) -> tuple[float, Vector]:
    """How far the ground is, up to `most_m`, and the unit vector towards it. Below the ground, that is negative."""
    north, east, down = point
    reached = [triangle_at(ground, north, east)]
    least_m, way = min(down_on(ground, reached[0], north, east) - down, most_m), (0.0, 0.0, 1.0)
    for triangle in reached:  # it grows on the way
        a, b = ground.planes[triangle, 0], ground.planes[triangle, 1]
        length = math.sqrt(a * a + b * b + 1)
        square_m = (down_on(ground, triangle, north, east) - down) / length  # to the triangle's plane
        inside = 0
        for side in range(3):
            p, q, r = inward(ground, triangle, side)
            inside += p * (north - a * square_m / length) + q * (east - b * square_m / length) + r >= 0
            start = ground.points[ground.corners[triangle, (side + 1) % 3]]
            x, y, beyond = start[0] - north, start[1] - east, np.int64(ground.neighbours[triangle, side])
            edge_m, towards = _to_edge((x, y, start[2] - down), (q, -p, a * q - b * p))
            if edge_m < least_m:
                least_m, way = edge_m, towards
            if beyond < 0 or beyond in reached:
                continue
            if _to_edge((x, y, 0.0), (q, -p, 0.0))[0] < least_m:
                reached.append(beyond)
        if inside == 3 and 0 < square_m < least_m:
            least_m, way = square_m, (-a / length, -b / length, 1 / length)
    return least_m, way
