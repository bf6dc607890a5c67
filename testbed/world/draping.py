"""The ground as quads to draw, and flat things cut to lie exactly on it."""

import numpy as np
from numpy.typing import NDArray

from testbed.compiler import jit
from testbed.core.geometry import Array
from testbed.world.ground import Ground, down_on, inward, triangle_at
from testbed.world.mesh import FIELDS, NORMAL, POSITION, Mesh

LEAST_M2 = 1e-5  # of a piece that is kept


def smooth_normals(ground: Ground) -> Array:
    """At each of the ground's points, from the triangles around it."""
    first, second, third = ground.points[ground.corners].transpose(1, 0, 2)
    faces = np.cross(third - first, second - first)
    faces /= np.linalg.norm(faces, axis=1, keepdims=True) ** 0.5 + 1e-12  # a large one counts for more
    sums = [np.bincount(ground.corners.ravel(), axis.repeat(3), len(ground.points)) for axis in faces.T]
    normals = np.stack(sums, axis=1) - (0, 0, 1e-9)
    return np.asarray(normals / np.linalg.norm(normals, axis=1, keepdims=True))


@jit()
def paired(ground: Ground) -> NDArray[np.int32]:
    """The triangles two by two, as the corners of quads that face up. Those at the sheet's rim are left out."""
    corners, rim = ground.corners, len(ground.points) - 4
    taken = (corners[:, 0] >= rim) | (corners[:, 1] >= rim) | (corners[:, 2] >= rim)
    quads, count = np.empty((len(corners), 4), np.int32), 0
    for triangle in range(len(corners)):
        if taken[triangle]:
            continue
        taken[triangle], side, fourth = True, 0, corners[triangle, 2]
        for each in range(3):
            other = ground.neighbours[triangle, each]
            if other >= 0 and not taken[other]:
                taken[other], side = True, each
                fourth = corners[other].sum() - corners[triangle].sum() + corners[triangle, each]
                break
        quads[count, 0], quads[count, 1] = corners[triangle, (side + 1) % 3], corners[triangle, side]
        quads[count, 2], quads[count, 3] = corners[triangle, (side + 2) % 3], fourth
        count += 1
    return quads[:count]


def draped(mesh: Mesh, ground: Ground) -> Mesh:
    """Level quads, cut along the ground's edges. Each keeps its own height, now from the ground."""
    if ground.flat:
        return mesh
    triangles = mesh[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3, FIELDS).astype(float)
    pieces = _cut(triangles, ground)
    spots = pieces[..., POSITION].astype(float)
    # Over a stride each way, so that the light does not show the triangles.
    slopes = [ground.down_m(spots + step) - ground.down_m(spots - step) for step in np.eye(3)[:2]]
    normals = np.stack((*slopes, np.full_like(slopes[0], -2)), axis=2)
    pieces[..., NORMAL] = normals / np.linalg.norm(normals, axis=2, keepdims=True)
    return pieces


@jit()
def _cut(triangles: Array, ground: Ground) -> Mesh:
    pieces, count = np.empty((4 * len(triangles) + 8, 4, FIELDS), np.float32), 0
    outlines, tried = np.empty((2, 8, FIELDS)), np.full(len(ground.corners), -1)
    for number, triangle in enumerate(triangles):
        reached = [triangle_at(ground, triangle[:, 0].mean(), triangle[:, 1].mean())]
        tried[reached[0]] = number
        for under in reached:  # it grows on the way
            corners = 3
            for corner in range(3):
                for field in range(FIELDS):
                    outlines[0, corner, field] = triangle[corner, field]
            for side in range(3):
                corners = _clip(outlines[side % 2], corners, inward(ground, under, side), outlines[1 - side % 2])
            for beyond in ground.neighbours[under]:
                if corners > 2 and beyond >= 0 and tried[beyond] != number:
                    tried[beyond] = number
                    reached.append(np.int64(beyond))
            if count + 4 > len(pieces):
                pieces = np.concatenate((pieces, pieces))
            outline = outlines[1]
            for second in range(1, corners - 1, 2):
                last = min(second + 2, corners - 1)
                north, east = outline[second + 1, 0] - outline[0, 0], outline[second + 1, 1] - outline[0, 1]
                area = north * (outline[last, 1] - outline[second, 1]) - east * (outline[last, 0] - outline[second, 0])
                if abs(area) > 2 * LEAST_M2:
                    for corner, row in enumerate((0, second, second + 1, last)):
                        for field in range(FIELDS):
                            pieces[count, corner, field] = outline[row, field]
                        pieces[count, corner, 2] += down_on(ground, under, outline[row, 0], outline[row, 1])
                    count += 1
    return pieces[:count].copy()


@jit()
def _clip(outline: Array, corners: int, edge: tuple[float, float, float], kept: Array) -> int:
    """Writes the part of a convex outline that is inside the edge, and returns its number of corners."""
    count = 0
    for i in range(corners):
        here, following = outline[i], outline[(i + 1) % corners]
        inside = edge[0] * here[0] + edge[1] * here[1] + edge[2]
        next_inside = edge[0] * following[0] + edge[1] * following[1] + edge[2]
        for share in (
            0.0 if inside >= 0 else -1.0,
            inside / (inside - next_inside) if inside * next_inside < 0 else -1.0,
        ):
            if share >= 0 and count < len(kept):
                for field in range(FIELDS):
                    kept[count, field] = here[field] + share * (following[field] - here[field])
                count += 1
    return count
