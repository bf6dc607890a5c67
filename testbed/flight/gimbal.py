"""A gimbal, which points where it is told within its limits. About an axis that it lacks, it moves with the body."""

import math

from testbed.core.geometry import Quaternion, from_euler, pitched_on, wrap
from testbed.flight.compiled import clamp, inlined
from testbed.flight.rotors import STEP_S
from testbed.scenario.camera import CameraSettings

LAG_S = 0.05
Pointing = tuple[float, float]  # pitch, and yaw from north
Limits = tuple[float, float, float, float]  # lowest and highest pitch, reach either side of the nose, and most a step


def gimbal_limits(settings: CameraSettings) -> Limits:
    lowest, highest = map(math.radians, settings.gimbal_pitch_deg)
    reach = math.radians(settings.gimbal_yaw_deg) if settings.gimbal_axes == 3 else 0.0
    return lowest, highest, reach, math.radians(settings.gimbal_rate_dps) * STEP_S


@inlined
def slewed(now: Pointing, wanted: Pointing, body_yaw: float, limits: Limits) -> Pointing:
    """One step later."""
    (pitch, yaw), (lowest, highest, reach, most) = now, limits
    pitch += clamp((clamp(wanted[0], lowest, highest) - pitch) * (STEP_S / LAG_S), -most, most)
    yaw += clamp(wrap(wanted[1] - yaw) * (STEP_S / LAG_S), -most, most)
    return pitch, body_yaw + clamp(wrap(yaw - body_yaw), -reach, reach)


class Gimbal:
    def __init__(self, settings: CameraSettings, pitch: float, yaw: float) -> None:
        self._limits, self._levels = gimbal_limits(settings), settings.gimbal_axes > 1
        self._pointing = clamp(pitch, *self._limits[:2]), yaw
        self.wanted = pitch, yaw

    def step(self, body: Quaternion) -> None:
        w, x, y, z = self._body = body
        body_yaw = math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        self._pointing = slewed(self._pointing, self.wanted, body_yaw, self._limits)

    @property
    def attitude(self) -> Quaternion:
        return from_euler(0.0, *self._pointing) if self._levels else pitched_on(self._body, self._pointing[0])
