"""Auto-exposure and noise. Pixel values are the square root of the light collected."""

import math
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.compiler import jit
from testbed.render.lighting import SENSITIVITY_PER_S
from testbed.scenario.camera import CameraSettings
from testbed.tracker.types import Image

WANTED_BRIGHTNESS = 106.0
EXPOSURE_LAG_S = 0.4
SHORTEST_EXPOSURE_S = 5e-5
FULL_WELL = 12_000.0  # electrons for white at a gain of 1, after the camera's own noise reduction
READ_NOISE = 1.2  # electrons, likewise
NOISE_UNIT = 32.0  # one standard deviation in the stored field
_SHARED_GRAIN = np.c_[0.7 * np.eye(3), np.ones(3)]


class Sensor:
    def __init__(self, settings: CameraSettings, irradiance: float, rng: np.random.Generator) -> None:
        self._rng, self._period_s = rng, 1 / settings.fps
        self._longest_s = min(settings.max_exposure_ms / 1000, self._period_s)
        self._most = self._longest_s * settings.max_gain
        self._set_level(1 / (SENSITIVITY_PER_S * irradiance))
        self._size = settings.height, settings.width

    @cached_property
    def _noise(self) -> NDArray[np.int8]:
        """Fresh noise costs several times the rest of a frame, so each frame reads this field from a random offset."""
        field = self._rng.standard_normal((2 * self._size[0], self._size[1], 4), np.float32)
        # Demosaicing ties neighbouring pixels together, and the three colours too.
        grain = np.asarray(cv2.GaussianBlur(cv2.transform(field, _SHARED_GRAIN), (3, 3), 0.55), np.float32)
        grain *= NOISE_UNIT / cv2.meanStdDev(grain.reshape(len(grain), -1))[1].item()
        return np.asarray(np.clip(np.rint(grain, out=grain), -127, 127, out=grain).astype(np.int8).ravel())

    def _set_level(self, level_s: float) -> None:
        """`level_s` is exposure times gain."""
        level_s = min(max(level_s, SHORTEST_EXPOSURE_S), self._most)
        self.exposure_s = min(level_s, self._longest_s)
        self.gain = level_s / self.exposure_s

    def read(self, image: Image) -> float:
        """Add noise in place, adjust the next exposure, and return this frame's mean brightness."""
        noise, start = self._noise, 3 * int(self._rng.integers(image.size // 3))
        shot, read = 255**2 * self.gain / FULL_WELL / 4, (255**2 * READ_NOISE * self.gain / FULL_WELL / 2) ** 2
        _add_noise(image.reshape(-1), noise[start : start + image.size], np.float32(shot), np.float32(read))
        brightness = sum(cv2.mean(image)[:3]) / 3
        error = 2 * math.log(WANTED_BRIGHTNESS / max(brightness, 1))
        self._set_level(self.exposure_s * self.gain * math.exp(error * -math.expm1(-self._period_s / EXPOSURE_LAG_S)))
        return brightness


@jit(error_model="numpy")
def _add_noise(values: NDArray[np.uint8], noise: NDArray[np.int8], shot: np.float32, read: np.float32) -> None:
    """Under a square root, shot noise is the same at every level, and read noise grows towards black."""
    for i in range(len(values)):
        value = np.float32(values[i])
        sigma = np.sqrt(shot + read / (value * value + np.float32(200)))
        noisy = value + np.float32(noise[i]) * sigma * np.float32(1 / NOISE_UNIT) + np.float32(0.5)
        values[i] = np.int32(min(max(noisy, np.float32(0)), np.float32(255)))
