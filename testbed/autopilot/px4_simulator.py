"""Our side of PX4's Simulator MAVLink API: sensors out, motor commands back, one step at a time."""

import select
import socket
from typing import Any

import numpy as np

from testbed.autopilot.port import codec
from testbed.controllers.vehicle.clock import SLICE_S, patience
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Array
from testbed.flight.rotors import STEP_S

SILENCE_S = 10.0


class SimulatorSocket:
    def __init__(self, connection: socket.socket, rotors: int) -> None:
        self._socket, self._codec = connection, codec()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(SILENCE_S)
        self._motors, self._answered_us = np.zeros((1, rotors)), -1
        self.booted = False  # until then PX4 needs its clock to run, and may not answer

    def step(self, sensors: list[Any], t_us: int) -> Array:
        """Raises ConnectionError once PX4 has gone."""
        self._socket.sendall(b"".join(message.pack(self._codec) for message in sensors))
        if self._answered_us < 0:
            self._listen(STEP_S)
            return self._motors
        for _ in patience(SILENCE_S if self.booted else SLICE_S):
            if self._listen(SLICE_S) >= t_us:
                return self._motors
        if self.booted:
            raise CouldNotFinishError(f"PX4 has not answered its sensors for {SILENCE_S:g} s.")
        return self._motors

    def _listen(self, wait_s: float) -> int:
        """The time of the newest answer."""
        if select.select([self._socket], [], [], wait_s)[0]:
            if not (data := self._socket.recv(65536)):
                raise ConnectionResetError
            for message in self._codec.parse_buffer(data) or ():
                if message.get_type() == "HIL_ACTUATOR_CONTROLS":
                    if not message.flags & 1:
                        raise CouldNotFinishError("This PX4 was built without lockstep. Use px4_sitl_default.")
                    # A motor that is to stop reads NaN.
                    controls = message.controls[: self._motors.size]
                    self._motors = np.array([[min(u, 1.0) if u > 0 else 0.0 for u in controls]])
                    self._answered_us = message.time_usec
        return self._answered_us

    def close(self) -> None:
        self._socket.close()
