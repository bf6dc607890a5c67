"""A world's geometry in OpenGL buffers, and drawing the part of it that a view can see."""

import math
import struct
from typing import Any

import moderngl
import numpy as np
from numpy.typing import NDArray

from testbed.compiler import jit
from testbed.core.geometry import Array, Intrinsics, Pose, to_matrix
from testbed.render import culling
from testbed.render.device import Device
from testbed.render.shots import Window
from testbed.world.actors import Actor
from testbed.world.models import Model
from testbed.world.scenery import Layer, Scenery
from testbed.world.standing import axes_of

NEAR_M = 0.4
ATTRIBUTES = (("position", 3), ("normal", 3), ("texel", 3), ("colour", 3), ("finish", 1))
_PLACEMENT = struct.Struct("24f")  # see shaders/common.glsl
_IN_PLACE = _PLACEMENT.pack(*(1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0) * 2)
_EVERYWHERE = np.full(3, np.nan)


def clip_matrix(pose: Pose, camera: Intrinsics, window: Window, far_m: float) -> Array:
    """World to clip space. Clip y runs down the picture, so that rows are read back top first."""
    left, top, right, bottom = window
    width, height, focal = right - left, bottom - top, camera.focal_px
    across = (camera.width - left - right) / width, 2 * focal / width
    down = (camera.height - top - bottom) / height, 2 * focal / height
    return _clip_matrix(to_matrix(pose.attitude), pose.position, across, down, far_m)


@jit()
def _clip_matrix(
    axes: Array, eye: Array, across: tuple[float, float], down: tuple[float, float], far_m: float
) -> Array:
    matrix = np.zeros((4, 4))
    for i in range(3):
        matrix[0, i] = across[0] * axes[i, 0] + across[1] * axes[i, 1]
        matrix[1, i] = down[0] * axes[i, 0] + down[1] * axes[i, 2]
        matrix[2, i], matrix[3, i] = (far_m + NEAR_M) / (far_m - NEAR_M) * axes[i, 0], axes[i, 0]
        for row in range(4):
            matrix[row, 3] -= matrix[row, i] * eye[i]
    matrix[2, 3] -= 2 * far_m * NEAR_M / (far_m - NEAR_M)
    return matrix


def as_uniform(matrix: Array) -> bytes:
    return matrix.astype(np.float32).tobytes("F")


def seen(actors: list[Actor], planes: Array, margin_m: float = 0.0) -> list[Actor]:
    def shows(actor: Actor) -> bool:
        north, east, down = actor.position.tolist()
        return culling.in_view(planes, north, east, down, actor.model.radius_m + margin_m)

    return list(filter(shows, actors))


class Stage:
    def __init__(self, device: Device, scenery: Scenery) -> None:
        self._device, self._scenery = device, scenery
        self._index = culling.indexed(scenery.pieces)
        self._indices = np.empty((2, 6 * len(scenery.mesh)), np.uint32)
        self._index_buffer = device.own(device.context.buffer(reserve=self._indices[0].nbytes, dynamic=True))
        self._vertices = device.vertices(scenery.mesh)
        self._bounds, self._uploaded = [0] * (len(Layer) + 1), False
        self._buffers: dict[tuple[Model, int], tuple[moderngl.Buffer, moderngl.Buffer]] = {}
        self._arrays: dict[tuple[int, tuple[Model, int] | None], moderngl.VertexArray] = {}

    def _array(self, shader: moderngl.Program, posed: tuple[Model, int] | None) -> moderngl.VertexArray:
        """Of a model in a pose, or of the scenery."""
        if (key := (id(shader), posed)) not in self._arrays:
            buffers = self._upload(posed) if posed else (self._vertices, self._index_buffer)
            self._arrays[key] = self._bind(shader, *buffers)
        return self._arrays[key]

    def _upload(self, posed: tuple[Model, int]) -> tuple[moderngl.Buffer, moderngl.Buffer]:
        if posed not in self._buffers:
            device, mesh = self._device, posed[0].poses[posed[1]]
            triangles = (4 * np.arange(len(mesh))[:, None] + (0, 1, 2, 0, 2, 3)).astype(np.uint32)
            self._buffers[posed] = device.own(device.context.buffer(mesh)), device.own(device.context.buffer(triangles))
        return self._buffers[posed]

    def _bind(
        self, shader: moderngl.Program, vertices: moderngl.Buffer, indices: moderngl.Buffer
    ) -> moderngl.VertexArray:
        used = [name for name, _ in ATTRIBUTES if shader.get(name, None) is not None]
        layout = " ".join(f"{size}f" if name in used else f"{size}x4" for name, size in ATTRIBUTES)
        return self._device.own(self._device.context.vertex_array(shader, [(vertices, layout, *used)], indices))

    def select(
        self,
        to_clip: Array,
        size: tuple[int, int],
        eye: Array | None,
        farthest_m: float = math.inf,
        layers: int = len(Layer),
        multisampled: bool = False,
    ) -> bool:
        """Choose what `draw` will draw into a picture of that size, and return whether there is anything.

        With no eye, both sides of everything are drawn as it looks from close by.
        """
        return self.take(self.find(to_clip, eye, farthest_m, layers)[0], to_clip, size, eye is None, multisampled)

    def find(
        self, to_clip: Array, eye: Array | None, farthest_m: float = math.inf, layers: int = len(Layer)
    ) -> tuple[NDArray[np.int64], Array]:
        """The first half of `select`: the pieces in drawing order, and their keys (see `culling.choose`)."""
        from_, planes = _EVERYWHERE if eye is None else eye, culling.frustum(to_clip)
        chosen, keys = culling.choose(self._scenery.pieces, self._index, planes, from_, float(farthest_m), int(layers))
        order = keys.argsort()
        return chosen[order], keys[order]

    def take(
        self,
        chosen: NDArray[np.int64],
        to_clip: Array,
        size: tuple[int, int],
        both_sides: bool = False,
        multisampled: bool = False,
    ) -> bool:
        """The second half: those pieces are what `draw` will draw."""
        scenery, slack_px = self._scenery, culling.SLACK_PX + 0.5 * multisampled
        self._bounds = culling.triangles(
            scenery.mesh, scenery.pieces, chosen, to_clip, size, slack_px, both_sides, self._indices
        ).tolist()
        self._uploaded = False
        return self._bounds[-1] > 0

    def draw(self, shader: moderngl.Program, layer: Layer) -> None:
        first, end = self._bounds[layer : layer + 2]
        if end > first:
            if not self._uploaded:
                self._index_buffer.write(self._indices[0, : self._bounds[-1]])
                self._uploaded = True
            _place(shader, _IN_PLACE)
            self._array(shader, None).render(vertices=end - first, first=first)

    def draw_actor(self, shader: moderngl.Program, actor: Actor, exposure_s: float = 0.0) -> None:
        (north, east, down), (north_mps, east_mps, down_mps) = actor.position.tolist(), actor.velocity.tolist()
        later = north + north_mps * exposure_s, east + east_mps * exposure_s, down + down_mps * exposure_s
        a, b, c = axes_of(actor.yaw, actor.pitch, actor.roll)
        d, e, f = axes_of(actor.yaw + actor.yaw_rate * exposure_s, actor.pitch, actor.roll)
        _place(shader, _PLACEMENT.pack(*a, *b, *c, north, east, down, *d, *e, *f, *later))
        self._array(shader, (actor.model, actor.model.pose_at(actor.travelled_m))).render()


def _place(shader: moderngl.Program, placement: bytes) -> None:
    uniform: Any = shader["placement"]
    uniform.write(placement[: 12 * uniform.array_length])  # the compiler drops a tail that is not used
