"""What a user's own program finds at the vehicle's end of MAVLink, whichever autopilot is behind it."""

import math
from collections.abc import Callable
from typing import Any, Protocol

from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.faults import Faults
from testbed.autopilot.gimbal_manager import GimbalManager
from testbed.autopilot.globe import USUAL
from testbed.autopilot.offboard import TARGETS, for_the_record
from testbed.autopilot.port import STATUS_EVERY_S, Port, codec, gimbal_status
from testbed.controllers.types import RangeFinder, Setpoint, VehicleState
from testbed.flight.drone import STEP_US, Drone
from testbed.scenario.schema import Scenario

FLYING_ABOVE_M = 0.5
NO_RETURN, GOOD_RETURN = 1, 100  # a range finder's quality


class Behind(Protocol):
    """An autopilot's part of the conversation. Its answers go to `ProgramPort.send`."""

    @property
    def mode(self) -> str: ...

    def hear(self, message: Any) -> None: ...

    def send_status(self) -> None: ...

    def send_state(self, state: VehicleState, t_ms: int) -> None: ...

    def complaints(self) -> list[str]:
        """What it has refused."""
        ...


class ProgramPort(Port):
    """It plays the gimbal and the range finder, and passes the rest on. All happens on the simulation's thread."""

    threaded = False

    def __init__(self, scenario: Scenario, drone: Drone, behind: Behind) -> None:
        self.transmit: Callable[[bytes], None] = lambda _: None
        self.on_box: Callable[[int, list[float]], None] = lambda *_: None
        self._drone, self._behind, self._faults = drone, behind, Faults(scenario)
        self._gimbal = GimbalManager(drone) if drone.gimbal else None
        self._delay_us = round(scenario.telemetry.latency_ms * 1000 / STEP_US) * STEP_US
        self._status_due_us = self._changed_us = 0.0
        self._target: dict[str, Any] = {}
        self._setpoint: Setpoint | None = None
        self._take_off_m = 0.0
        super().__init__(bool(drone.gimbal), self.send)

    @property
    def mode(self) -> str:
        return self._behind.mode

    @property
    def unchanged_s(self) -> float:
        """For how long the program has only repeated its setpoint."""
        return (self._drone.t_us - self._changed_us) / 1e6

    def complaints(self) -> str:
        said = self._behind.complaints()
        return f"The autopilot said: {'; '.join(said)}" if said else ""

    def send(self, data: bytes) -> None:
        if not self._faults.link_lost(self._drone.chase_s):
            self.transmit(data)

    def step(self) -> Setpoint | None:
        """Gives the record any setpoint that has come since the last call."""
        if self._drone.t_us >= self._status_due_us:
            self._status_due_us = self._drone.t_us + STATUS_EVERY_S * 1e6
            self.send_status()
        if self._gimbal:
            self._gimbal.step()
        setpoint, self._setpoint = self._setpoint, None
        return setpoint

    def send_status(self) -> None:
        self._behind.send_status()

    def send_state(self, state: VehicleState) -> None:
        t_ms = (self._drone.t_us - self._delay_us) // 1000
        if state.gimbal:
            self._send(gimbal_status(t_ms, state.gimbal))
        self._behind.send_state(state, t_ms)

    def send_range(self, finder: RangeFinder, metres: float, age_s: float) -> None:
        most_cm = min(round(finder.range_m * 100), 65534)
        cm, quality = (min(round(metres * 100), most_cm), GOOD_RETURN) if math.isfinite(metres) else (0, NO_RETURN)
        variance_cm2 = min(max(round((finder.noise_m * 100) ** 2), 1), 254)
        kind = mav.MAV_DISTANCE_SENSOR_LASER, 0, mav.MAV_SENSOR_ROTATION_PITCH_270
        t_ms = round(self._drone.t_us / 1000 - age_s * 1000)
        self._send(
            mav.MAVLink_distance_sensor_message(t_ms, 0, most_cm, cm, *kind, variance_cm2, signal_quality=quality)
        )

    def handle(self, message: Any) -> None:
        if message.get_type() == "DEBUG_FLOAT_ARRAY" and message.name == "box":  # for the scores, and not the vehicle
            self.on_box(message.time_usec, list(message.data[:4]))
        elif message.get_type() != "BAD_DATA" and not self._faults.link_lost(self._drone.chase_s):
            super().handle(message)

    def _handle(self, message: Any) -> None:
        kind = message.get_type()
        if self._gimbal and self._gimbal.take(message):
            if kind.startswith("COMMAND_"):
                self._acknowledge(message, True)
            return
        if kind in TARGETS:
            self._note(message)
        elif kind == "PARAM_SET" and message.param_id == "MIS_TAKEOFF_ALT":
            self._take_off_m = message.param_value
        elif kind == "COMMAND_LONG" and message.command == mav.MAV_CMD_NAV_TAKEOFF:
            self._as_from_the_ground(message)
        self._behind.hear(message)

    def _note(self, message: Any) -> None:
        target = {name: repr(value) for name, value in message.to_dict().items() if name != "time_boot_ms"}
        if target != self._target:
            self._target, self._changed_us = target, self._drone.t_us
        self._setpoint = for_the_record(message)

    def _as_from_the_ground(self, take_off: Any) -> None:
        """The program takes the vehicle to be on the ground. PX4 would add the whole climb to the hover's height."""
        if self._drone.body.above_ground_m() > FLYING_ABOVE_M:
            if not math.isfinite(take_off.param7):
                take_off.param7 = (self._drone.place or USUAL).altitude_m + self._take_off_m
            take_off.param4 = take_off.param5 = take_off.param6 = math.nan  # here, as it heads
            take_off.pack(codec(take_off.get_srcSystem(), take_off.get_srcComponent()))
