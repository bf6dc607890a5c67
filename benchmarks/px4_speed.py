"""CPU time of the flight model: the compiled batch, and a 50 Hz tick by each route.

python benchmarks/px4_speed.py
"""

import os
import time
from contextlib import closing

import numpy as np

from testbed.autopilot import cascade
from testbed.autopilot.seam import make_autopilot
from testbed.controllers.types import Setpoint
from testbed.flight import rotors
from testbed.flight.drone import Drone
from testbed.scenario.parameters import DEFAULTS
from testbed.scenario.schema import Scenario

VEHICLES = 4096


def least_s(work, repeats):
    """For one call, in the quickest of five rounds. All threads count."""
    rounds = []
    for _ in range(5):
        began = time.process_time()
        for _ in range(repeats):
            work()
        rounds.append((time.process_time() - began) / repeats)
    return min(rounds)


def batch():
    rng, n = np.random.default_rng(0), VEHICLES
    state = rng.normal(0, 0.2, (n, rotors.STATE_SIZE))
    state[:, rotors.ATTITUDE] = 1
    state[:, 6:10] /= np.linalg.norm(state[:, 6:10], axis=1, keepdims=True)
    setpoints, gains = (
        rng.normal(0, 2, (n, cascade.SETPOINT_SIZE)),
        cascade.gains_row(DEFAULTS, Scenario().airframe).repeat(n, axis=0),
    )
    airframes = np.tile(rotors.airframe_row(Scenario().airframe), (n, 1))
    memory, motors, spin, wind, wrench = (np.zeros((n, size)) for size in (cascade.MEMORY_SIZE, 4, 4, 3, 6))

    def step():
        cascade.step_cascade(state, setpoints, gains, memory, motors)
        rotors.step_rotors(state, motors, wind, airframes, spin, wrench)

    print(f"cascade and rotors, {n} vehicles: {least_s(step, 50) / n * 1e6:.2f} µs a vehicle-step")


def tick(link):
    scenario = Scenario(autopilot={"link": link})
    drone = Drone(scenario, np.zeros(2), 0.0)
    with closing(drone.body), closing(make_autopilot(scenario, drone)) as autopilot:
        autopilot.launch(10.0)

        def step():
            autopilot.command(Setpoint((drone.t_us / 1e6 % 3, 0.0, 0.0), "ned", down_m=-10.0, gimbal=(-0.5, 0.0)))
            for _ in range(5):
                drone.step(autopilot.motors())
                drone.body.touching()
            autopilot.telemetry()

        print(f"a tick, {link}: {least_s(step, 500) * 1e3:.2f} ms")


if __name__ == "__main__":
    batch()
    tick("direct")
    tick("mavsdk")
    print(f"load average {os.getloadavg()[0]:.1f}")
