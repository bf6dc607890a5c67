"""How far away the surfaces of a world are. It needs no OpenGL, and costs little since depth is small and short."""

import math
from functools import cache
from typing import Protocol, runtime_checkable

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.compiler import jit
from testbed.core.geometry import Array, Intrinsics, Pose, to_matrix
from testbed.world.actors import Actor
from testbed.world.mesh import LAYER as TEXTURE
from testbed.world.mesh import Mesh
from testbed.world.scenery import CENTRE, COUNT, FAR, FIRST, LAYER, NEAR, RADIUS, SUNK_M, Layer, Scenery
from testbed.world.surfaces import load_surfaces

SLACK_M = 10.0  # the camera moves this far before the pieces around it are looked for again
CUT_OUT_PX, FOLIAGE_CUT = 128, 0.45  # the second as in shaders/common.glsl
Depth = NDArray[np.float32]  # rows x columns: metres along the axis, and infinite beyond the reach
_FRAME = np.vstack((np.eye(3), np.zeros(3)))
Point = tuple[float, float, float]  # ahead, and the column and the row times that; pixels' centres are whole numbers


@cache
def leaf_cut_outs() -> NDArray[np.bool_]:
    """For each texture, where a card of foliage is solid."""
    size = CUT_OUT_PX, CUT_OUT_PX
    alphas = [cv2.resize(layer[..., 3], size, interpolation=cv2.INTER_AREA) for layer in load_surfaces()]
    return np.array(alphas) >= 255 * FOLIAGE_CUT


@runtime_checkable
class DepthSource(Protocol):
    def depth(self, t_s: float, pose: Pose, actors: list[Actor], lens: Intrinsics, far_m: float) -> Depth:
        """Through a centred pinhole, with no noise."""
        ...


class DepthRenderer:
    """Draws the triangles that the picture is made of, and sees through the same gaps between leaves."""

    def __init__(self, scenery: Scenery) -> None:
        self._scenery, self._cut_outs = scenery, leaf_cut_outs()
        self._around: dict[float, tuple[Array, Array]] = {}  # for each reach: a place, and the pieces around it

    def depth(self, t_s: float, pose: Pose, actors: list[Actor], lens: Intrinsics, far_m: float) -> Depth:
        far_m = float(far_m)  # a whole number would be compiled for anew
        reach_m = far_m * math.hypot(1, lens.width / 2 / lens.focal_px, lens.height / 2 / lens.focal_px)
        to_pixels = np.array(
            ((1, 0, 0), ((lens.width - 1) / 2, lens.focal_px, 0), ((lens.height - 1) / 2, 0, lens.focal_px))
        )
        eye, turn = pose.position, to_pixels @ to_matrix(pose.attitude).T
        view = np.column_stack((turn, -turn @ eye))
        nearness = np.full((lens.height, lens.width), np.float32(1 / far_m))
        for actor in actors:
            if math.dist(actor.position.tolist(), eye.tolist()) < reach_m + actor.model.radius_m:
                mesh, placed = actor.model.poses[actor.model.pose_at(actor.travelled_m)], actor.to_world(_FRAME)
                _draw_actor(mesh, placed, actor.model.radius_m, view, far_m, self._cut_outs, nearness)
        _draw_pieces(self._scenery.mesh, self._pieces(eye, reach_m), eye, view, far_m, self._cut_outs, nearness)
        return np.where(nearness > np.float32(1 / far_m), 1 / nearness, np.float32(np.inf))

    def _pieces(self, eye: Array, reach_m: float) -> Array:
        """Nearest first, since a hidden pixel costs less."""
        if reach_m not in self._around or math.dist(self._around[reach_m][0], eye) > SLACK_M:
            pieces = self._scenery.pieces
            gaps_m = np.linalg.norm(pieces[:, CENTRE] - eye, axis=1) - pieces[:, RADIUS]
            near = np.flatnonzero((gaps_m < reach_m + SLACK_M) & (pieces[:, LAYER] != Layer.ROAD))
            self._around[reach_m] = eye.copy(), pieces[near[gaps_m[near].argsort()]]
        return self._around[reach_m][1]


@jit(inline="always")
def _seen(view: Array, north: float, east: float, down: float) -> Point:
    return (
        view[0, 0] * north + view[0, 1] * east + view[0, 2] * down + view[0, 3],
        view[1, 0] * north + view[1, 1] * east + view[1, 2] * down + view[1, 3],
        view[2, 0] * north + view[2, 1] * east + view[2, 2] * down + view[2, 3],
    )


@jit()
def _ball_shows(view: Array, point: Point, radius_m: float, far_m: float, shape: tuple[int, int]) -> bool:
    if not -radius_m < point[0] < far_m + radius_m:
        return False
    for axis in (1, 2):
        for edge, inward in ((0.0, 1.0), (shape[2 - axis] - 1.0, -1.0)):
            squared = 0.0
            for i in range(3):
                squared += (view[axis, i] - edge * view[0, i]) ** 2
            if inward * (point[axis] - edge * point[0]) < -radius_m * math.sqrt(squared):
                return False
    return True


@jit(inline="always")
def _cross(a: Point, b: Point) -> Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@jit(inline="always")
def _inside(edge: Point, row: int, left: float, right: float) -> tuple[float, float]:
    """Narrows a row's columns to those on the inner side of an edge."""
    at_zero = edge[0] + edge[2] * row
    if edge[1] > 0:
        return max(left, -at_zero / edge[1]), right
    if edge[1] < 0:
        return left, min(right, -at_zero / edge[1])
    return left, right if at_zero >= 0 else -1.0


@jit(error_model="numpy")
def _draw_quads(quads: Mesh, foliage: bool, view: Array, cut_outs: NDArray[np.bool_], nearness: Depth) -> None:
    """An edge's weight, and one over the depth, are linear in the pixel even where a corner is behind the camera."""
    height, width = nearness.shape
    for quad in range(len(quads)):
        a = _seen(view, quads[quad, 0, 0], quads[quad, 0, 1], quads[quad, 0, 2])
        c = _seen(view, quads[quad, 1, 0], quads[quad, 1, 1], quads[quad, 1, 2])
        for last in range(2, 4):
            b, c = c, _seen(view, quads[quad, last, 0], quads[quad, last, 1], quads[quad, last, 2])
            of_a, of_b, of_c = _cross(c, b), _cross(a, c), _cross(b, a)
            volume = a[0] * of_a[0] + a[1] * of_a[1] + a[2] * of_a[2]
            if volume <= 1e-9 or max(a[0], b[0], c[0]) <= 0:  # it faces away, or is behind
                continue
            top, bottom = 0.0, height - 1.0
            if min(a[0], b[0], c[0]) > 0:
                rows = a[2] / a[0], b[2] / b[0], c[2] / c[0]
                top, bottom = min(max(top, min(rows) - 1e-6), height), max(min(bottom, max(rows) + 1e-6), -1.0)
            slope = (of_a[1] + of_b[1] + of_c[1]) / volume
            for row in range(math.ceil(top), math.floor(bottom) + 1):
                left, right = _inside(of_a, row, 0.0, width - 1.0)
                left, right = _inside(of_b, row, left, right)
                left, right = _inside(of_c, row, left, right)
                if left > right + 1e-6:
                    continue
                at_zero = (of_a[0] + of_b[0] + of_c[0] + (of_a[2] + of_b[2] + of_c[2]) * row) / volume
                for column in range(math.ceil(left - 1e-6), math.floor(right + 1e-6) + 1):
                    near = at_zero + slope * column
                    if near > nearness[row, column]:
                        if foliage:
                            share_b = (of_b[0] + of_b[1] * column + of_b[2] * row) / (near * volume)
                            share_c = (of_c[0] + of_c[1] * column + of_c[2] * row) / (near * volume)
                            u, v = quads[quad, 0, 6], quads[quad, 0, 7]
                            u += share_b * (quads[quad, last - 1, 6] - u) + share_c * (quads[quad, last, 6] - u)
                            v += share_b * (quads[quad, last - 1, 7] - v) + share_c * (quads[quad, last, 7] - v)
                            x, y = math.floor(u * CUT_OUT_PX) % CUT_OUT_PX, math.floor(v * CUT_OUT_PX) % CUT_OUT_PX
                            if not cut_outs[int(quads[quad, 0, TEXTURE]), y, x]:
                                continue
                        nearness[row, column] = near


@jit()
def _draw_actor(
    mesh: Mesh, placed: Array, radius_m: float, view: Array, far_m: float, cut_outs: NDArray[np.bool_], nearness: Depth
) -> None:
    """`placed` is where the ends of its three axes are, and then its origin."""
    origin = _seen(view, placed[3, 0], placed[3, 1], placed[3, 2])
    if _ball_shows(view, origin, radius_m, far_m, nearness.shape):
        own = np.empty((3, 4))
        for axis in range(4):
            end = _seen(view, placed[axis, 0], placed[axis, 1], placed[axis, 2])
            for row in range(3):
                own[row, axis] = end[row] - origin[row] * (axis < 3)
        _draw_quads(mesh, False, own, cut_outs, nearness)


@jit()
def _draw_pieces(
    mesh: Mesh, pieces: Array, eye: Array, view: Array, far_m: float, cut_outs: NDArray[np.bool_], nearness: Depth
) -> None:
    raised = view.copy()  # a picture's ground is drawn a little low, to lie under its roads
    for row in range(3):
        raised[row, 3] -= SUNK_M * view[row, 2]
    for piece in pieces:
        away_m = math.sqrt((piece[0] - eye[0]) ** 2 + (piece[1] - eye[1]) ** 2 + (piece[2] - eye[2]) ** 2)
        if piece[NEAR] <= away_m < piece[FAR] and _ball_shows(
            view, _seen(view, piece[0], piece[1], piece[2]), piece[RADIUS] + SUNK_M, far_m, nearness.shape
        ):
            quads = mesh[int(piece[FIRST]) : int(piece[FIRST] + piece[COUNT])]
            foliage, ground = piece[LAYER] == Layer.FOLIAGE.value, piece[LAYER] == Layer.GROUND.value
            _draw_quads(quads, foliage, raised if ground else view, cut_outs, nearness)
