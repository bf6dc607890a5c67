"""Many lines and polygons at once, as corners for quads. Each result says which shape it came from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from testbed.core.geometry import Array

Shapes = NDArray[np.object_]
Mask = NDArray[np.bool_]
Owners = NDArray[np.int_]
LEAST_M2 = 0.2


def as_array(shapes: Sequence[Any] | Shapes) -> Shapes:
    found = np.empty(len(shapes), object)
    found[:] = shapes
    return found


def polygons_in(shapes: Sequence[Any] | Shapes) -> tuple[Shapes, Owners]:
    parts, owners = shapely.get_parts(as_array(shapes), return_index=True)
    parts, inner = shapely.get_parts(parts, return_index=True)
    kept = shapely.area(parts) > LEAST_M2
    return parts[kept], owners[inner][kept]


def triangles(polygons: Shapes) -> tuple[Array, Owners]:
    """Shape (n, 4, 2), with the last corner twice."""
    parts, owners = shapely.get_parts(shapely.constrained_delaunay_triangles(polygons), return_index=True)
    return shapely.get_coordinates(parts).reshape(-1, 4, 2)[:, [0, 1, 2, 2]], owners


def sides(polygons: Shapes) -> tuple[Array, Array, Owners]:
    """The start and the end of each, with the polygon on the right."""
    rings, owners = shapely.get_rings(shapely.orient_polygons(polygons), return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    firsts = np.flatnonzero(np.diff(ring) == 0)
    return points[firsts], points[firsts + 1], owners[ring[firsts]]


def strips(lines: Shapes, left_m: ArrayLike, right_m: ArrayLike, step_m: float = 16.0) -> tuple[Array, Owners]:
    """Between two distances to the right of each line. The corners are left and right, then right and left ahead."""
    points, owners = shapely.get_coordinates(shapely.segmentize(lines, step_m), return_index=True)
    firsts = np.flatnonzero(np.diff(owners) == 0)
    ways = points[firsts + 1] - points[firsts]
    ways = ways[:, ::-1] * (-1, 1) / np.hypot(*ways.T).clip(1e-9)[:, None]
    sums, counts = np.zeros_like(points), np.zeros((len(points), 1))
    for rows in (firsts, firsts + 1):
        sums[rows] += ways
        counts[rows] += 1
    mitres = sums * counts / (sums**2).sum(1, keepdims=True).clip(1.0)
    left, right = (points + np.broadcast_to(each, len(lines))[owners, None] * mitres for each in (left_m, right_m))
    return np.stack((left[firsts], right[firsts], right[firsts + 1], left[firsts + 1]), axis=1), owners[firsts]


def stations(lines: Shapes, every_m: float, end_gap_m: float = 0.0) -> tuple[Array, Array, Owners]:
    """Evenly spaced spots along each line, and the unit vectors to their right."""
    lengths_m = shapely.length(lines)
    counts = np.maximum(np.floor((lengths_m - 2 * end_gap_m) / every_m).astype(int) + 1, 0)
    owners = np.repeat(np.arange(len(lines)), counts)
    places = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    return *across(lines[owners], (places - (counts[owners] - 1) / 2) * every_m + lengths_m[owners] / 2), owners


def across(lines: Shapes, along_m: Array) -> tuple[Array, Array]:
    """The spot that far along each line, and the unit vector to its right."""
    before, after = (
        shapely.get_coordinates(shapely.line_interpolate_point(lines, (along_m + by_m).clip(0))) for by_m in (-0.1, 0.1)
    )
    ways = after - before
    return (before + after) / 2, ways[:, ::-1] * (-1, 1) / np.hypot(*ways.T).clip(1e-9)[:, None]


def inside(spots: Array, polygons: Shapes) -> Mask:
    found = np.zeros(len(spots), bool)
    found[shapely.STRtree(shapely.points(spots)).query(polygons, "intersects")[1]] = True
    return found
