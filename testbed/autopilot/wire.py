"""Setpoints as MAVLink carries them."""

import math
from typing import Any

from pymavlink.dialects.v20 import common as mav

from testbed.controllers.types import Setpoint
from testbed.core.geometry import to_euler, wrap
from testbed.flight.compiled import inlined

STEEPEST_GIMBAL = math.radians(89)  # straight down, a quaternion no longer tells yaw from roll
LAST_HEADING = 3216 / 1024  # clear of the cut at pi
MOTIONS = mav.MAVLINK_MSG_ID_SET_POSITION_TARGET_LOCAL_NED, mav.MAVLINK_MSG_ID_SET_ATTITUDE_TARGET
NO_NORTH, NO_DOWN, NO_VELOCITY, NO_ACCELERATION = 0b1, 0b100, 0b111000, 0b111000000  # bits of the type mask


@inlined
def rounded(value: float) -> float:
    return round(value * 1024) / 1024


def _heading(angle: float) -> float:
    return min(max(rounded(wrap(angle)), -LAST_HEADING), LAST_HEADING)


def on_the_wire(setpoint: Setpoint) -> Setpoint:
    """Rounded to steps that survive MAVLink's floats and MAVSDK's degrees, so that every route flies the same."""
    (x, y, z), (ax, ay, az), gimbal = setpoint.velocity, setpoint.acceleration, setpoint.gimbal
    velocity = rounded(x), rounded(y), rounded(z)
    gimbal = gimbal and (rounded(min(max(gimbal[0], -STEEPEST_GIMBAL), STEEPEST_GIMBAL)), _heading(gimbal[1]))
    if setpoint.frame == "body":
        return Setpoint(velocity, yaw_rate=rounded(min(max(setpoint.yaw_rate, -100), 100)), gimbal=gimbal)
    if setpoint.frame == "rates":
        roll, pitch, yaw = (rounded(min(max(rate, -100), 100)) for rate in setpoint.rates)
        return Setpoint(frame="rates", rates=(roll, pitch, yaw), thrust=rounded(setpoint.thrust), gimbal=gimbal)
    down_m = None if setpoint.down_m is None else rounded(setpoint.down_m)
    acceleration = rounded(ax), rounded(ay), rounded(az)
    return Setpoint(velocity, "ned", 0.0, _heading(setpoint.yaw), acceleration, down_m, gimbal)


def read_setpoint(m: Any, origin_down_m: float = 0.0, gimbal: tuple[float, float] | None = None) -> Setpoint | None:
    """From one of MOTIONS. None for the kinds that are not part of following, such as a position or an attitude."""
    if m.get_msgId() == mav.MAVLINK_MSG_ID_SET_ATTITUDE_TARGET:
        rates = m.body_roll_rate, m.body_pitch_rate, m.body_yaw_rate
        setpoint = Setpoint(frame="rates", rates=rates, thrust=m.thrust, gimbal=gimbal)
        only_rates = m.type_mask == mav.ATTITUDE_TARGET_TYPEMASK_ATTITUDE_IGNORE
        return setpoint if only_rates and setpoint.is_finite() else None
    mask, velocity = m.type_mask, (m.vx, m.vy, m.vz)
    if mask & NO_VELOCITY or (not mask & NO_NORTH and not math.isnan(m.x)):
        return None
    if m.coordinate_frame == mav.MAV_FRAME_BODY_NED:
        setpoint = Setpoint(velocity, yaw_rate=m.yaw_rate, gimbal=gimbal)
    elif m.coordinate_frame == mav.MAV_FRAME_LOCAL_NED:
        acceleration = (0.0, 0.0, 0.0) if mask & NO_ACCELERATION else (m.afx, m.afy, m.afz)
        down_m = None if mask & NO_DOWN or math.isnan(m.z) else m.z + origin_down_m
        setpoint = Setpoint(velocity, "ned", 0.0, m.yaw, acceleration, down_m, gimbal)
    else:
        return None
    return setpoint if setpoint.is_finite() else Setpoint()  # PX4 stops on an invalid one


def read_gimbal(message: Any) -> tuple[float, float] | None:
    """Pitch and yaw, from GIMBAL_MANAGER_SET_ATTITUDE."""
    return to_euler(message.q)[1:] if all(map(math.isfinite, message.q)) else None
