"""Plays PX4 SITL's side of both links, so that ours is tested without PX4.

It knows nothing but what the sensor messages say, so a wrong sign, unit or axis in them ends its flight.
$STAND_IN chooses a misbehaviour: unarmable, broken or free_running.
"""

import argparse
import math
import os
import socket
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.commander import Commander
from testbed.autopilot.port import codec
from testbed.autopilot.vehicle_port import VehiclePort
from testbed.controllers.types import VehicleState
from testbed.core.geometry import from_euler, from_rotation_vector, multiply, to_matrix
from testbed.scenario.schema import Scenario

BEHAVIOUR = os.environ.get("STAND_IN")
STEP_S, DECLINATION = 0.004, math.atan2(0.0125, 0.2152)
METRES = math.radians(6_371_000) / 1e7


class Port(VehiclePort):
    def _on_ping(self, message):
        if not message.target_system:
            self._send(mav.MAVLink_ping_message(0, message.seq, message.get_srcSystem(), message.get_srcComponent()))

    def _on_param_request_read(self, message):
        super()._on_param_request_read(message)
        self._send(
            mav.MAVLink_autopilot_version_message(0, 0x011003FF, 0, 0, 0, b"\0\0\0\xef\xcd\xab\x34\x12", *NOTHING)
        )

    def _send(self, *messages):
        for message in messages:
            if message.get_type() == "SYS_STATUS" and BEHAVIOUR == "unarmable":
                message.onboard_control_sensors_health &= ~mav.MAV_SYS_STATUS_PREARM_CHECK
        super()._send(*messages)


NOTHING = bytes(8), bytes(8), 0, 0, 0


class Estimate:
    """Dead reckoning, pulled towards GPS. It has the shape of a Drone, as far as a Commander looks."""

    def __init__(self):
        self.t_us, self.gimbal, self.attitude, self._origin = 0, None, None, None
        self.body = SimpleNamespace(state=np.zeros((1, 13)))
        self.body.height_m = self.body.above_ground_m = lambda: -self.body.state[0, 2]
        self.history, self.commands = [self], np.zeros((1, 4))
        self.airframe = Scenario().airframe

    def take(self, m):
        state = self.body.state[0]
        if m.get_type() == "HIL_GPS":
            place = np.array((m.lat * METRES, m.lon * METRES * math.cos(math.radians(47.4)), -m.alt / 1000))
            self._origin = place if self._origin is None else self._origin
            state[:6] += 0.2 * (np.array((*(place - self._origin), m.vn / 100, m.ve / 100, m.vd / 100)) - state[:6])
            return
        self.t_us, rates = m.time_usec, np.array((m.xgyro, m.ygyro, m.zgyro))
        self.attitude = self.attitude or from_euler(0, 0, DECLINATION - math.atan2(m.ymag, m.xmag))
        self.attitude = multiply(self.attitude, from_rotation_vector(*rates * STEP_S))
        state[3:6] += (to_matrix(self.attitude) @ (m.xacc, m.yacc, m.zacc) + (0, 0, 9.80665)) * STEP_S
        state[:3] += state[3:6] * STEP_S
        state[6:] = (*self.attitude, *rates)


def connect(port):
    while True:
        try:
            return socket.create_connection(("127.0.0.1", port))
        except ConnectionRefusedError:
            time.sleep(0.05)


def main(instance, folder):
    if BEHAVIOUR == "broken":
        sys.exit("ERROR [px4] Error opening startup file")
    if BEHAVIOUR == "unarmable":
        print("WARN  [health_and_arming_checks] Preflight Fail: no compass", flush=True)
    (folder / "log/today").mkdir(parents=True)
    (folder / "log/today/now.ulg").write_bytes(b"ULog\x01\x12\x35")
    estimate, link = Estimate(), codec()
    estimate.attitude = (1.0, 0.0, 0.0, 0.0)
    commander = Commander(estimate, {})
    estimate.attitude = None
    simulator, udp = connect(4560 + instance), socket.socket(type=socket.SOCK_DGRAM)
    simulator.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    udp.bind(("127.0.0.1", 0))
    port = Port(
        commander, False, lambda data: udp.sendto(data, ("127.0.0.1", 14540 + instance)), commander.set_offboard
    )
    threading.Thread(
        target=lambda: [port.receive(data) for data in iter(lambda: udp.recv(2048), b"")], daemon=True
    ).start()
    while data := simulator.recv(4096):
        for message in link.parse_buffer(data) or ():
            estimate.take(message)
            if message.get_type() == "HIL_SENSOR" and estimate.t_us > 100_000:  # PX4 too starts without answers
                motors, state = commander.step()[0].tolist(), estimate.body.state[0]
                port.send_state(VehicleState(estimate.t_us / 1e6, state[:3], state[3:6], estimate.attitude))
                if estimate.t_us % 100_000 == 0:
                    port.send_status()
                flags = int(BEHAVIOUR != "free_running")
                answer = mav.MAVLink_hil_actuator_controls_message(estimate.t_us, motors + [0] * 12, 1, flags)
                simulator.sendall(answer.pack(link))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("-i", type=int)
    parser.add_argument("-w", type=Path)
    given = parser.parse_known_args()[0]
    main(given.i, given.w)
