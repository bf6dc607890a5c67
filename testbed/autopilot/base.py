"""What all autopilots do alike: settle after take-off, start the chase's clock, and suffer the scenario's faults."""

import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from testbed.autopilot.faults import Faults, GpsError
from testbed.controllers.types import Setpoint, VehicleState
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Array, Quaternion, from_euler, from_rotation_vector, into_body, multiply, to_euler
from testbed.core.seeds import stream
from testbed.flight.drone import STEP_US, Drone, Snapshot
from testbed.flight.wander import Wander
from testbed.scenario.schema import Scenario

SETTLE_S = 1.5
SETTLED_M = 0.3
ERROR_PERIODS_S = (1.5, 40.0)
EKF_LAG_S = 1.7  # with which EKF2's position follows a drift of the receiver's, as measured
SLOWEST_CLIMB_MPS, SPARE_S = 0.4, 30.0
JITTER = 0.1  # the share of each error that is new in every message


class TurningSetpoint(Setpoint):
    """A velocity in the `ned` frame, with a yaw rate in place of a heading."""


class StateErrors(NamedTuple):
    """Of position, velocity and attitude. PX4 gets the receiver's, and the embedded autopilot EKF2's of them."""

    sigma: Array
    receiver: Wander
    estimate: Wander
    rng: np.random.Generator  # for the jitter


def state_errors(scenario: Scenario) -> StateErrors:
    """One seed gives every autopilot the same."""
    settings, rng = scenario.telemetry, stream(scenario.seed, "telemetry")
    angle = math.radians(settings.attitude_noise_deg)
    sigma = np.repeat((settings.position_noise_m, settings.velocity_noise_mps, angle), 3)
    receiver = Wander(sigma, ERROR_PERIODS_S, rng)
    return StateErrors(sigma, receiver, receiver.through_lag(np.repeat((EKF_LAG_S, 0, 0), 3)), rng)


class Autopilot(ABC):
    """Its public methods are all that the stepping core needs."""

    def __init__(self, scenario: Scenario, drone: Drone) -> None:
        self._drone, self._faults, settings = drone, Faults(scenario), scenario.telemetry
        self._delay_steps = round(settings.latency_ms * 1000 / STEP_US)
        self._sigma, self._receiver_error, self._error, self._rng = state_errors(scenario)
        self._last_state: VehicleState | None = None

    @property
    @abstractmethod
    def mode(self) -> str: ...

    @property
    @abstractmethod
    def limited(self) -> bool:
        """At its speed or tilt limit."""

    @abstractmethod
    def motors(self) -> Array:
        """The commands for the next physics step, shape (1, rotors)."""

    @abstractmethod
    def describe(self) -> dict[str, str]: ...

    @abstractmethod
    def _take_off(self, height_m: float) -> None:
        """Ends in offboard mode."""

    @abstractmethod
    def _receive(self) -> VehicleState: ...

    @abstractmethod
    def _deliver(self, setpoint: Setpoint) -> None: ...

    def launch(self, height_m: float, chase: bool = True) -> None:
        """Arm, take off and enter offboard mode, stepping the drone meanwhile. Then the chase's clock starts."""
        self._take_off(height_m)
        if chase:
            self._drone.start_chase()

    def telemetry(self) -> VehicleState:
        """What the onboard computer has of the vehicle's state, on the drone's clock."""
        if self._last_state is None or not self._faults.link_lost(self._drone.chase_s):
            self._last_state = self._receive()
        return self._last_state

    def command(self, setpoint: Setpoint) -> None:
        if isinstance(setpoint, TurningSetpoint):  # MAVSDK takes a yaw rate in body axes only
            heading = from_euler(0, 0, to_euler(self._drone.history[-1].attitude)[2])
            setpoint = Setpoint(
                into_body(heading, setpoint.velocity), "body", setpoint.yaw_rate, gimbal=setpoint.gimbal
            )
        if not self._faults.link_lost(self._drone.chase_s):
            self._deliver(setpoint)

    def keep_logs(self, folder: Path) -> None:  # noqa: B027
        """The flight is over: put any logs of its own into the run's folder."""

    def close(self) -> None:  # noqa: B027
        pass

    def _climb(self, height_m: float) -> None:
        drone, settled_us = self._drone, math.inf
        deadline_us = drone.t_us + (height_m / SLOWEST_CLIMB_MPS + SPARE_S) * 1e6
        while drone.t_us < settled_us or abs(drone.body.state[0, 2] + height_m) > SETTLED_M:
            if drone.t_us > deadline_us:
                raise CouldNotFinishError(
                    f"The drone cannot hold its take-off height of {height_m:g} m: it is at "
                    f"{-drone.body.state[0, 2]:.1f} m in {self.mode} mode. Check the airframe, gains and wind."
                )
            if self.mode != "takeoff":
                settled_us = min(settled_us, drone.t_us + SETTLE_S * 1e6)
            drone.step(self.motors())

    def _gps_error(self, usual: Wander) -> GpsError:
        """The usual drift of the position plus any fault. It stands still until the chase starts."""
        t_s = max(self._drone.chase_s, 0.0)
        fault = self._faults.gps_error(t_s) or GpsError(np.zeros(6), 0.0)
        fault.motion[:3] += usual.at(t_s)[:3]
        return fault

    def _blurred(self, true: Snapshot) -> VehicleState:
        """The state with the scenario's errors, in MAVLink's 32-bit floats."""
        t_s = max(true.t_us - self._drone.chase_began_us, 0) / 1e6
        error = self._error.at(t_s) + JITTER * self._sigma * self._rng.standard_normal(9)
        if fault := self._faults.gps_error(t_s):
            error[:6] += fault.motion
        tilt = from_rotation_vector(*error[6:].tolist())
        motion = (np.concatenate((true.position, true.velocity)) + error[:6]).astype(np.float32).astype(float)
        gimbal = true.gimbal and _single(multiply(tilt, true.gimbal))
        return VehicleState(true.t_us / 1e6, motion[:3], motion[3:], _single(multiply(tilt, true.attitude)), gimbal)


def _single(q: Quaternion) -> Quaternion:
    w, x, y, z = np.array(q, np.float32).tolist()
    return w, x, y, z
