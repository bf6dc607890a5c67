"""A world's geometry in OpenGL buffers, and drawing the part of it that a view can see."""

import math
from collections.abc import Callable
from functools import cache

import moderngl
import numpy as np

from testbed.controllers.geometry import Array, Intrinsics, Pose, to_matrix
from testbed.render import culling
from testbed.render.shots import Window
from testbed.world.actors import Actor
from testbed.world.mesh import Mesh
from testbed.world.models import Model
from testbed.world.scenery import Layer, Scenery

NEAR_M = 0.4
ATTRIBUTES = (("position", 3), ("normal", 3), ("texel", 3), ("colour", 3), ("finish", 1))


def clip_matrix(pose: Pose, camera: Intrinsics, window: Window, far_m: float) -> Array:
    """World to clip space. Clip y runs down the picture, so that rows are read back top first."""
    left, top, right, bottom = window
    width, height, focal = right - left, bottom - top, camera.focal_px
    projection = np.array(
        (
            ((camera.width - left - right) / width, 2 * focal / width, 0),
            ((camera.height - top - bottom) / height, 0, 2 * focal / height),
            ((far_m + NEAR_M) / (far_m - NEAR_M), 0, 0),
            (1, 0, 0),
        )
    )
    matrix = np.empty((4, 4))
    matrix[:, :3] = projection @ to_matrix(pose.attitude).T
    matrix[:, 3] = -matrix[:, :3] @ pose.position
    matrix[2, 3] -= 2 * far_m * NEAR_M / (far_m - NEAR_M)
    return matrix


def as_uniform(matrix: Array) -> list[float]:
    return list(matrix.T.ravel().tolist())


def seen(actors: list[Actor], planes: Array, margin_m: float = 0.0) -> list[Actor]:
    def shows(actor: Actor) -> bool:
        north, east, down = actor.position.tolist()
        return culling.in_view(planes, north, east, down, actor.model.radius_m + margin_m)

    return list(filter(shows, actors))


class Stage:
    def __init__(self, context: moderngl.Context, scenery: Scenery) -> None:
        self._context, self._pieces = context, scenery.pieces
        self._indices = np.empty(6 * len(scenery.mesh), np.uint32)
        self._index_buffer = context.buffer(reserve=self._indices.nbytes, dynamic=True)
        vertices = context.buffer(scenery.mesh)
        self._bounds = [0] * (len(Layer) + 1)
        self._scenery: Callable[..., moderngl.VertexArray] = cache(
            lambda shader: self._bind(shader, vertices, self._index_buffer)
        )
        buffers = cache(lambda model, pose: self._upload(model.poses[pose]))
        self._actor: Callable[[moderngl.Program, Model, int], moderngl.VertexArray] = cache(
            lambda shader, model, pose: self._bind(shader, *buffers(model, pose))
        )

    def _upload(self, mesh: Mesh) -> tuple[moderngl.Buffer, moderngl.Buffer]:
        triangles = 4 * np.arange(len(mesh))[:, None] + (0, 1, 2, 0, 2, 3)
        return self._context.buffer(mesh), self._context.buffer(triangles.astype(np.uint32))

    def _bind(
        self, shader: moderngl.Program, vertices: moderngl.Buffer, indices: moderngl.Buffer
    ) -> moderngl.VertexArray:
        used = [name for name, _ in ATTRIBUTES if shader.get(name, None) is not None]
        layout = " ".join(f"{size}f" if name in used else f"{size}x4" for name, size in ATTRIBUTES)
        return self._context.vertex_array(shader, [(vertices, layout, *used)], indices)

    def select(self, planes: Array, eye: Array | None, farthest_m: float = math.inf, layers: int = len(Layer)) -> None:
        """Choose what `draw` will draw. With no eye, everything is drawn as it looks from close by."""
        self._bounds = culling.select(self._pieces, planes, eye, farthest_m, int(layers), self._indices).tolist()
        self._index_buffer.write(self._indices[: self._bounds[-1]])

    def draw(self, shader: moderngl.Program, layer: Layer) -> None:
        first, end = self._bounds[layer : layer + 2]
        if end > first:
            shader["placement"] = (0, 0, 0, 0)
            self._scenery(shader).render(vertices=end - first, first=first)

    def draw_actor(self, shader: moderngl.Program, actor: Actor) -> None:
        shader["placement"] = (*actor.position, actor.yaw)
        self._actor(shader, actor.model, actor.model.pose_at(actor.travelled_m)).render()
