"""One frame's camera and light, handed to every lit shader in a single block: `View` in shaders/view.glsl."""

import math

import numpy as np

from testbed.core.geometry import Array, Intrinsics
from testbed.render.device import Device
from testbed.render.lighting import LAMP_IRRADIANCE, Lighting

# The block's rows. LINEAR light grows with the exposure, and ROOT light with its square root.
TO_CLIP, TO_LATER, TO_RAY, EYE, MAP_FRAME = slice(0, 4), slice(4, 8), slice(8, 11), 11, 12
LINEAR, ROOT, FIXED, ROWS = slice(13, 15), slice(15, 19), slice(19, 23), 23


class View:
    def __init__(self, device: Device, light: Lighting, camera: Intrinsics) -> None:
        self._rows = np.zeros((ROWS, 4), np.float32)
        self._buffer = device.own(device.context.buffer(self._rows, dynamic=True))
        self._buffer.bind_to_uniform_block(0)
        lamp, sunlit = np.full(3, math.sqrt(LAMP_IRRADIANCE)), np.sqrt(light.sky - light.sun * light.to_sun[2])
        shade = sunlit if light.dark else np.sqrt(light.sky)
        self._linear = np.array((light.sun, light.sky))
        self._root = np.array((np.sqrt(light.horizon), lamp, shade, lamp if light.dark else sunlit - shade))
        darkening = np.full(3, 0.55) if light.dark else np.maximum(1 - shade / sunlit, 0.25)
        self._rows[FIXED] = (
            (*light.to_sun, light.sight_m),
            (*light.zenith, light.raining),
            (*darkening, 0),
            (camera.width / 2, camera.height / 2, 0, 0),
        )

    def write(
        self,
        clips: tuple[Array, Array],
        to_ray: Array,
        eye: Array,
        step_px: float,
        map_frame: tuple[float, ...],
        exposure: float,
    ) -> None:
        rows = self._rows
        rows[TO_CLIP], rows[TO_LATER], rows[TO_RAY, :3] = clips[0].T, clips[1].T, to_ray.T
        rows[EYE], rows[MAP_FRAME] = (*eye.tolist(), 1 / step_px), map_frame
        rows[LINEAR, :3], rows[ROOT, :3] = self._linear * exposure, self._root * math.sqrt(exposure)
        self._buffer.write(rows)
