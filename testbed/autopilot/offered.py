"""Each autopilot, flown to a hover and then left to a user's own program. Setpoints reach it over MAVLink alone."""

import math
from collections import deque
from typing import Any

from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.autopilot.embedded_port import EmbeddedPort
from testbed.autopilot.program_port import ProgramPort
from testbed.autopilot.px4 import Px4Autopilot
from testbed.controllers.types import Setpoint, VehicleState
from testbed.core.geometry import Array
from testbed.flight.drone import STEP_US, Drone
from testbed.scenario.schema import Scenario

LINK = {"link": "the program's own, over UDP"}
# Of what PX4 sends a companion computer, the part that followers read, in Hz.
STREAMS = {"ATTITUDE_QUATERNION": 50, "ATTITUDE": 50, "LOCAL_POSITION_NED": 30, "ODOMETRY": 30}
STREAMS |= {"GLOBAL_POSITION_INT": 10, "ALTITUDE": 10, "VFR_HUD": 5, "GPS_RAW_INT": 5, "SYS_STATUS": 5}
STREAMS |= {"EXTENDED_SYS_STATE": 5, "HOME_POSITION": 1, "BATTERY_STATUS": 1, "SYSTEM_TIME": 1}
MOST_TEXTS = 3


class OfferedEmbedded(EmbeddedAutopilot):
    def __init__(self, scenario: Scenario, drone: Drone) -> None:
        super().__init__(scenario, drone)
        self.program = ProgramPort(scenario, drone, self)
        self._port = EmbeddedPort(self.commander, drone, self.program.send)

    def _take_over(self) -> None:
        pass

    def _deliver(self, setpoint: Setpoint) -> None:
        pass

    def hear(self, message: Any) -> None:
        self._port.handle(message)

    def send_status(self) -> None:
        self._port.send_status()

    def send_state(self, state: VehicleState, t_ms: int) -> None:
        self._port.report(state, t_ms)

    def complaints(self) -> list[str]:
        return self._port.refused

    def describe(self) -> dict[str, str]:
        return super().describe() | LINK | ({"refused": "; ".join(self._port.refused)} if self._port.refused else {})


class OfferedPx4(Px4Autopilot):
    """All that PX4 sends is passed on after the telemetry's delay."""

    def __init__(self, scenario: Scenario, drone: Drone) -> None:
        super().__init__(scenario, drone)
        self._parameters["MAV_SYS_ID"] = 1  # as a vehicle's is; SITL counts it up with each instance
        self.program = ProgramPort(scenario, drone, self)
        self._delayed: deque[tuple[int, bytes]] = deque()
        self._offered = False

    def _take_over(self) -> None:
        assert self._offboard
        self._own_link.close()
        self._offboard.pass_all_to(self._send_later)
        for name, rate_hz in STREAMS.items():
            self._offboard.ask(mav.MAV_CMD_SET_MESSAGE_INTERVAL, getattr(mav, f"MAVLINK_MSG_ID_{name}"), 1e6 / rate_hz)
            self._fly(0.1)  # its receiver waits for the clock after each of these
        self._offboard.texts.clear()
        self._offered = True

    def _send_later(self, packet: bytes) -> None:
        self._delayed.append((self._drone.t_us + self._delay_steps * STEP_US, packet))

    def motors(self) -> Array:
        motors = super().motors()
        while self._delayed and self._delayed[0][0] <= self._drone.t_us:
            self.program.send(self._delayed.popleft()[1])
        return motors

    def _receive(self) -> VehicleState:
        """Once it has been offered, this is for the gimbal's report alone."""
        return self._blurred(self._drone.history[-1 - self._delay_steps]) if self._offered else super()._receive()

    def _deliver(self, setpoint: Setpoint) -> None:
        self._speed_mps = math.hypot(*setpoint.velocity[:2])

    def hear(self, message: Any) -> None:
        assert self._offboard
        self._offboard.write(bytes(message.get_msgbuf()))

    def send_status(self) -> None:
        assert self._offboard
        self._send_later(bytes(self._offboard.heartbeat.get_msgbuf()))

    def send_state(self, state: VehicleState, t_ms: int) -> None:
        pass

    def complaints(self) -> list[str]:
        return list(dict.fromkeys(self._offboard.texts))[-MOST_TEXTS:] if self._offboard else []

    def describe(self) -> dict[str, str]:
        return super().describe() | LINK
