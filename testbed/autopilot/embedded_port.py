"""The embedded autopilot as a user's own program finds it. It names what it does not support."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.commander import Commander
from testbed.autopilot.globe import USUAL, to_metres
from testbed.autopilot.offboard import read_row
from testbed.autopilot.port import MODES
from testbed.autopilot.telemetry import SENT, motion_reports, slow_reports
from testbed.autopilot.vehicle_port import VehiclePort, on_earth
from testbed.controllers.types import VehicleState
from testbed.core.geometry import Array, turn_between
from testbed.flight.drone import Drone

SLOW_EVERY_MS = 100
MOST_NAMED = 20
# These ask for nothing.
HARMLESS = ("HEARTBEAT", "STATUSTEXT", "SYSTEM_TIME", "REQUEST_DATA_STREAM", "NAMED_VALUE", "DEBUG", "COMMAND_ACK")
CAPABILITIES = (
    mav.MAV_PROTOCOL_CAPABILITY_MAVLINK2
    | mav.MAV_PROTOCOL_CAPABILITY_SET_POSITION_TARGET_LOCAL_NED
    | mav.MAV_PROTOCOL_CAPABILITY_SET_POSITION_TARGET_GLOBAL_INT
)


def _command_name(command: int) -> str:
    return str(mav.enums["MAV_CMD"][command].name) if command in mav.enums["MAV_CMD"] else f"command {command}"


class EmbeddedPort(VehiclePort):
    threaded = False

    def __init__(self, commander: Commander, drone: Drone, transmit: Callable[[bytes], None]) -> None:
        super().__init__(commander, False, transmit, place=drone.place)
        self._flown, self._drone, self._slow_due_ms = commander, drone, 0
        self.origin = drone.history[-1].position * (1, 1, 0)  # as PX4's is, where it was switched on
        self._last: tuple[int, VehicleState] | None = None
        self.refused: list[str] = []

    def report(self, state: VehicleState, t_ms: int) -> None:
        last_ms, last = self._last or (0, state)
        if t_ms <= last_ms:
            return
        x, y, z = (angle * 1000 / (t_ms - last_ms) for angle in turn_between(last.attitude, state.attitude))
        self._last, local = (t_ms, state), replace(state, position=state.position - self.origin)
        where = on_earth(state.position, self.place), float(self._flown.home[2] - state.position[2])
        if t_ms >= self._slow_due_ms:
            self._slow_due_ms = t_ms + SLOW_EVERY_MS
            self._send(*slow_reports(t_ms, local, *where))
        self._send(*motion_reports(t_ms, local, (x, y, z), *where))

    def _refuse(self, what: str) -> None:
        if what not in self.refused and len(self.refused) < MOST_NAMED:
            self.refused.append(what)
            self._send(mav.MAVLink_statustext_message(mav.MAV_SEVERITY_WARNING, what.encode("ascii", "replace")[:50]))

    def _handle(self, message: Any) -> None:
        kind, system = message.get_type(), getattr(message, "target_system", 0)
        if system not in (0, 1):
            self._refuse(f"ignored {kind} to system {system}, as it is system 1")
        elif hasattr(self, f"_on_{kind.lower()}"):
            super()._handle(message)
        elif not kind.startswith(HARMLESS):
            self._refuse(f"no support for {kind}")

    def _on_set_position_target_local_ned(self, message: Any) -> None:
        attitude = self._drone.history[-1].attitude
        self._flown.set_offboard_row(read_row(message, attitude, self.origin, self._from_degrees))

    _on_set_attitude_target = _on_set_position_target_global_int = _on_set_position_target_local_ned

    def _from_degrees(self, given: Array, above_home: bool) -> Array:
        base_down_m = self._flown.home[2] if above_home else (self.place or USUAL).altitude_m
        return np.array((*to_metres(given[0], given[1], self.place), base_down_m - given[2]))

    def _on_gimbal_manager_set_attitude(self, message: Any) -> None:
        self._refuse("no gimbal, as the camera is fixed")

    def _on_set_mode(self, message: Any) -> None:
        numbers = message.custom_mode >> 16 & 255, message.custom_mode >> 24
        if not any(self._flown.set_mode(mode) for mode, each in MODES.items() if each == numbers):
            self._refuse_mode(*numbers)
        self.send_status()

    def _refuse_mode(self, main: float, sub: float) -> None:
        early = (main, sub) == MODES["offboard"]
        self._refuse("no offboard mode before a setpoint" if early else f"no support for PX4's mode {main:g}.{sub:g}")

    def _on_ping(self, message: Any) -> None:
        if not message.target_system:
            sender = message.get_srcSystem(), message.get_srcComponent()
            self._send(mav.MAVLink_ping_message(message.time_usec, message.seq, *sender))

    def _on_timesync(self, message: Any) -> None:
        if not message.tc1:
            self._send(mav.MAVLink_timesync_message(self._drone.t_us * 1000, message.ts1))

    def _on_param_request_list(self, message: Any) -> None:
        for name in self._flown.parameters:
            self._send_parameter(name)

    def _on_param_set(self, message: Any) -> None:
        if message.param_id in self._flown.parameters:
            super()._on_param_set(message)
        else:
            self._refuse(f"no parameter {message.param_id}")

    def _on_command_int(self, message: Any) -> None:
        self._acknowledge(message, None)

    def _on_command_long(self, message: Any) -> None:
        command, wanted = message.command, message.param1
        if command == mav.MAV_CMD_REQUEST_AUTOPILOT_CAPABILITIES or (command, wanted) == (
            mav.MAV_CMD_REQUEST_MESSAGE,
            mav.MAVLINK_MSG_ID_AUTOPILOT_VERSION,
        ):
            version = mav.MAVLink_autopilot_version_message(CAPABILITIES, *[0] * 4, *[[0] * 8] * 3, 0, 0, 1)
            self._acknowledge(message, True, version)
        elif command == mav.MAV_CMD_REQUEST_MESSAGE and wanted in SENT:  # it is on its way in any case
            self._acknowledge(message, True)
            self.send_status()
        elif command == mav.MAV_CMD_SET_MESSAGE_INTERVAL and wanted not in SENT and message.param2 >= 0:
            self._refuse(f"no message {getattr(mav.mavlink_map.get(wanted), 'msgname', f'{wanted:g}')} to send")
            self._acknowledge(message, False)
        else:
            if command == mav.MAV_CMD_DO_SET_MODE and message.param2 != MODES["hold"][0]:
                message.param3 = 0  # only the automatic modes have sub modes, and a program may leave it NaN
            super()._on_command_long(message)

    def _acknowledge(self, request: Any, accepted: bool | None, *replies: Any) -> None:
        if accepted is None:
            self._refuse(f"no support for {_command_name(request.command)}")
        elif not accepted and request.command == mav.MAV_CMD_DO_SET_MODE:
            self._refuse_mode(request.param2, request.param3)
        super()._acknowledge(request, accepted, *replies)
