"""Light seen from above, which the scene's shader looks up: the sun's shadows by day, pools of light by night."""

import moderngl
import numpy as np

from testbed.controllers.geometry import Array, to_matrix
from testbed.render import sprites
from testbed.render.context import program, set_uniforms
from testbed.render.culling import frustum
from testbed.render.shots import Shot
from testbed.render.stage import Stage, as_uniform
from testbed.world.scenery import Layer

TALLEST_M = 32.0


def _top_down(corner: Array, side_m: float, slant: Array) -> Array:
    """To clip space, with heights slid along the sun's rays onto the ground, and the highest surface nearest."""
    matrix = np.diag((2 / side_m, 2 / side_m, 0.5 / TALLEST_M, 1))
    matrix[:2, 2], matrix[:2, 3] = -slant * 2 / side_m, -corner * 2 / side_m - 1
    return matrix


class SpritePainter:
    def __init__(self, context: moderngl.Context) -> None:
        self._shader = program(context, "sprite")
        self._buffer = context.buffer(reserve=1024, dynamic=True)
        self._array = context.vertex_array(self._shader, [(self._buffer, "3f 3f 3f", "position", "shape", "colour")])

    def paint(self, patches: sprites.Sprites, to_clip: Array) -> None:
        if len(patches):
            self._buffer.orphan(patches.nbytes)
            self._buffer.write(patches)
            self._shader["to_clip"] = as_uniform(to_clip)
            self._array.render(vertices=6 * len(patches))


class _RollingMap:
    """A square that follows the view in whole texels, so that its cost does not depend on the size of the world."""

    def __init__(self, context: moderngl.Context, texels: int, side_m: float, ahead_m: float) -> None:
        self.context, self.side_m, self._ahead_m = context, side_m, ahead_m
        self._snap_m = side_m / texels
        self.texture = context.texture((texels, texels), 4)
        self.texture.repeat_x = self.texture.repeat_y = False
        self.corner = np.full(2, np.nan)

    def _wanted_corner(self, shot: Shot) -> Array:
        middle = shot.pose.position[:2] + self._ahead_m * to_matrix(shot.pose.attitude)[:2, 0]
        return np.rint((middle - self.side_m / 2) / self._snap_m) * self._snap_m

    def _begin(self, framebuffer: moderngl.Framebuffer) -> None:
        framebuffer.use()
        side = self.texture.width
        framebuffer.scissor = (0, 0, side, side)
        framebuffer.clear()
        framebuffer.scissor = (1, 1, side - 2, side - 2)  # the empty border is all that lies beyond

    @property
    def frame(self) -> tuple[float, ...]:
        return (*self.corner, 1 / self.side_m, 1 / TALLEST_M)


class ShadowMap(_RollingMap):
    """Red is the height of whatever shades each spot, and green is 1 where anything does. Redrawn every 40 m."""

    def __init__(self, context: moderngl.Context, stage: Stage, flat: list[moderngl.Program], to_sun: Array) -> None:
        super().__init__(context, 1280, 256, 55)
        self._stage, self._flat, self._slant = stage, flat, to_sun[:2] / to_sun[2]
        self._framebuffer = context.framebuffer(self.texture, context.depth_renderbuffer(self.texture.size))

    def update(self, shot: Shot, planes: Array) -> None:
        corner = self._wanted_corner(shot)
        if np.abs(corner - self.corner).max() < 40:
            return
        self.corner = corner
        self._begin(self._framebuffer)
        self.context.enable_only(moderngl.DEPTH_TEST)
        to_clip = _top_down(corner, self.side_m, self._slant)
        self._stage.select(frustum(to_clip), None, layers=Layer.ROAD)
        for shader, layer in zip(self._flat, (Layer.SOLID, Layer.FOLIAGE), strict=True):
            set_uniforms(shader, to_clip=as_uniform(to_clip), red=(0, 1 / TALLEST_M), green=1)
            self._stage.draw(shader, layer)


class PoolMap(_RollingMap):
    """The square root of the light that lamps and vehicles cast on the ground. Redrawn every frame."""

    def __init__(self, context: moderngl.Context, painter: SpritePainter, lamps: Array) -> None:
        super().__init__(context, 256, 200, 70)
        self._painter, self._lamps = painter, lamps
        self._framebuffer = context.framebuffer(self.texture)

    def update(self, shot: Shot, planes: Array) -> None:
        self.corner = self._wanted_corner(shot)
        self._begin(self._framebuffer)
        self.context.enable_only(moderngl.BLEND)
        self.context.blend_func = moderngl.ONE, moderngl.ONE_MINUS_SRC_COLOR  # close to adding the squares
        patches = sprites.pools(self._lamps, sprites.vehicle_rows(shot.actors), planes)
        self._painter.paint(patches, _top_down(self.corner, self.side_m, np.zeros(2)))
