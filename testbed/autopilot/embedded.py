"""The embedded autopilot, handed its setpoints directly."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from testbed.autopilot.commander import Commander
from testbed.controllers.geometry import Array, Quaternion, from_rotation_vector, multiply, wrap
from testbed.controllers.types import Setpoint, VehicleState
from testbed.flight.drone import STEP_US, Drone
from testbed.flight.wander import Wander
from testbed.scenario.schema import Scenario
from testbed.seeds import stream
from testbed.tracker.errors import CouldNotFinishError

SETTLE_S = 1.5
ERROR_PERIODS_S = (1.5, 40.0)
JITTER = 0.1  # the share of each error that is new in every message
STEEPEST_GIMBAL = math.radians(89)  # straight down, a quaternion no longer tells yaw from roll


def on_the_wire(setpoint: Setpoint) -> Setpoint:
    """Rounded to steps that survive MAVLink's floats and MAVSDK's degrees, so that both routes fly the same."""

    def rounded(value: float) -> float:
        return round(value * 1024) / 1024

    def heading(angle: float) -> float:
        return min(max(rounded(wrap(angle)), -3216 / 1024), 3216 / 1024)  # clear of the cut at pi

    (x, y, z), (ax, ay, az), gimbal = setpoint.velocity, setpoint.acceleration, setpoint.gimbal
    common = Setpoint(
        (rounded(x), rounded(y), rounded(z)),
        gimbal=gimbal and (rounded(min(max(gimbal[0], -STEEPEST_GIMBAL), STEEPEST_GIMBAL)), heading(gimbal[1])),
    )
    if setpoint.frame == "body":
        return replace(common, yaw_rate=rounded(min(max(setpoint.yaw_rate, -100), 100)))
    down_m = None if setpoint.down_m is None else rounded(setpoint.down_m)
    acceleration = rounded(ax), rounded(ay), rounded(az)
    return replace(common, frame="ned", yaw=heading(setpoint.yaw), acceleration=acceleration, down_m=down_m)


class EmbeddedAutopilot:
    def __init__(self, scenario: Scenario, drone: Drone) -> None:
        self._drone, self.commander = drone, Commander(drone, scenario.autopilot.parameters)
        settings = scenario.telemetry
        self._delay_steps = round(settings.latency_ms * 1000 / STEP_US)
        angle = math.radians(settings.attitude_noise_deg)
        self._sigma = np.repeat((settings.position_noise_m, settings.velocity_noise_mps, angle), 3)
        self._rng = stream(scenario.seed, "telemetry")
        self._error = Wander(self._sigma, ERROR_PERIODS_S, self._rng)

    @property
    def mode(self) -> str:
        return self.commander.mode

    @property
    def limited(self) -> bool:
        return self.commander.limited

    def launch(self, height_m: float) -> None:
        self.commander.set_parameter("MIS_TAKEOFF_ALT", float(np.float32(height_m)))
        self.commander.arm(True)
        self.commander.set_mode("takeoff")
        self._climb(height_m)
        self.commander.set_offboard(Setpoint())
        self.commander.set_mode("offboard")

    def _climb(self, height_m: float) -> None:
        drone = self._drone
        while self.mode == "takeoff":
            drone.step(self.motors())
        settled_us, deadline_us = drone.t_us + SETTLE_S * 1e6, drone.t_us + 30e6
        while drone.t_us < settled_us or abs(drone.body.state[0, 2] + height_m) > 0.3:
            if drone.t_us > deadline_us:
                raise CouldNotFinishError(
                    "The drone cannot hold its take-off height. Check the airframe, gains and wind."
                )
            drone.step(self.motors())

    def telemetry(self) -> VehicleState:
        """Late and noisy, in MAVLink's 32-bit floats."""
        true = self._drone.history[-1 - self._delay_steps]
        error = self._error.at(true.t_us / 1e6) + JITTER * self._sigma * self._rng.standard_normal(9)
        tilt = from_rotation_vector(*error[6:].tolist())
        motion = (np.concatenate((true.position, true.velocity)) + error[:6]).astype(np.float32).astype(float)
        gimbal = true.gimbal and _single(multiply(tilt, true.gimbal))
        return VehicleState(true.t_us / 1e6, motion[:3], motion[3:], _single(multiply(tilt, true.attitude)), gimbal)

    def command(self, setpoint: Setpoint) -> None:
        self.commander.set_offboard(on_the_wire(setpoint))

    def motors(self) -> Array:
        return self.commander.step()

    def describe(self) -> dict[str, str]:
        return {"name": "embedded", "link": "direct"}

    def keep_logs(self, folder: Path) -> None:
        pass

    def close(self) -> None:
        pass


def _single(q: Quaternion) -> Quaternion:
    w, x, y, z = np.array(q, np.float32).tolist()
    return w, x, y, z
