"""Light seen from above, which the scene's shader looks up: the sun's shadows by day, pools of light by night."""

import moderngl
import numpy as np

from testbed.core.geometry import Array, to_matrix
from testbed.render import sprites
from testbed.render.context import set_uniforms
from testbed.render.culling import frustum
from testbed.render.device import FLOOR_MAP_UNIT, LIGHT_MAP_UNIT, Device
from testbed.render.shots import Shot
from testbed.render.stage import Stage, as_uniform
from testbed.world.ground import Ground, down_at
from testbed.world.scenery import Layer

TALLEST_M, TALLEST_ON_HILLS_M = 32.0, 2048.0  # the heights that the shadow map spans, in 8 and in 16 bits
FLOOR_TEXELS = 48
POOL_TEXELS, POOL_SPARE_TEXELS = 256, 64
_UPRIGHT = np.zeros(2)
FINE_SHADOWS_ABOVE_PX = 150  # of focal length. Below it, texels of twice the size are still smaller in the picture.


def _top_down(corner: Array, side_m: float, slant: Array, tallest_m: float = TALLEST_ON_HILLS_M) -> Array:
    """To clip space, with heights slid along the sun's rays onto the ground, and the highest surface nearest."""
    (north, east), (lean_north, lean_east), scale = corner.tolist(), slant.tolist(), 2 / side_m
    rows = (scale, 0, -lean_north * scale, -north * scale - 1), (0, scale, -lean_east * scale, -east * scale - 1)
    return np.array((*rows, (0, 0, 0.5 / tallest_m, 0), (0, 0, 0, 1)))


class SpritePainter:
    def __init__(self, device: Device) -> None:
        self._shader = device.program("sprite")
        self._buffer = device.own(device.context.buffer(reserve=1024, dynamic=True))
        content = [(self._buffer, "3f 3f 3f", "position", "shape", "colour")]
        self._array = device.own(device.context.vertex_array(self._shader, content))

    def paint(self, patches: sprites.Sprites, to_clip: Array) -> None:
        if len(patches):
            self._buffer.orphan(patches.nbytes)
            self._buffer.write(patches)
            set_uniforms(self._shader, to_clip=as_uniform(to_clip))
            self._array.render(vertices=6 * len(patches))


class _RollingMap:
    """A square that follows the view in whole texels, so that its cost does not depend on the size of the world."""

    def __init__(self, device: Device, texels: int, side_m: float, ahead_m: float, deep: bool = False) -> None:
        self.context, self.side_m, self._ahead_m = device.context, side_m, ahead_m
        self._snap_m = side_m / texels
        self.texture = device.own(
            self.context.texture((texels, texels), 2 if deep else 4, dtype="nu2" if deep else "f1")
        )
        self._tallest_m = TALLEST_ON_HILLS_M if deep else TALLEST_M
        self.texture.filter = moderngl.LINEAR, moderngl.LINEAR
        self.texture.use(LIGHT_MAP_UNIT)
        self.texture.repeat_x = self.texture.repeat_y = False
        self.corner = np.full(2, np.nan)

    def _wanted_corner(self, shot: Shot, shift: Array = _UPRIGHT) -> Array:
        middle = shot.pose.position[:2] + self._ahead_m * to_matrix(shot.pose.attitude)[:2, 0] + shift
        return np.rint((middle - self.side_m / 2) / self._snap_m) * self._snap_m

    def _use(self, framebuffer: moderngl.Framebuffer) -> None:
        framebuffer.use()
        side = self.texture.width
        framebuffer.scissor = (1, 1, side - 2, side - 2)  # the empty border is all that lies beyond

    @property
    def frame(self) -> tuple[float, ...]:
        return (*self.corner.tolist(), 1 / self.side_m, 1 / self._tallest_m)


class ShadowMap(_RollingMap):
    """Red is the height of whatever shades each spot, and green is 1 where anything does. Redrawn every 40 m."""

    def __init__(
        self, device: Device, stage: Stage, flat: list[moderngl.Program], to_sun: Array, focal_px: float, ground: Ground
    ) -> None:
        super().__init__(device, 1280 if focal_px > FINE_SHADOWS_ABOVE_PX else 640, 256, 55, not ground.flat)
        self._ground = ground
        self._stage, self._flat, self._slant = stage, flat, to_sun[:2] / to_sun[2]
        depth = device.own(self.context.depth_renderbuffer(self.texture.size))
        self._framebuffer = device.own(self.context.framebuffer(self.texture, depth))

    def update(self, shot: Shot, planes: Array) -> None:
        ground, hilly = self._ground, not self._ground.flat
        shift = -self._slant * down_at(ground, *shot.pose.position[:2].tolist()) if hilly else _UPRIGHT
        corner = self._wanted_corner(shot, shift)
        if np.abs(corner - self.corner).max() < 40:
            return
        self.corner = corner
        self._framebuffer.scissor = (0, 0, self.texture.width, self.texture.height)
        self._framebuffer.clear()
        self._use(self._framebuffer)
        self.context.enable_only(moderngl.DEPTH_TEST)
        to_clip = _top_down(corner, self.side_m, self._slant, self._tallest_m)
        self._stage.select(to_clip, self.texture.size, None, layers=len(Layer) if hilly else Layer.ROAD)
        for shader, layer in zip(self._flat, (Layer.SOLID, Layer.FOLIAGE), strict=True):
            set_uniforms(shader, to_clip=as_uniform(to_clip), red=(0.5 * hilly, 1 / self._tallest_m), green=1)
            self._stage.draw(shader, layer)
        if hilly:  # only the slopes that face away from the sun, so that lit ground never shades itself
            self.context.enable(moderngl.CULL_FACE)
            self.context.cull_face = "front"
            self._stage.draw(self._flat[0], Layer.GROUND)
            self.context.cull_face = "back"


class PoolMap(_RollingMap):
    """The square root of the light that lamps and vehicles cast on the ground.

    The lamps are drawn on a larger square every 50 m. Each frame takes its part of that, and adds the vehicles.
    """

    def __init__(self, device: Device, painter: SpritePainter, lamps: Array, ground: Ground) -> None:
        super().__init__(device, POOL_TEXELS, 200, 70)
        self._painter, self._lamps, self._ground = painter, lamps, ground
        self._floor = device.own(self.context.texture((FLOOR_TEXELS, FLOOR_TEXELS), 1, dtype="f4"))
        self._floor.use(FLOOR_MAP_UNIT)
        self._floor.repeat_x = self._floor.repeat_y = False
        axis = (np.arange(FLOOR_TEXELS) + 0.5) * (self.side_m / FLOOR_TEXELS)
        self._floor_spots = np.stack(np.meshgrid(axis, axis), axis=2)
        self._framebuffer = device.own(self.context.framebuffer(self.texture))
        side = POOL_TEXELS + 2 * POOL_SPARE_TEXELS
        self._lamplight, self._lamplight_corner = np.zeros((side, side), np.uint32), np.full(2, np.inf)
        self._lamplight_framebuffer = device.framebuffer((side, side))
        self._part = np.zeros((POOL_TEXELS, POOL_TEXELS), np.uint32)

    def update(self, shot: Shot, planes: Array) -> None:
        self.corner = self._wanted_corner(shot)
        self.context.enable_only(moderngl.BLEND)
        self.context.blend_func = moderngl.ONE, moderngl.ONE_MINUS_SRC_COLOR  # close to adding the squares
        if not all(0 <= each <= 2 * POOL_SPARE_TEXELS for each in self._offset()):
            self._draw_lamps()
        column, row = map(int, self._offset())
        self._part[1:-1, 1:-1] = self._lamplight[row + 1 : row + POOL_TEXELS - 1, column + 1 : column + POOL_TEXELS - 1]
        self.texture.write(self._part)
        if not self._ground.flat:  # lamplight fades with the height above the ground
            self._floor.write(self._ground.down_m(self.corner + self._floor_spots).astype(np.float32))
        self._use(self._framebuffer)
        patches = sprites.pools(self._lamps[:0], sprites.vehicle_rows(shot.actors), planes)
        self._painter.paint(patches, _top_down(self.corner, self.side_m, _UPRIGHT))

    def _offset(self) -> list[float]:
        return list(np.rint((self.corner - self._lamplight_corner) / self._snap_m).tolist())

    def _draw_lamps(self) -> None:
        self._lamplight_corner = self.corner - POOL_SPARE_TEXELS * self._snap_m
        to_clip = _top_down(self._lamplight_corner, len(self._lamplight) * self._snap_m, _UPRIGHT)
        self._lamplight_framebuffer.use()
        self._lamplight_framebuffer.clear()
        self._painter.paint(sprites.pools(self._lamps, sprites.vehicle_rows([]), frustum(to_clip)), to_clip)
        self._lamplight_framebuffer.read_into(self._lamplight, components=4)
