"""A three-axis gimbal: level, and pointing where it is told within its limits."""

import math

from testbed.controllers.geometry import Quaternion, from_euler, wrap
from testbed.flight.rotors import STEP_S
from testbed.scenario.schema import CameraSettings

LAG_S = 0.05


class Gimbal:
    def __init__(self, settings: CameraSettings, pitch: float, yaw: float) -> None:
        self._lowest, self._highest = map(math.radians, settings.gimbal_pitch_deg)
        self._reach, self._most = math.radians(settings.gimbal_yaw_deg), math.radians(settings.gimbal_rate_dps) * STEP_S
        self._pitch, self._yaw = min(max(pitch, self._lowest), self._highest), yaw
        self.wanted = pitch, yaw  # yaw from north

    def step(self, body_yaw: float) -> None:
        pitch, yaw = self.wanted
        pitch_step = (min(max(pitch, self._lowest), self._highest) - self._pitch) * STEP_S / LAG_S
        self._pitch += min(max(pitch_step, -self._most), self._most)
        self._yaw += min(max(wrap(yaw - self._yaw) * STEP_S / LAG_S, -self._most), self._most)
        self._yaw = body_yaw + min(max(wrap(self._yaw - body_yaw), -self._reach), self._reach)

    @property
    def attitude(self) -> Quaternion:
        return from_euler(0.0, self._pitch, self._yaw)
