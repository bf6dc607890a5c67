"""Any program's offboard setpoints, read as PX4's receiver reads them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import common as mav

from testbed.autopilot import cascade
from testbed.controllers.types import Setpoint
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Array, Quaternion, to_matrix

LOCAL, GLOBAL, ATTITUDE = TARGETS = (
    "SET_POSITION_TARGET_LOCAL_NED",
    "SET_POSITION_TARGET_GLOBAL_INT",
    "SET_ATTITUDE_TARGET",
)
GLOBAL_FRAMES = mav.MAV_FRAME_GLOBAL_INT, mav.MAV_FRAME_GLOBAL_RELATIVE_ALT_INT
BITS = np.array([1 << bit for bit in (*range(9), 10, 11)])  # of a type mask, in the order of a cascade's row
POSITION, VELOCITY, ACCELERATION = slice(0, 3), slice(3, 6), slice(6, 9)
UNKNOWN = Setpoint((math.nan, math.nan, math.nan), "ned")
TRY_PX4 = "PX4 does, with --set autopilot.backend=px4"


def _unsupported(what: str, advice: str) -> CouldNotFinishError:
    return CouldNotFinishError(f"The embedded autopilot does not support {what}. {advice}.")


def _given(m: Any) -> Array:
    """Position, velocity, acceleration, yaw and yaw rate, with NaN for what is to be ignored."""
    place = (m.x, m.y, m.z) if m.get_type() == LOCAL else (m.lat_int / 1e7, m.lon_int / 1e7, m.alt)
    values = np.array((*place, m.vx, m.vy, m.vz, m.afx, m.afy, m.afz, m.yaw, m.yaw_rate))
    values[(BITS & m.type_mask > 0) | ~np.isfinite(values)] = np.nan
    if m.get_type() == GLOBAL:
        whole = [POSITION]
    else:
        whole = [VELOCITY, ACCELERATION] if _in_body_axes(m) else []
        values[POSITION] = np.nan if whole else values[POSITION]
    for part in whole:
        values[part] = np.nan if np.isnan(values[part]).any() else values[part]
    return values


def _in_body_axes(m: Any) -> bool:
    return bool(m.get_type() == LOCAL and m.coordinate_frame == mav.MAV_FRAME_BODY_NED)


def for_the_record(m: Any) -> Setpoint:
    """It keeps a velocity only, and has none where a position or an attitude is what was asked for."""
    if m.get_type() == ATTITUDE or not np.isnan((values := _given(m))[:2]).all():
        return UNKNOWN
    x, y, z = values[VELOCITY].tolist()
    return Setpoint((x, y, z), "body" if _in_body_axes(m) else "ned")


def read_row(m: Any, attitude: Quaternion, origin: Array, from_degrees: Callable[[Array, bool], Array]) -> Array:
    """For the cascade, in the world's frame. `from_degrees` is told whether the altitude is above home."""
    row = np.full(cascade.SETPOINT_SIZE, np.nan)
    if m.get_type() == ATTITUDE:
        if m.type_mask != mav.ATTITUDE_TARGET_TYPEMASK_ATTITUDE_IGNORE:
            raise _unsupported(f"attitude setpoints ({ATTITUDE} with the type mask {m.type_mask})", TRY_PX4)
        row[cascade.WANTED_RATES :] = rates = m.body_roll_rate, m.body_pitch_rate, m.body_yaw_rate, m.thrust
        if not all(map(math.isfinite, rates)):
            raise _unsupported("body rates that are not finite", "Nor does PX4")
        return row
    row[: len(BITS)], frame = _given(m), m.coordinate_frame
    if m.get_type() == GLOBAL and not np.isnan(row[0]):
        if frame not in GLOBAL_FRAMES:
            raise _unsupported(f"{GLOBAL} in {_frame_name(frame)}", "Use the frame 5 or 6")
        row[POSITION] = from_degrees(row[POSITION], frame == mav.MAV_FRAME_GLOBAL_RELATIVE_ALT_INT)
    elif _in_body_axes(m):
        row[3:5] = cascade.from_heading(row[3], row[4], attitude)
        row[ACCELERATION] = to_matrix(attitude) @ row[ACCELERATION]
    elif m.get_type() == LOCAL and frame != mav.MAV_FRAME_LOCAL_NED:
        raise _unsupported(f"{LOCAL} in {_frame_name(frame)}", "Nor does PX4, which takes the frames 1 and 8")
    else:
        row[POSITION] += origin
    _check_axes(row, m.type_mask)
    return row


def _frame_name(frame: int) -> str:
    return f"{mav.enums['MAV_FRAME'][frame].name} ({frame})" if frame in mav.enums["MAV_FRAME"] else f"frame {frame}"


def _check_axes(row: Array, mask: int) -> None:
    given = ~np.isnan(row[:9].reshape(3, 3))
    if mask & mav.POSITION_TARGET_TYPEMASK_FORCE_SET and given[2].any():
        raise _unsupported(f"a force (the type mask {mask})", "Nor does PX4")
    if not given.any(axis=0).all() or (given[:, 0] != given[:, 1]).any():
        raise _unsupported(f"a setpoint that leaves an axis out or NaN (the type mask {mask})", "Nor does PX4")
    if not given[:2].any(axis=0).all():
        raise _unsupported(f"an acceleration with no velocity or position (the type mask {mask})", TRY_PX4)
