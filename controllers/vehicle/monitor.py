"""What MAVSDK does not tell of a real vehicle: its failsafe, its pilot's link, its range finder, and its rates."""

import json
import math
import time
from collections import Counter
from typing import Any

from mavsdk.plugins.gimbal import Gimbal
from mavsdk.plugins.mavlink_direct import MavlinkDirect, MavlinkMessage
from mavsdk.plugins.telemetry import Telemetry

from testbed.controllers.types import RangeFinder, RangeReading

AUTOPILOT = 1  # MAVLink's component
STATE_CRITICAL = 5  # in a heartbeat; PX4 says so for as long as a failsafe acts
RC_RECEIVER = 1 << 16  # in SYS_STATUS, where it stands for a joystick too
DOWNWARDS, NO_RETURN, UNKNOWN_CM2 = 25, 1, (0, 255)  # in DISTANCE_SENSOR: an orientation, a quality and variances
USUAL_NOISE_M = 0.05


class Monitor:
    def __init__(self) -> None:
        self.failsafe = self.has_pilot = False
        self.counts: Counter[str] = Counter()  # of each kind of report, like the next
        self.heard_at: dict[str, float] = {}
        self.range_finder: RangeFinder | None = None  # the first that looks down, once it has been heard
        self.range: RangeReading | None = None  # its newest, on the autopilot's clock
        self._range_finder_id: int | None = None

    def note(self, report: str, now_s: float) -> None:
        self.counts[report] += 1
        self.heard_at[report] = now_s

    def listen(self, direct: MavlinkDirect, telemetry: Telemetry, gimbal: Gimbal | None) -> None:
        """The callbacks only store: a blocking call in one would hang MAVSDK."""
        direct.subscribe_message("HEARTBEAT", self._on_heartbeat)
        direct.subscribe_message("SYS_STATUS", self._on_status)
        direct.subscribe_message("DISTANCE_SENSOR", self._on_distance)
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

    def _on_distance(self, message: MavlinkMessage, _: object) -> None:
        """MAVSDK's own distance_sensor has no time stamp, and does not tell a lost return."""
        fields = json.loads(message.fields_json)
        if message.component_id != AUTOPILOT or fields["orientation"] != DOWNWARDS:
            return
        if self._range_finder_id is None:
            noise_m = USUAL_NOISE_M if fields["covariance"] in UNKNOWN_CM2 else math.sqrt(fields["covariance"]) / 100
            self._range_finder_id, self.range_finder = fields["id"], RangeFinder(fields["max_distance"] / 100, noise_m)
        if fields["id"] == self._range_finder_id:
            within = fields["min_distance"] < fields["current_distance"] < fields["max_distance"]
            returned = within and fields.get("signal_quality") != NO_RETURN
            metres = fields["current_distance"] / 100 if returned else math.nan
            self.range = RangeReading(fields["time_boot_ms"] / 1000, metres)
