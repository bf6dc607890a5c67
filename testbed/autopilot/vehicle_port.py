"""The embedded autopilot's end of MAVLink: heartbeats, commands, parameters, telemetry and setpoints."""

import math
import struct
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Any

from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.commander import Commander
from testbed.autopilot.parameters import check_parameter
from testbed.controllers.geometry import to_euler
from testbed.controllers.types import Setpoint, VehicleState

STATUS_EVERY_S = 0.5  # of wall time, like all of MAVSDK's time-outs
MODES = {"takeoff": (4, 2), "hold": (4, 3), "return": (4, 5), "land": (4, 6), "offboard": (6, 0), "terminate": (10, 0)}
MODE_COMMANDS = {
    mav.MAV_CMD_NAV_TAKEOFF: "takeoff",
    mav.MAV_CMD_NAV_LAND: "land",
    mav.MAV_CMD_NAV_RETURN_TO_LAUNCH: "return",
}
HEALTHY = 1 | 2 | 4 | 32 | mav.MAV_SYS_STATUS_PREARM_CHECK  # gyroscope, accelerometer, magnetometer, GPS
HOME = (473977420, 85455940, 488000)  # PX4 SITL's own
INTEGER_PARAMETERS = ("COM_OBL_RC_ACT",)
GIMBAL_ID = 1
GIMBAL_FLAGS = mav.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME | mav.GIMBAL_DEVICE_FLAGS_YAW_LOCK


class VehiclePort:
    """Feed it bytes with `receive`, which is quick and safe to call from anywhere. It answers from a thread of its own.

    Setpoints and markers are not acted on here: they go to `on_setpoint` and `on_marker`.
    """

    def __init__(
        self,
        commander: Commander,
        gimbal: bool,
        transmit: Callable[[bytes], None],
        on_setpoint: Callable[[Setpoint], None],
        on_marker: Callable[[int, int], None],
    ) -> None:
        self._commander, self._has_gimbal, self._transmit = commander, gimbal, transmit
        self._on_setpoint, self._on_marker = on_setpoint, on_marker
        self._link = mav.MAVLink(None, srcSystem=1, srcComponent=1)
        self._link.robust_parsing = True
        self._sending = threading.Lock()
        self._inbox: SimpleQueue[bytes | None] = SimpleQueue()
        self.receive: Callable[[bytes], None] = self._inbox.put
        self.gimbal: tuple[float, float] | None = None  # as last commanded
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._inbox.put(None)
        self._thread.join()

    def _send(self, *messages: Any) -> None:
        with self._sending:
            data = b""
            for message in messages:
                data += message.pack(self._link)
                self._link.seq = (self._link.seq + 1) % 256
            self._transmit(data)

    def send_state(self, state: VehicleState) -> None:
        """The attitude goes last, so that whoever wakes on it finds the rest there."""
        t_ms = round(state.t_s * 1000)
        messages = [mav.MAVLink_local_position_ned_message(t_ms, *state.position.tolist(), *state.velocity.tolist())]
        if state.gimbal:
            status = 0, 0, t_ms, GIMBAL_FLAGS, state.gimbal, *[math.nan] * 3, 0, math.nan, math.nan, GIMBAL_ID
            messages.append(mav.MAVLink_gimbal_device_attitude_status_message(*status))
        self._send(*messages, mav.MAVLink_attitude_quaternion_message(t_ms, *state.attitude, *[math.nan] * 3))

    def send_status(self) -> None:
        commander = self._commander
        main, sub = MODES[commander.mode]
        base = mav.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED | mav.MAV_MODE_FLAG_SAFETY_ARMED * commander.armed
        landed = mav.MAV_LANDED_STATE_IN_AIR if commander.in_air else mav.MAV_LANDED_STATE_ON_GROUND
        self._send(
            mav.MAVLink_heartbeat_message(
                mav.MAV_TYPE_QUADROTOR, mav.MAV_AUTOPILOT_PX4, base, main << 16 | sub << 24, mav.MAV_STATE_ACTIVE, 3
            ),
            mav.MAVLink_sys_status_message(HEALTHY, HEALTHY, HEALTHY, 0, 16000, -1, 100, *[0] * 6),
            mav.MAVLink_extended_sys_state_message(0, landed),
            self._requested(mav.MAVLINK_MSG_ID_HOME_POSITION),
        )

    def _serve(self) -> None:
        status_due = 0.0
        while True:
            if time.monotonic() >= status_due:
                self.send_status()
                status_due = time.monotonic() + STATUS_EVERY_S
            try:
                data = self._inbox.get(timeout=STATUS_EVERY_S)
            except Empty:
                continue
            if data is None:
                return
            for message in self._link.parse_buffer(data) or ():
                if handle := getattr(self, f"_on_{message.get_type().lower()}", None):
                    handle(message)

    def _on_set_position_target_local_ned(self, message: Any) -> None:
        m, mask = message, message.type_mask
        velocity = m.vx, m.vy, m.vz
        if mask & 0b111000 or (not mask & 1 and not math.isnan(m.x)):
            return  # horizontal position control is not part of following
        if m.coordinate_frame == mav.MAV_FRAME_BODY_NED:
            setpoint = Setpoint(velocity, yaw_rate=m.yaw_rate)
        elif m.coordinate_frame == mav.MAV_FRAME_LOCAL_NED:
            setpoint = Setpoint(velocity, "ned", yaw=m.yaw, down_m=None if mask & 4 or math.isnan(m.z) else m.z)
            if not mask & 0b111000000:
                setpoint = replace(setpoint, acceleration=(m.afx, m.afy, m.afz))
        else:
            return
        self._on_setpoint(setpoint if setpoint.is_finite() else Setpoint())  # PX4 stops on an invalid one

    def _on_gimbal_manager_set_attitude(self, message: Any) -> None:
        if all(map(math.isfinite, message.q)):
            self.gimbal = to_euler(message.q)[1:]

    def _on_named_value_int(self, message: Any) -> None:
        if message.name == "tick":
            self._on_marker(message.time_boot_ms, message.value)

    def _on_param_set(self, message: Any) -> None:
        name, value = message.param_id, message.param_value
        if name in INTEGER_PARAMETERS:  # PX4 sends an integer's bytes in the float's place
            (value,) = struct.unpack("<i", struct.pack("<f", value))
        if not check_parameter(name, value):
            self._commander.set_parameter(name, value)
        self._on_param_request_read(message)

    def _on_param_request_read(self, message: Any) -> None:
        name, parameters = message.param_id, self._commander.parameters
        if name in parameters:
            value, kind = parameters[name], mav.MAV_PARAM_TYPE_REAL32
            if name in INTEGER_PARAMETERS:
                (value,), kind = struct.unpack("<f", struct.pack("<i", int(value))), mav.MAV_PARAM_TYPE_INT32
            index = list(parameters).index(name)
            self._send(mav.MAVLink_param_value_message(name.encode(), value, kind, len(parameters), index))

    def _on_command_long(self, message: Any) -> None:
        commander, command, reply = self._commander, message.command, None
        accepted: bool | None = None
        if command == mav.MAV_CMD_COMPONENT_ARM_DISARM:
            accepted = commander.arm(message.param1 == 1)
        elif command in MODE_COMMANDS:
            accepted = commander.set_mode(MODE_COMMANDS[command])
        elif command == mav.MAV_CMD_DO_SET_MODE:
            asked = [mode for mode, numbers in MODES.items() if numbers == (message.param2, message.param3)]
            accepted = bool(asked) and commander.set_mode(asked[0])
        elif command == mav.MAV_CMD_REQUEST_MESSAGE:
            reply = self._requested(message.param1)
            accepted = reply is not None
        elif command in (mav.MAV_CMD_SET_MESSAGE_INTERVAL, mav.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE):
            accepted = True
        result = {True: mav.MAV_RESULT_ACCEPTED, False: mav.MAV_RESULT_DENIED, None: mav.MAV_RESULT_UNSUPPORTED}[
            accepted
        ]
        sender = message.get_srcSystem(), message.get_srcComponent()
        self._send(mav.MAVLink_command_ack_message(command, result, 0, 0, *sender), *([reply] if reply else []))
        if accepted:
            self.send_status()

    def _requested(self, number: float) -> Any:
        if number == mav.MAVLINK_MSG_ID_HOME_POSITION:
            return mav.MAVLink_home_position_message(*HOME, 0, 0, 0, (1, 0, 0, 0), 0, 0, 0)
        if number == mav.MAVLINK_MSG_ID_GIMBAL_MANAGER_INFORMATION and self._has_gimbal:
            return mav.MAVLink_gimbal_manager_information_message(0, 0, GIMBAL_ID, *[math.nan] * 6)
        if number == mav.MAVLINK_MSG_ID_GIMBAL_DEVICE_INFORMATION and self._has_gimbal:
            names = b"uav-testbed", b"embedded", b""
            return mav.MAVLink_gimbal_device_information_message(0, *names, 0, 0, 0, 0, 0, *[math.nan] * 6, GIMBAL_ID)
        return None
