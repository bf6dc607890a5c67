"""The command `testbed fly` against real PX4 SITL on wall time, with a pilot on a joystick. It needs $PX4_BIN."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress

import numpy as np
import pandas as pd
import pytest
from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.faults import GpsError
from testbed.autopilot.port import codec
from testbed.autopilot.px4_process import Px4Process
from testbed.autopilot.px4_simulator import SimulatorSocket
from testbed.autopilot.sensors import Sensors
from testbed.flight.drone import Drone
from testbed.scenario.schema import Scenario

FIT = {"COM_RC_OVERRIDE": 3, "COM_OBL_RC_ACT": 5}
HOLD, POSITION, OFFBOARD = 4 << 16 | 3 << 24, 3 << 16, 6 << 16


class Sitl:
    """PX4 in a network of its own. Its offboard link is passed on to `address`, on this machine's loopback."""

    def __init__(self, parts, parameters):
        scenario = Scenario.model_validate({"autopilot": {"backend": "px4"}, "camera": {"mount": "fixed"}})
        self.drone = Drone(scenario, np.zeros(2), 0.0)
        self.roll, self.drift, self.heard, self.asked = 0, np.zeros(6), {}, []  # a roll of None: no joystick
        listener, self._px4 = parts.enter_context(closing(Px4Process(scenario.autopilot, parameters))).start()
        with listener:
            self._simulator = parts.enter_context(closing(SimulatorSocket(listener.accept()[0], 4)))
        self._near = parts.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._near.bind(("127.0.0.1", 0))
        self.address = f"udpout://127.0.0.1:{self._near.getsockname()[1]}"
        self._peers, self._codec = {}, codec(255, mav.MAV_COMP_ID_MISSIONPLANNER)
        self._parsers = {self._px4: codec(), self._near: codec()}
        closed = threading.Event()
        thread = threading.Thread(target=self._run, args=(closed,))
        thread.start()
        parts.callback(lambda: (closed.set(), thread.join(), self._px4.close(), self.drone.body.close()))

    def _run(self, closed):
        drone, began_s = self.drone, time.monotonic()
        sensors = Sensors(0, drone, lambda: GpsError(self.drift.copy(), 0.0))
        drone.step(drone.commands)
        while not closed.is_set():
            drone.step(self._simulator.step(sensors.read(), drone.t_us))
            for source, to in ((self._px4, self._near), (self._near, self._px4)):
                self._pass(source, to)
            if drone.t_us % 40_000 == 0 and self.roll is not None:
                self.tell(mav.MAVLink_manual_control_message(0, 0, self.roll, 500, 0, 0))
            began_s = max(began_s, time.monotonic() - drone.t_us / 1e6 - 0.1)  # a loaded machine does not race after
            time.sleep(max(began_s + drone.t_us / 1e6 - time.monotonic(), 0))

    def _pass(self, source, to):
        with suppress(BlockingIOError):
            while True:
                data, self._peers[source] = source.recvfrom(65536, socket.MSG_DONTWAIT)
                for message in self._parsers[source].parse_buffer(data) or ():
                    if source is self._px4:
                        self.heard[message.get_type()] = message
                    else:
                        self.asked.append(message.get_type())
                if to in self._peers:
                    to.sendto(data, self._peers[to])

    def tell(self, message):
        if heartbeat := self.heard.get("HEARTBEAT"):
            setattr(message, "target" if hasattr(message, "target") else "target_system", heartbeat.get_srcSystem())
            self._px4.sendto(message.pack(self._codec), self._peers[self._px4])

    mode = property(lambda self: getattr(self.heard.get("HEARTBEAT"), "custom_mode", None))
    height_m = property(lambda self: -self.drone.history[-1].position[2])


@pytest.fixture
def sitl(real_px4, eventually):
    with ExitStack() as parts:

        def start(parameters):
            it = Sitl(parts, parameters)
            eventually(lambda: it.mode is not None and it.drone.t_us > 6e6)
            return it

        yield start


@pytest.fixture
def fly(still_video, north, tmp_path):
    with ExitStack() as parts:

        def start(it, consent, out="out"):
            camera = "--fov-deg=70", "--pitch-deg=-20", "--box=68,30,24,24", "--tracker=kcf"
            flight = "--height-m=4", "--max-speed-mps=2", f"--controller={north}", f"--out={tmp_path / out}"
            command = [sys.executable, "-m", "testbed", "fly", still_video, "--connect", it.address, consent]
            process = subprocess.Popen([*command, *camera, *flight], stderr=subprocess.PIPE, text=True)
            parts.enter_context(process)
            parts.callback(process.kill)
            return process

        yield start


def ending(process):
    said = process.communicate(timeout=90)[1]
    return process.returncode, said


def test_px4s_defaults_are_refused_with_their_fixes(sitl, fly):
    it = sitl({})
    it.roll = None
    status, said = ending(fly(it, "--take-off"))
    assert status == 3
    assert all(fix in said for fix in ("COM_OBL_RC_ACT is 0", "COM_RC_OVERRIDE is 1", "hears no transmitter"))
    assert not it.heard["HEARTBEAT"].base_mode & mav.MAV_MODE_FLAG_SAFETY_ARMED


def test_it_takes_off_with_no_parameter_changed_and_the_sticks_take_control_back(sitl, fly, eventually, tmp_path):
    process = fly(it := sitl(FIT), "--take-off")
    eventually(lambda: it.drone.history[-1].position[0] > 2 or process.poll() is not None)
    it.roll = 600
    status, said = ending(process)
    assert (status, it.mode) == (0, POSITION) and "Gave way to posctl" in said
    assert "PARAM_SET" not in it.asked
    log = pd.read_csv(tmp_path / "out/fly.csv")
    assert -log.down_m.iloc[0] == pytest.approx(4, abs=0.4)


def test_it_does_not_take_over_from_a_geofences_hold(sitl, fly, eventually):
    first = fly(it := sitl(FIT | {"GF_MAX_HOR_DIST": 5}), "--take-off")
    eventually(lambda: it.mode == OFFBOARD or first.poll() is not None)
    status, said = ending(first)
    assert status == 0 and "Gave way to hold" in said
    status, said = ending(fly(it, "--take-over", "again"))
    assert (status, it.mode) == (3, HOLD) and "a failsafe has the vehicle in hold" in said
