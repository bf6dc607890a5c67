"""The embedded autopilot, commanded through the real MAVSDK in lockstep.

MAVSDK repeats the last setpoint on wall time, and nothing in the message tells a repeat from a new one. So each
setpoint is followed by a marker with the tick and a checksum, and the vehicle takes the setpoint that matches it.
The bytes pass in memory, so no port is opened and runs side by side cannot cross.
"""

import json
import zlib
from collections import deque
from dataclasses import replace
from importlib.metadata import version
from queue import Empty, SimpleQueue

from mavsdk.plugins.mavlink_direct import MavlinkDirect, MavlinkMessage

from testbed.autopilot.embedded import EmbeddedAutopilot, on_the_wire
from testbed.autopilot.vehicle_port import VehiclePort
from testbed.controllers.link import PATIENCE_S, MavsdkLink
from testbed.controllers.types import Setpoint, VehicleState
from testbed.flight.drone import Drone
from testbed.scenario.schema import Scenario
from testbed.tracker.errors import CouldNotFinishError


def _checksum(setpoint: Setpoint) -> int:
    motion = setpoint.velocity, setpoint.frame, setpoint.yaw_rate, setpoint.yaw, setpoint.acceleration, setpoint.down_m
    return zlib.crc32(repr(motion).encode()) >> 1


class MavsdkAutopilot(EmbeddedAutopilot):
    def __init__(self, scenario: Scenario, drone: Drone) -> None:
        super().__init__(scenario, drone)
        self._recent: deque[Setpoint] = deque(maxlen=16)
        self._marked: SimpleQueue[tuple[int, Setpoint | None]] = SimpleQueue()
        self._flying = False
        self.link = MavsdkLink("raw://", watchdog_s=None)
        self._port = VehiclePort(
            self.commander,
            bool(drone.gimbal),
            self.link.sdk.pass_received_raw_bytes,
            self._on_setpoint,
            self._on_marker,
        )
        self.link.sdk.subscribe_raw_bytes_to_be_sent(self._port.receive)

    def _on_setpoint(self, setpoint: Setpoint) -> None:
        self._recent.append(setpoint)
        if not self._flying:  # the clock stands still until offboard mode starts, so repeats do no harm yet
            self.commander.set_offboard(on_the_wire(setpoint))

    def _on_marker(self, tick: int, checksum: int) -> None:
        arrived = (on_the_wire(replace(each, gimbal=self._port.gimbal)) for each in reversed(self._recent))
        self._marked.put((tick, next((each for each in arrived if _checksum(each) == checksum), None)))

    def launch(self, height_m: float) -> None:
        self._port.send_status()
        self.link.find_vehicle(gimbal=bool(self._drone.gimbal))
        self._direct = MavlinkDirect(self.link.system)
        self._port.send_status()
        self.link.take_off(height_m)
        self._climb(height_m)
        self.link.start_offboard()
        self._flying = True

    def telemetry(self) -> VehicleState:
        state = super().telemetry()
        self._port.send_state(state)
        return self.link.state(state.t_s)

    def command(self, setpoint: Setpoint) -> None:
        sent, tick = on_the_wire(setpoint), self._drone.t_us // 1000
        self.link.send(sent)
        fields = json.dumps({"time_boot_ms": tick, "name": "tick", "value": _checksum(sent)})
        self._direct.send_message(MavlinkMessage("NAMED_VALUE_INT", 0, 0, 0, 0, fields))
        try:
            marked, received = self._marked.get(timeout=PATIENCE_S)
        except Empty:
            marked, received = tick, None
        if received is None or marked != tick:
            raise CouldNotFinishError("A setpoint sent through MAVSDK did not reach the autopilot.")
        self.commander.set_offboard(received)

    def describe(self) -> dict[str, str]:
        return {"name": "embedded", "link": f"mavsdk {version('mavsdk')}"}

    def close(self) -> None:
        self._port.close()
        self.link.close()
