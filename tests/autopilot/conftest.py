import math
import os
import socket
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.cascade import gains_row, step_cascade
from testbed.autopilot.commander import OTHER_PARAMETERS
from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.autopilot.port import codec
from testbed.autopilot.seam import make_autopilot
from testbed.autopilot.vehicle_port import VehiclePort, on_earth
from testbed.controllers.types import Setpoint, VehicleState
from testbed.core.geometry import from_euler, multiply, to_euler
from testbed.flight.drone import Drone
from testbed.scenario.parameters import DEFAULTS
from testbed.scenario.schema import Scenario

EXACT = {"position_noise_m": 0, "velocity_noise_mps": 0, "attitude_noise_deg": 0}
TICK_STEPS = 5


class Flight:
    """An autopilot and its drone, with no world."""

    def __init__(self, parts, north_east=(0, 0), yaw=0.0, exact=True, **sections):
        self.scenario = Scenario.model_validate({"telemetry": EXACT if exact else {}} | sections)
        self.drone = Drone(self.scenario, np.array(north_east, float), yaw)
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


class MavlinkGimbal:
    """As a real one: a component with a clock of its own, which gives its yaw from the nose, at 5 Hz until asked."""

    ID = mav.MAV_COMP_ID_GIMBAL

    def __init__(self):
        self.rate_hz, self.most_hz, self._due_s, self._codec = 5.0, 50.0, 0.0, codec(1, self.ID)

    def answer(self, request):
        wanted, replies = (request.command, request.param1), []
        if wanted == (mav.MAV_CMD_SET_MESSAGE_INTERVAL, mav.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS):
            self.rate_hz = min(1e6 / request.param2, self.most_hz)
        elif wanted == (mav.MAV_CMD_REQUEST_MESSAGE, mav.MAVLINK_MSG_ID_GIMBAL_DEVICE_INFORMATION):
            replies = [mav.MAVLink_gimbal_device_information_message(0, b"a", b"b", b"", *[0] * 5, *[math.nan] * 6)]
        sender = request.get_srcSystem(), request.get_srcComponent()
        replies.append(mav.MAVLink_command_ack_message(request.command, mav.MAV_RESULT_ACCEPTED, 0, 0, *sender))
        return [reply.pack(self._codec) for reply in replies]

    def report(self, true):
        if (t_s := true.t_us / 1e6) < self._due_s - 1e-6:
            return []
        self._due_s = max(self._due_s + 1 / self.rate_hz, t_s - 0.1)
        pointing = multiply(from_euler(0, 0, -to_euler(true.attitude)[2]), true.gimbal)
        flags = mav.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME
        status = mav.MAVLink_gimbal_device_attitude_status_message(
            0, 0, round(t_s * 1000) + 777_000, flags, pointing, *[math.nan] * 3, 0
        )
        return [status.pack(self._codec)]


class Listening(VehiclePort):
    """Notes every command, and can be made to misbehave. Like PX4, it only manages its gimbal and forwards."""

    def __init__(self, *arguments):
        self.commands, self.denied, self.withheld, self.armable = [], set(), set(), True
        self.device, self.forwards = MavlinkGimbal(), True
        super().__init__(*arguments)

    def forward(self, packets):
        if self.forwards and packets:
            self._transmit(b"".join(packets))

    def _answer_for_gimbal(self, message):
        if message.get_type() == "COMMAND_LONG" and message.target_component == self.device.ID:
            self.forward(self.device.answer(message) if self.forwards else [])
            return True
        return super()._answer_for_gimbal(message)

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
            if message.get_type() == "GIMBAL_MANAGER_INFORMATION":
                message.gimbal_device_id = self.device.ID
            if message.get_type() == "SYS_STATUS" and not self.armable:
                message.onboard_control_sensors_health &= ~mav.MAV_SYS_STATUS_PREARM_CHECK
        super()._send(*(message for message in messages if message.get_type() not in self.withheld))


class Vehicle:
    """The embedded autopilot on wall time behind a UDP port, as a real vehicle would be. It is fit for `fly`."""

    LOCAL_ORIGIN = np.array((30.0, -20.0, 4.0))  # an estimator's origin is not home

    def __init__(self, flying, gimbal):
        camera = {"mount": "gimbal" if gimbal else "fixed"}
        scenario = Scenario.model_validate({"telemetry": EXACT, "camera": camera})
        self.drone = Drone(scenario, np.zeros(2), 0.0)
        autopilot = EmbeddedAutopilot(scenario, self.drone)
        self.commander = autopilot.commander
        if flying:
            autopilot.launch(flying)
            self.commander.set_mode("hold")
        self.commander.parameters |= OTHER_PARAMETERS | {"COM_RC_OVERRIDE": 3, "COM_OF_LOSS_T": 2}
        self.commander.has_pilot = True
        self.setpoints, self.sends, self._peer = [], {"state", "status"}, None
        self.range_finders = []  # each with its orientation and reading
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
                if self.drone.t_us % 20_000 == 0 and "state" in self.sends:
                    self._report(self.drone.history[-1])
            self.port.send_status()

    def _report(self, true):
        position, t_ms = true.position + self.commander.error[0, :3], true.t_us // 1000
        up_mm = round((self.commander.home[2] - position[2]) * 1000)
        self.port._send(
            mav.MAVLink_global_position_int_message(t_ms, *on_earth(position), up_mm, 0, 0, 0, 0),
            mav.MAVLink_attitude_message(t_ms, *to_euler(true.attitude), 0, 0, 0),
        )
        for orientation, centimetres in self.range_finders if t_ms % 100 == 0 else ():
            self.port._send(
                mav.MAVLink_distance_sensor_message(t_ms, 10, 1200, centimetres, 0, orientation, orientation, 9)
            )
        self.port.forward(self.port.device.report(true) if true.gimbal else [])
        self.port.send_state(VehicleState(t_ms / 1000, position - self.LOCAL_ORIGIN, true.velocity, true.attitude))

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
    step_cascade(
        np.zeros((0, 13)),
        np.zeros((0, 11)),
        gains_row(DEFAULTS, Scenario().airframe),
        np.zeros((0, 20)),
        np.zeros((0, 4)),
    )


@pytest.fixture(scope="session")
def still_video(tmp_path_factory):
    """A minute of a patch that stands still."""
    path, rng = tmp_path_factory.mktemp("video") / "still.avi", np.random.default_rng(0)
    image = np.full((120, 160, 3), 90, np.uint8)
    image[30:54, 68:92] = rng.integers(0, 255, (6, 6, 3)).repeat(4, 0).repeat(4, 1)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (160, 120))
    for _ in range(600):
        writer.write(image)
    writer.release()
    return path


@pytest.fixture
def north(tmp_path):
    """A controller that flies north. A video does not answer the vehicle's tilt, so a follower would wander."""
    (tmp_path / "north.py").write_text(
        "from testbed.controllers.types import Setpoint\n"
        "class North:\n"
        "    def __init__(self, mission): pass\n"
        "    def step(self, now): return Setpoint((3.0, 0.0, 0.0), frame='ned')\n"
    )
    return f"{tmp_path / 'north.py'}:North"
