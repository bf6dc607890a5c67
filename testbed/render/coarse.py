"""The depths of a forest, drawn at half the size. They are many layers deep, and show only through gaps."""

import moderngl
import numpy as np

from testbed.core.geometry import Intrinsics
from testbed.render.context import set_uniforms
from testbed.render.device import COARSE_UNITS, Device

COARSE_BEYOND_M = 15.0  # to the middle of a plant
COARSE_ABOVE_PX = 300  # of focal length. A coarser camera is cheap enough as it is


def suits(camera: Intrinsics) -> bool:
    return camera.focal_px > COARSE_ABOVE_PX and camera.width % 2 == camera.height % 2 == 0


class CoarsePicture:
    def __init__(self, device: Device, camera: Intrinsics) -> None:
        context, self.size = device.context, (camera.width // 2, camera.height // 2)
        colours, depths = device.own(context.texture(self.size, 4)), device.own(context.depth_texture(self.size))
        depths.compare_func = ""
        for texture, unit in zip((colours, depths), COARSE_UNITS, strict=True):
            texture.filter = moderngl.NEAREST, moderngl.NEAREST
            texture.use(unit)
        self.framebuffer = device.own(context.framebuffer(colours, depths))
        shader = device.program("coarse")
        set_uniforms(shader, colours=COARSE_UNITS[0], depths=COARSE_UNITS[1])
        self._array, self._pixels = device.own(context.vertex_array(shader, [])), np.empty(self.size[::-1], np.uint32)

    def lay_under(self, picture: moderngl.Framebuffer) -> None:
        """Only the rows that hold anything."""
        self.framebuffer.read_into(self._pixels, components=4)
        rows = np.flatnonzero(self._pixels.any(1)).tolist()
        picture.use()
        if rows:
            picture.scissor = (0, 2 * rows[0], picture.width, 2 * (rows[-1] + 1 - rows[0]))
            self._array.render(vertices=3)
            picture.scissor = (0, 0, picture.width, picture.height)
