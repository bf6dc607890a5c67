"""The ways in which MAVLink points a gimbal."""

import math
from typing import Any

from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.wire import read_gimbal
from testbed.core.geometry import to_euler, wrap
from testbed.flight.drone import Drone

FROM_NORTH = mav.GIMBAL_MANAGER_FLAGS_YAW_LOCK | mav.GIMBAL_MANAGER_FLAGS_YAW_IN_EARTH_FRAME
NO_ANGLES = math.nan, math.nan


class GimbalManager:
    """Until it is told otherwise, the gimbal keeps its pitch and follows the nose."""

    def __init__(self, drone: Drone) -> None:
        assert drone.gimbal
        self._drone, self._gimbal, self._at_us = drone, drone.gimbal, drone.t_us
        self._angles, self._rates, self._from_north = (drone.gimbal.wanted[0], 0.0), (0.0, 0.0), False

    def take(self, message: Any) -> bool:
        """Whether it was one that points the gimbal."""
        kind, command = message.get_type(), getattr(message, "command", None)
        if kind == "GIMBAL_MANAGER_SET_ATTITUDE":
            rates = message.angular_velocity_y, message.angular_velocity_z
            self._point(read_gimbal(message) or NO_ANGLES, rates, message.flags)
        elif kind == "GIMBAL_MANAGER_SET_PITCHYAW":
            self._point((message.pitch, message.yaw), (message.pitch_rate, message.yaw_rate), message.flags)
        elif kind in ("COMMAND_LONG", "COMMAND_INT") and command == mav.MAV_CMD_DO_GIMBAL_MANAGER_PITCHYAW:
            pitch, yaw, *rates_rad = (math.radians(getattr(message, f"param{n}")) for n in range(1, 5))
            flags = message.param5 if kind == "COMMAND_LONG" else message.x
            self._point((pitch, yaw), tuple(rates_rad), int(flags) if math.isfinite(flags) else 0)
        elif kind == "COMMAND_LONG" and command == mav.MAV_CMD_DO_MOUNT_CONTROL:
            self._point((math.radians(message.param1), math.radians(message.param3)), NO_ANGLES, 0)
        else:
            return False
        return True

    def _point(self, angles: tuple[float, ...], rates: tuple[float, ...], flags: int) -> None:
        """An angle that is not given stays, and turns at its rate."""
        self.step()
        self._from_north = bool(flags & FROM_NORTH) and not flags & mav.GIMBAL_MANAGER_FLAGS_YAW_IN_VEHICLE_FRAME
        now = self._gimbal.wanted[0], self._gimbal.wanted[1] - self._reference()
        pitch, yaw = (new if math.isfinite(new) else old for new, old in zip(angles, now, strict=True))
        pitch_rate, yaw_rate = (
            rate if math.isfinite(rate) and not math.isfinite(new) else 0.0
            for rate, new in zip(rates, angles, strict=True)
        )
        self._angles, self._rates = (pitch, yaw), (pitch_rate, yaw_rate)
        self.step()

    def _reference(self) -> float:
        return 0.0 if self._from_north else to_euler(self._drone.history[-1].attitude)[2]

    def step(self) -> None:
        dt_s, self._at_us = (self._drone.t_us - self._at_us) / 1e6, self._drone.t_us
        pitch, yaw = (angle + rate * dt_s for angle, rate in zip(self._angles, self._rates, strict=True))
        self._angles = min(max(pitch, -math.pi / 2), math.pi / 2), yaw
        self._gimbal.wanted = self._angles[0], wrap(yaw + self._reference())
