"""What MAVSDK does not tell of a real vehicle: its failsafe, its pilot's link, and how often each report comes."""

import json
import time
from collections import Counter
from typing import Any

from mavsdk.plugins.gimbal import Gimbal
from mavsdk.plugins.mavlink_direct import MavlinkDirect, MavlinkMessage
from mavsdk.plugins.telemetry import Telemetry

AUTOPILOT = 1  # MAVLink's component
STATE_CRITICAL = 5  # in a heartbeat; PX4 says so for as long as a failsafe acts
RC_RECEIVER = 1 << 16  # in SYS_STATUS, where it stands for a joystick too


class Monitor:
    def __init__(self) -> None:
        self.failsafe = self.has_pilot = False
        self.counts: Counter[str] = Counter()  # of each kind of report, like the next
        self.heard_at: dict[str, float] = {}

    def note(self, report: str, now_s: float) -> None:
        self.counts[report] += 1
        self.heard_at[report] = now_s

    def listen(self, direct: MavlinkDirect, telemetry: Telemetry, gimbal: Gimbal | None) -> None:
        """The callbacks only store: a blocking call in one would hang MAVSDK."""
        direct.subscribe_message("HEARTBEAT", self._on_heartbeat)
        direct.subscribe_message("SYS_STATUS", self._on_status)
        telemetry.subscribe_attitude_quaternion(self._on_report, "attitude")
        telemetry.subscribe_position_velocity_ned(self._on_report, "position")
        if gimbal:
            gimbal.subscribe_attitude(self._on_report, "gimbal")

    def _on_report(self, _: Any, report: str) -> None:
        self.note(report, time.monotonic())  # a gimbal stamps its reports by a clock of its own

    def _on_heartbeat(self, message: MavlinkMessage, _: object) -> None:
        if message.component_id == AUTOPILOT:
            self.failsafe = json.loads(message.fields_json)["system_status"] >= STATE_CRITICAL

    def _on_status(self, message: MavlinkMessage, _: object) -> None:
        """MAVSDK's own rc_status goes by the health bit, which PX4 also sets when there is no transmitter."""
        if message.component_id == AUTOPILOT:
            self.has_pilot = bool(json.loads(message.fields_json)["onboard_control_sensors_present"] & RC_RECEIVER)
