import os
import socket
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.cascade import gains_row, step_cascade
from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.autopilot.seam import make_autopilot
from testbed.autopilot.sensors import to_degrees
from testbed.autopilot.vehicle_port import HOME, VehiclePort
from testbed.controllers.types import Setpoint, VehicleState
from testbed.flight.drone import Drone
from testbed.scenario.parameters import DEFAULTS
from testbed.scenario.schema import Scenario

EXACT = {"position_noise_m": 0, "velocity_noise_mps": 0, "attitude_noise_deg": 0}
TICK_STEPS = 5


class Flight:
    """An autopilot and its drone, with no world."""

    def __init__(self, parts, north_east=(0, 0), yaw=0.0, exact=True, **sections):
        self.scenario = Scenario.model_validate({"telemetry": EXACT if exact else {}} | sections)
        self.drone = Drone(self.scenario, np.array(north_east, float), yaw, np.empty((0, 7)))
        parts.callback(self.drone.body.close)
        self.autopilot = parts.enter_context(closing(make_autopilot(self.scenario, self.drone)))

    @property
    def true(self):
        return self.drone.history[-1]

    def launch(self, height_m=5.0):
        self.autopilot.launch(height_m)
        return self

    def fly(self, seconds, setpoint=None):
        """At 50 Hz. Returns the true state, the mode and the telemetry after each tick."""
        track = []
        for _ in range(round(seconds * 50)):
            if setpoint:
                self.autopilot.command(setpoint)
            for _ in range(TICK_STEPS):
                self.drone.step(self.autopilot.motors())
            track.append((self.true, self.autopilot.mode, self.autopilot.telemetry()))
        return track


@pytest.fixture
def flight():
    with ExitStack() as parts:
        yield lambda **settings: Flight(parts, **settings)


@pytest.fixture
def stand_in(tmp_path):
    """Laid out like PX4's package."""
    (tmp_path / "px4/etc/init.d-posix").mkdir(parents=True)
    (tmp_path / "px4/etc/init.d-posix/rcS").touch()
    (tmp_path / "px4/bin").mkdir()
    program = tmp_path / "px4/bin/px4"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{Path(__file__).with_name("stand_in_px4.py")}" "$@"\n')
    program.chmod(0o755)
    return {"backend": "px4", "executable": str(program), "start": "shared"}  # it binds loopback only


@pytest.fixture
def real_px4():
    if not os.environ.get("PX4_BIN"):
        pytest.skip("$PX4_BIN is not set")
    return {"backend": "px4"}


@pytest.fixture(params=["stand_in", "real_px4"])
def px4(request):
    return request.getfixturevalue(request.param)


class Listening(VehiclePort):
    """Notes every command, and can be made to misbehave."""

    def __init__(self, *arguments):
        self.commands, self.denied, self.withheld, self.armable = [], set(), set(), True
        super().__init__(*arguments)

    def _acknowledge(self, request, *answer):
        self.commands.append(request)
        super()._acknowledge(request, *answer)

    def _on_command_long(self, message):
        if message.command in self.denied:
            self._acknowledge(message, False)
        else:
            super()._on_command_long(message)

    def _send(self, *messages):
        for message in messages:
            if message.get_type() == "SYS_STATUS" and not self.armable:
                message.onboard_control_sensors_health &= ~mav.MAV_SYS_STATUS_PREARM_CHECK
        super()._send(*(message for message in messages if message.get_type() not in self.withheld))


class Vehicle:
    """The embedded autopilot on wall time behind a UDP port, as a real vehicle would be."""

    LOCAL_ORIGIN = np.array((30.0, -20.0, 4.0))  # an estimator's origin is not home

    def __init__(self, flying, gimbal):
        camera = {"mount": "gimbal" if gimbal else "fixed"}
        scenario = Scenario.model_validate({"telemetry": EXACT, "camera": camera})
        self.drone = Drone(scenario, np.zeros(2), 0.0, np.empty((0, 7)))
        autopilot = EmbeddedAutopilot(scenario, self.drone)
        self.commander = autopilot.commander
        if flying:
            autopilot.launch(flying)
            self.commander.set_mode("hold")
        self.setpoints, self.sends, self._peer = [], {"state", "status"}, None
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.setblocking(False)
        self.address = f"udpout://127.0.0.1:{self._socket.getsockname()[1]}"
        self.port = Listening(self.commander, gimbal, self._transmit, self._on_setpoint)
        self._closed, self._thread = threading.Event(), threading.Thread(target=self._run)
        self._thread.start()

    def _transmit(self, data):
        if self._peer and self.sends:
            self._socket.sendto(data, self._peer)

    def _on_setpoint(self, setpoint):
        self.setpoints.append(setpoint)
        down_m = None if setpoint.down_m is None else setpoint.down_m + self.LOCAL_ORIGIN[2]
        self.commander.set_offboard(Setpoint(**vars(setpoint) | {"down_m": down_m, "gimbal": self.port.gimbal}))

    def _run(self):
        behind_s = time.monotonic() - self.drone.t_us / 1e6
        while not self._closed.wait(0.02):
            with suppress(BlockingIOError):
                while True:
                    data, self._peer = self._socket.recvfrom(2048)
                    self.port.receive(data)
            while self.drone.t_us / 1e6 < time.monotonic() - behind_s:
                self.drone.step(self.commander.step())
            true = self.drone.history[-1]
            if "state" in self.sends:
                local = true.position - self.LOCAL_ORIGIN
                place = (round(angle * 1e7) for angle in to_degrees(*true.position[:2]))
                up_mm = round(-true.position[2] * 1000)
                self.port._send(mav.MAVLink_global_position_int_message(0, *place, HOME[2] + up_mm, up_mm, 0, 0, 0, 0))
                self.port.send_state(VehicleState(true.t_us / 1e6, local, true.velocity, true.attitude, true.gimbal))
            self.port.send_status()

    def commanded(self, *commands):
        return [message for message in self.port.commands if message.command in commands]

    def close(self):
        self._closed.set()
        self._thread.join()
        self.port.close()
        self._socket.close()
        self.drone.body.close()


@pytest.fixture
def vehicle():
    with ExitStack() as parts:
        yield lambda flying=0.0, gimbal=False: parts.enter_context(closing(Vehicle(flying, gimbal)))


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.02)

    return wait


@pytest.fixture(scope="session", autouse=True)
def compiled_cascade():
    """Compiling it on first use takes longer than MAVSDK waits for an answer, so fill the cache beforehand."""
    step_cascade(np.zeros((0, 13)), np.zeros((0, 11)), gains_row(DEFAULTS), np.zeros((0, 20)), np.zeros((0, 4)))
