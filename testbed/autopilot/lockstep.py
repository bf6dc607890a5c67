"""The real MAVSDK, made to keep to the simulated clock.

MAVSDK repeats the last setpoint on wall time, and nothing in a message tells a repeat from a new one. So all its
setpoints are held here, and each tick lets through one message: the first that says what the tick asked for. A repeat
that says the same is as good. The bytes pass in memory, so no port is opened and runs side by side cannot cross.
"""

from dataclasses import replace
from importlib.metadata import version
from queue import Empty, SimpleQueue
from typing import Any

from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.autopilot.port import Port, codec
from testbed.autopilot.vehicle_port import VehiclePort
from testbed.autopilot.wire import MOTIONS, on_the_wire, read_gimbal, read_setpoint
from testbed.controllers.types import Setpoint, VehicleState
from testbed.controllers.vehicle.clock import SLICE_S, patience
from testbed.controllers.vehicle.link import PATIENCE_S, MavsdkLink
from testbed.core.errors import CouldNotFinishError
from testbed.flight.drone import Drone
from testbed.scenario.schema import Scenario

POINTING = mav.MAVLINK_MSG_ID_GIMBAL_MANAGER_SET_ATTITUDE
MESSAGE_ID = slice(7, 10)  # in a MAVLink 2 packet
LINK_NAME = f"mavsdk {version('mavsdk')}"


class Lockstep:
    def __init__(self, gimbal: bool) -> None:
        self.link, self._has_gimbal = MavsdkLink("raw://", watchdog_s=None), gimbal
        self.to_mavsdk = self.link.sdk.pass_received_raw_bytes
        self._held: SimpleQueue[bytes] = SimpleQueue()
        self._codec = codec()

    def connect(self, port: Port) -> None:
        """All that MAVSDK sends, setpoints aside, goes to the port."""

        def route(packet: bytes) -> None:
            held = int.from_bytes(packet[MESSAGE_ID], "little") in (*MOTIONS, POINTING)
            (self._held.put if held else port.receive)(packet)

        self.link.sdk.subscribe_raw_bytes_to_be_sent(route)
        port.send_status()

    def exchange(self, setpoint: Setpoint) -> tuple[Setpoint, bytes]:
        """Send it through MAVSDK. Returns it as it was read back from MAVLink, and the packet for the autopilot."""
        sent = on_the_wire(setpoint if self._has_gimbal else replace(setpoint, gimbal=None))
        origin_down_m = float(self.link.origin[2])
        while not self._held.empty():
            self._held.get()
        self.link.send(sent)
        motions: list[Any] = []
        gimbal = None
        for _ in patience(PATIENCE_S):
            try:
                message = self._codec.decode(bytearray(self._held.get(timeout=SLICE_S)))
            except Empty:
                continue
            if message.get_msgId() == POINTING:
                gimbal = read_gimbal(message)
            else:
                motions.append(message)
            while motions and (gimbal or not sent.gimbal):
                message = motions.pop()
                if (read := read_setpoint(message, origin_down_m, gimbal)) and (read := on_the_wire(read)) == sent:
                    return read, bytes(message.get_msgbuf())
        raise CouldNotFinishError("A setpoint sent through MAVSDK did not reach the autopilot.")


class MavsdkAutopilot(EmbeddedAutopilot):
    """The embedded autopilot, commanded through MAVSDK. The clock stands still while MAVSDK waits for an answer."""

    def __init__(self, scenario: Scenario, drone: Drone) -> None:
        super().__init__(scenario, drone)
        self._lockstep = Lockstep(bool(drone.gimbal))
        self.link = self._lockstep.link
        self._port = VehiclePort(self.commander, bool(drone.gimbal), self._lockstep.to_mavsdk, place=drone.place)

    def _take_off(self, height_m: float) -> None:
        self._lockstep.connect(self._port)
        self.link.find_vehicle(gimbal=bool(self._drone.gimbal))
        self._port.send_status()
        self.link.launch(height_m)
        self._climb(height_m)
        self._deliver(Setpoint())
        self.link.start_offboard()

    def _receive(self) -> VehicleState:
        state = super()._receive()
        self._port.send_state(state)
        return self.link.state(state.t_s)

    def _deliver(self, setpoint: Setpoint) -> None:
        self.commander.set_offboard(self._lockstep.exchange(setpoint)[0])

    def describe(self) -> dict[str, str]:
        return {"name": "embedded", "link": LINK_NAME}

    def close(self) -> None:
        self._port.close()
        self.link.close()
