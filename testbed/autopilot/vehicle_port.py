"""The embedded autopilot's end of MAVLink: heartbeats, commands, parameters, telemetry and setpoints."""

import math
import struct
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.commander import OTHER_PARAMETERS
from testbed.autopilot.globe import USUAL, to_degrees
from testbed.autopilot.port import MODES, Port, gimbal_status
from testbed.autopilot.wire import read_gimbal, read_setpoint
from testbed.controllers.types import Setpoint, VehicleState
from testbed.core.earth import Place
from testbed.core.geometry import Array
from testbed.scenario.parameters import check_parameter

MODE_COMMANDS = {
    mav.MAV_CMD_NAV_TAKEOFF: "takeoff",
    mav.MAV_CMD_NAV_LAND: "land",
    mav.MAV_CMD_NAV_RETURN_TO_LAUNCH: "return",
}
HEALTHY = 1 | 2 | 4 | 32 | mav.MAV_SYS_STATUS_PREARM_CHECK  # gyroscope, accelerometer, magnetometer, GPS
STICKS = mav.MAV_SYS_STATUS_SENSOR_RC_RECEIVER  # PX4 calls them healthy even when they are not present
INTEGER_PARAMETERS = ("COM_OBL_RC_ACT", "COM_RC_OVERRIDE", "COM_RC_IN_MODE", "COM_RCL_EXCEPT")


def on_earth(position: Array, place: Place | None = None) -> tuple[int, int, int]:
    """Latitude, longitude and altitude, in MAVLink's units."""
    north, east, down = position.tolist()
    latitude, longitude = to_degrees(north, east, place)
    return round(latitude * 1e7), round(longitude * 1e7), round(((place or USUAL).altitude_m - down) * 1000)


class Commanded(Protocol):
    """What the port asks of a vehicle."""

    mode: str
    armed: bool
    has_pilot: bool
    home: Array
    parameters: dict[str, float]

    @property
    def in_air(self) -> bool: ...

    @property
    def failsafe(self) -> bool: ...

    def arm(self, armed: bool) -> bool: ...

    def take_off(self, down_m: float) -> bool: ...

    def set_mode(self, mode: str) -> bool: ...

    def set_parameter(self, name: str, value: float) -> None: ...


class VehiclePort(Port):
    """Setpoints and markers, which end a tick's messages, are not acted on here. They go to the two callbacks."""

    def __init__(
        self,
        commander: Commanded,
        gimbal: bool,
        transmit: Callable[[bytes], None],
        on_setpoint: Callable[[Setpoint], None] = lambda _: None,
        on_marker: Callable[[int, int], None] = lambda *_: None,
        place: Place | None = None,
    ) -> None:
        self.place = place
        self.origin: Array = np.zeros(3)  # of its local frame, in the world
        self._commander, self._on_setpoint, self._on_marker = commander, on_setpoint, on_marker
        self.gimbal: tuple[float, float] | None = None  # as last commanded
        super().__init__(gimbal, transmit)

    def send_state(self, state: VehicleState) -> None:
        """The attitude goes last, so that whoever wakes on it finds the rest there."""
        t_ms = round(state.t_s * 1000)
        self._send(
            mav.MAVLink_local_position_ned_message(t_ms, *state.position.tolist(), *state.velocity.tolist()),
            *([gimbal_status(t_ms, state.gimbal)] if state.gimbal else []),
            mav.MAVLink_attitude_quaternion_message(t_ms, *state.attitude, *[math.nan] * 3),
        )

    def send_status(self) -> None:
        commander = self._commander
        main, sub = MODES[commander.mode]
        base = mav.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED | mav.MAV_MODE_FLAG_SAFETY_ARMED * commander.armed
        landed = mav.MAV_LANDED_STATE_IN_AIR if commander.in_air else mav.MAV_LANDED_STATE_ON_GROUND
        state = mav.MAV_STATE_CRITICAL if commander.failsafe else mav.MAV_STATE_ACTIVE
        present = HEALTHY | STICKS * commander.has_pilot
        self._send(
            mav.MAVLink_heartbeat_message(
                mav.MAV_TYPE_QUADROTOR, mav.MAV_AUTOPILOT_PX4, base, main << 16 | sub << 24, state, 3
            ),
            mav.MAVLink_sys_status_message(present, present, HEALTHY | STICKS, 0, 16000, -1, 100, *[0] * 6),
            mav.MAVLink_extended_sys_state_message(0, landed),
            mav.MAVLink_home_position_message(
                *on_earth(commander.home, self.place), *(commander.home - self.origin).tolist(), (1, 0, 0, 0), 0, 0, 0
            ),
        )

    def _handle(self, message: Any) -> None:
        if handle := getattr(self, f"_on_{message.get_type().lower()}", None):
            handle(message)

    def _on_set_position_target_local_ned(self, message: Any) -> None:
        if setpoint := read_setpoint(message):
            self._on_setpoint(setpoint)

    _on_set_attitude_target = _on_set_position_target_local_ned

    def _on_gimbal_manager_set_attitude(self, message: Any) -> None:
        self.gimbal = read_gimbal(message) or self.gimbal

    def _on_named_value_int(self, message: Any) -> None:
        if message.name == "tick":
            self._on_marker(message.time_boot_ms, message.value)

    def _on_param_set(self, message: Any) -> None:
        name, value = message.param_id, message.param_value
        if name in INTEGER_PARAMETERS:  # PX4 sends an integer's bytes in the float's place
            (value,) = struct.unpack("<i", struct.pack("<f", value))
        if 0 <= value < 256 if name in OTHER_PARAMETERS else not check_parameter(name, value):
            self._commander.set_parameter(name, value)
        self._on_param_request_read(message)

    def _on_param_request_read(self, message: Any) -> None:
        self._send_parameter(message.param_id)

    def _send_parameter(self, name: str) -> None:
        if name in (parameters := self._commander.parameters):
            value, kind = parameters[name], mav.MAV_PARAM_TYPE_REAL32
            if name in INTEGER_PARAMETERS:
                (value,), kind = struct.unpack("<f", struct.pack("<i", int(value))), mav.MAV_PARAM_TYPE_INT32
            index = list(parameters).index(name)
            self._send(mav.MAVLink_param_value_message(name.encode(), value, kind, len(parameters), index))

    def _on_command_long(self, message: Any) -> None:
        commander, command = self._commander, message.command
        accepted: bool | None = None
        if command == mav.MAV_CMD_COMPONENT_ARM_DISARM:
            accepted = commander.arm(message.param1 == 1)
        elif command == mav.MAV_CMD_NAV_TAKEOFF and abs(message.param7) < 1e4:  # an altitude, unless it is NaN
            accepted = commander.take_off((self.place or USUAL).altitude_m - message.param7)
        elif command in MODE_COMMANDS:
            accepted = commander.set_mode(MODE_COMMANDS[command])
        elif command == mav.MAV_CMD_DO_SET_MODE:
            asked = [mode for mode, numbers in MODES.items() if numbers == (message.param2, message.param3)]
            accepted = bool(asked) and commander.set_mode(asked[0])
        elif command == mav.MAV_CMD_REQUEST_MESSAGE:
            accepted = message.param1 in (mav.MAVLINK_MSG_ID_HEARTBEAT, mav.MAVLINK_MSG_ID_HOME_POSITION)
        elif command == mav.MAV_CMD_SET_MESSAGE_INTERVAL:
            accepted = True
        self._acknowledge(message, accepted)
        if accepted:
            self.send_status()
