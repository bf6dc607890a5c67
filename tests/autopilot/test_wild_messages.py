"""MAVLink with any values in it, whole or damaged."""

import math
import os
import random
from contextlib import closing

import numpy as np
from pymavlink.dialects.v20 import common as mav

from testbed.autopilot.port import codec
from testbed.autopilot.vehicle_port import VehiclePort
from testbed.scenario.parameters import DEFAULTS

NUMBERS = (0, 0, 1, 1, -1, 2, 3, 4, 6, 1e-30, 3e38, -3e38, math.inf, math.nan)
COMMANDS = (21, 22, 176, 400, 511, 512, 1001, 65535)


def wild(rng):
    numbers, name = rng.choices(NUMBERS, k=11), rng.choice([*DEFAULTS, "", "é"]).encode()
    frame, mask = rng.choice((1, 8, 200)), rng.choice((0, 7, 1479, 2503, 65535))
    message = rng.choice(
        (
            mav.MAVLink_command_long_message(1, 1, rng.choice(COMMANDS), 0, *numbers[:7]),
            mav.MAVLink_set_position_target_local_ned_message(0, 1, 1, frame, mask, *numbers),
            mav.MAVLink_gimbal_manager_set_attitude_message(1, 1, 0, 0, numbers[:4], *numbers[4:7]),
            mav.MAVLink_param_set_message(1, 1, name, numbers[0], 9),
            mav.MAVLink_param_request_read_message(1, 1, name, -1),
        )
    )
    data = message.pack(codec(245))
    return rng.choice((data, data, data, data[: rng.randrange(len(data))], rng.randbytes(30)))


def test_the_port_goes_on_answering_and_the_flight_stays_finite(flight):
    it, rng, sent = flight(autopilot={"link": "direct"}).launch(), random.Random(0), []
    commander = it.autopilot.commander
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 4)) * 10):
        with closing(VehiclePort(commander, True, sent.append, commander.set_offboard)) as port:
            for _ in range(25):
                port.receive(wild(rng))
            port.receive(bytes(300))  # ends whatever message was cut short
            port.receive(mav.MAVLink_command_long_message(1, 1, 4242, *[0] * 8).pack(codec(245)))
        assert codec().parse_buffer(sent[-1])[0].command == 4242
        it.fly(0.1)
        assert np.isfinite(it.true.position).all()
