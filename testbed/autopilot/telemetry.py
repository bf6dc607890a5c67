"""The reports that PX4 sends a companion computer unasked, beyond those that our own stack reads."""

import math
import time
from typing import Any

from pymavlink.dialects.v20 import common as mav

from testbed.controllers.types import Vector, VehicleState
from testbed.core.geometry import into_body, to_euler

UNKNOWN_COVARIANCE = [math.nan] * 21
FIX_3D, SATELLITES, UNKNOWN = 3, 12, 65535
Globe = tuple[int, int, int]  # latitude, longitude and altitude, in MAVLink's units


def motion_reports(t_ms: int, state: VehicleState, rates: Vector, globe: Globe, above_home_m: float) -> list[Any]:
    """`state` is in the local frame. Its attitude goes last, so that whoever wakes on that finds the rest there."""
    position, velocity, euler = state.position.tolist(), state.velocity.tolist(), to_euler(state.attitude)
    speeds_cmps = [round(min(max(each, -320), 320) * 100) for each in velocity]
    heading_cdeg = round(math.degrees(euler[2]) * 100) % 36000
    frames = mav.MAV_FRAME_LOCAL_NED, mav.MAV_FRAME_BODY_FRD
    motion = *position, state.attitude, *into_body(state.attitude, velocity), *rates
    return [
        mav.MAVLink_local_position_ned_message(t_ms, *position, *velocity),
        mav.MAVLink_global_position_int_message(t_ms, *globe, round(above_home_m * 1000), *speeds_cmps, heading_cdeg),
        mav.MAVLink_odometry_message(t_ms * 1000, *frames, *motion, UNKNOWN_COVARIANCE, UNKNOWN_COVARIANCE),
        mav.MAVLink_attitude_message(t_ms, *euler, *rates),
        mav.MAVLink_attitude_quaternion_message(t_ms, *state.attitude, *rates),
    ]


def slow_reports(t_ms: int, state: VehicleState, globe: Globe, above_home_m: float) -> list[Any]:
    (north, east, down), altitude_m, nan = state.velocity.tolist(), globe[2] / 1000, math.nan
    speed_mps, heading_deg = math.hypot(north, east), round(math.degrees(state.yaw)) % 360
    local_m, cells_mv = -float(state.position[2]), [4000] * 4 + [UNKNOWN] * 6
    return [
        mav.MAVLink_gps_raw_int_message(
            t_ms * 1000, FIX_3D, *globe, 70, 110, round(speed_mps * 100), UNKNOWN, SATELLITES
        ),
        mav.MAVLink_altitude_message(t_ms * 1000, altitude_m, altitude_m, local_m, above_home_m, nan, nan),
        mav.MAVLink_vfr_hud_message(nan, speed_mps, heading_deg, 50, altitude_m, -down),
        mav.MAVLink_battery_status_message(0, 0, mav.MAV_BATTERY_TYPE_LIPO, 32767, cells_mv, -1, -1, -1, 100),
        mav.MAVLink_system_time_message(round(time.time() * 1e6), t_ms),
    ]


SENT = {
    getattr(mav, f"MAVLINK_MSG_ID_{name}")
    for name in (
        *("HEARTBEAT", "SYS_STATUS", "EXTENDED_SYS_STATE", "HOME_POSITION", "GIMBAL_DEVICE_ATTITUDE_STATUS"),
        *("LOCAL_POSITION_NED", "GLOBAL_POSITION_INT", "ODOMETRY", "ATTITUDE", "ATTITUDE_QUATERNION"),
        *("GPS_RAW_INT", "ALTITUDE", "VFR_HUD", "BATTERY_STATUS", "SYSTEM_TIME", "DISTANCE_SENSOR"),
    )
}
