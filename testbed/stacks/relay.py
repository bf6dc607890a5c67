"""The vehicle's MAVLink port for a MAVSDK that runs on a board."""

import math
from collections import deque
from dataclasses import replace
from queue import Empty, SimpleQueue

import numpy as np

from testbed.autopilot.vehicle_port import VehiclePort
from testbed.controllers.types import Setpoint, VehicleState
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Array
from testbed.hil.channel import Channel
from testbed.hil.messages import Pump, Pumped, Steered, Telemetry
from testbed.hil.sockets import SILENCE_S

MOST_PUMPS = 3000  # each takes the board at least 10 ms
EPOCH_US = 10_000_000  # MAVLink's clock cannot be negative, and the first telemetry is older than the chase
ROUNDING = 1e-3  # 32-bit floats and degrees lose less; a gimbal that looks straight down loses most


class _InFlight:
    """All that the board's MAVSDK needs to find of a vehicle. The real one is in offboard mode already."""

    mode, armed, in_air = "offboard", True, True
    failsafe = has_pilot = False
    home: Array = np.zeros(3)

    def __init__(self) -> None:
        self.parameters: dict[str, float] = {}

    def set_parameter(self, name: str, value: float) -> None:
        self.parameters[name] = value

    def arm(self, armed: bool) -> bool:
        return armed

    def take_off(self, down_m: float) -> bool:
        return False

    def set_mode(self, mode: str) -> bool:
        return mode == self.mode


class Relay:
    def __init__(self, gimbal: bool) -> None:
        self._outbox: SimpleQueue[bytes] = SimpleQueue()
        self._marks: SimpleQueue[list[Setpoint]] = SimpleQueue()
        self._recent: deque[Setpoint] = deque(maxlen=16)
        self._has_gimbal, self._connected = gimbal, False
        self._port = VehiclePort(_InFlight(), gimbal, self._outbox.put, self._recent.append, self._on_marker)

    def _on_marker(self, *_: int) -> None:
        self._marks.put([replace(each, gimbal=self._port.gimbal) for each in self._recent])
        self._recent.clear()

    def _drain(self) -> bytes:
        return b"".join(self._outbox.get() for _ in range(self._outbox.qsize()))

    def connect(self, channel: Channel) -> None:
        """The board finds the vehicle, takes its gimbal and enters offboard mode. The clock stands still meanwhile."""
        for _ in range(MOST_PUMPS):
            if self._connected:
                return
            pumped = channel.wait(channel.send(Pump(self._drain()), Pumped))
            self._port.receive(pumped.mavlink)
            self._connected = pumped.ready
        raise CouldNotFinishError("MAVSDK on the board did not find the vehicle.")

    def telemetry(self, state: VehicleState) -> Telemetry:
        self._port.send_state(stamped := replace(state, t_s=state.t_s + EPOCH_US / 1e6))
        return Telemetry(self._drain(), stamped.t_s, EPOCH_US)

    def setpoint(self, steered: Steered) -> Setpoint:
        """What the board says that it sent, once the same has been read from its MAVLink.

        That tells the new setpoint from MAVSDK's repeats of the old one, and keeps the flight equal to a local one.
        """
        self._port.receive(steered.mavlink)
        try:
            arrived = self._marks.get(timeout=SILENCE_S)
        except Empty:
            arrived = []
        sent = steered.setpoint if self._has_gimbal else replace(steered.setpoint, gimbal=None)
        if not sent.is_finite() or not any(_same(sent, each) for each in reversed(arrived)):
            raise CouldNotFinishError("A setpoint sent through MAVSDK on the board did not reach the autopilot.")
        return steered.setpoint

    def close(self) -> None:
        self._port.close()


def _same(sent: Setpoint, arrived: Setpoint) -> bool:
    ours, theirs = _numbers(sent), _numbers(replace(arrived, gimbal=sent.gimbal and arrived.gimbal))
    return len(ours) == len(theirs) and np.allclose(ours, theirs, atol=ROUNDING)


def _numbers(setpoint: Setpoint) -> list[float]:
    """What MAVLink carries of it. Angles become directions, which do not wrap."""
    numbers = list(setpoint.velocity)
    if setpoint.frame == "body":
        numbers.append(setpoint.yaw_rate)
    elif setpoint.frame == "rates":
        numbers += [*setpoint.rates, setpoint.thrust]
    else:
        numbers += [*setpoint.acceleration, math.cos(setpoint.yaw), math.sin(setpoint.yaw)]
        numbers += [] if setpoint.down_m is None else [setpoint.down_m]
    if setpoint.gimbal:
        pitch, yaw = setpoint.gimbal
        numbers += [math.cos(pitch) * math.cos(yaw), math.cos(pitch) * math.sin(yaw), math.sin(pitch)]
    return numbers
