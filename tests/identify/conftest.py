import struct
from collections import defaultdict
from contextlib import closing

import numpy as np
import pytest

from testbed.autopilot import cascade
from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.autopilot.px4_process import rotor_parameters
from testbed.controllers.types import Setpoint
from testbed.flight.drone import Drone
from testbed.flight.wander import Wander
from testbed.scenario.parameters import DEFAULTS
from testbed.scenario.schema import Scenario

# For each topic: its rate, and each field with the quantity and the columns that it holds.
TODAY = {
    "vehicle_attitude": (20, {"q": ("attitude", slice(4))}),
    "vehicle_angular_velocity": (50, {"xyz": ("rates", slice(3))}),
    "vehicle_local_position": (10, {"z": ("down", 0)} | {f"v{a}": ("velocity", i) for i, a in enumerate("xyz")}),
    "vehicle_local_position_setpoint": (10, {f"v{a}": ("wanted", i) for i, a in enumerate("xyz")}),
    "vehicle_rates_setpoint": (50, {a: ("wanted_rates", i) for i, a in enumerate(("roll", "pitch", "yaw"))}),
    "vehicle_thrust_setpoint": (50, {"xyz": ("thrust", slice(3))}),
    "vehicle_land_detected": (2, {"landed": ("landed", 0)}),
}
EARLIER = {name: TODAY[name] for name in TODAY.keys() - {"vehicle_angular_velocity", "vehicle_thrust_setpoint"}} | {
    "vehicle_attitude": (30, {"q": ("attitude", slice(4))}),
    "vehicle_rates_setpoint": (30, TODAY["vehicle_rates_setpoint"][1]),
    "actuator_controls_0": (10, {"control": ("controls", slice(4))}),
}


def flown(seconds, speed_mps=4.0, **settings):
    """The embedded autopilot takes off and wanders about. Returns its parameters, and quantities at every step."""
    scenario, rows = Scenario.model_validate(settings), defaultdict(list)
    drone = Drone(scenario, np.zeros(2), 0.0)
    autopilot = EmbeddedAutopilot(scenario, drone)
    commander, wanted, step = autopilot.commander, np.full(4, np.nan), drone.step
    wander = Wander(speed_mps * np.array((1, 1, 0.1, 0.3)), (3, 25), np.random.default_rng(scenario.seed))

    def noting(motors):
        state, thrust = drone.body.state[0].copy(), commander._memory[0, cascade.THRUST]
        rates = np.zeros(3)
        if drone.chase_s >= 0:  # the cascade keeps no rate setpoint, so it is worked out again
            down = cascade._position_loop(0, state[None], commander._row, commander._gains, before)
            down = tuple(-np.array(down) / np.linalg.norm(down))
            rates = cascade._attitude_loop(0, tuple(state[6:10]), down, wanted[3], np.nan, commander._gains)
        now = {"down": state[2:3], "velocity": state[3:6], "attitude": state[6:10], "rates": state[10:]}
        now |= {"wanted": wanted[:3], "wanted_rates": rates, "thrust": (0, 0, -thrust), "controls": (0, 0, 0, thrust)}
        for name, value in (now | {"landed": [drone.t_us < 100_000]}).items():
            rows[name].append(value)
        step(motors)

    with closing(drone.body):
        drone.step = noting
        autopilot.launch(8)
        for number in range(round(seconds * 250)):
            if number % 5 == 0:
                wanted = wander.at(number / 250) * min(number / 750, 1)
                autopilot.command(Setpoint(tuple(wanted[:3]), "ned", yaw=wanted[3]))
            before = commander._memory.copy()
            drone.step(autopilot.motors())
    parameters = DEFAULTS | scenario.autopilot.parameters | {"MAV_TYPE": 2} | rotor_parameters(scenario.airframe)
    return parameters, {name: np.array(values, float) for name, values in rows.items()}


def ulog(parameters, quantities, topics=TODAY, changes=()):
    """The bytes of a log. `changes` are a time, a parameter and its value."""

    def message(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    def parameter(name, value):
        return message("P", bytes([len(key := f"float {name}".encode())]) + key + struct.pack("<f", value))

    head, subscribed, timed = [b"ULog\x01\x12\x35\x01" + bytes(8)], [], []
    for number, (topic, (rate_hz, fields)) in enumerate(topics.items()):
        columns = [quantities[name][:, [part] if isinstance(part, int) else part] for name, part in fields.values()]
        kinds = (f"float[{each.shape[1]}]" if each.shape[1] > 1 else "float" for each in columns)
        names = "".join(f"{kind} {name};" for kind, name in zip(kinds, fields, strict=True))
        head.append(message("F", f"{topic}:uint64_t timestamp;{names}".encode()))
        subscribed.append(message("A", struct.pack("<BH", 0, number) + topic.encode()))
        table = np.hstack(columns).astype("<f4")
        for step in np.arange(0, len(table) - 1, 250 / rate_hz).round().astype(int).tolist():
            timed.append((step / 250, message("D", struct.pack("<HQ", number, 4000 * step) + table[step].tobytes())))
    timed += [(t_s, parameter(name, value)) for t_s, name, value in changes]
    head += [parameter(name, value) for name, value in parameters.items()]
    return b"".join([*head, *subscribed, *(body for _, body in sorted(timed, key=lambda each: each[0]))])


@pytest.fixture(scope="session")
def logs():
    return type(
        "Logs", (), {"flown": staticmethod(flown), "ulog": staticmethod(ulog), "TODAY": TODAY, "EARLIER": EARLIER}
    )
