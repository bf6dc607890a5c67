"""AirSim's move calls, as setpoints for the autopilot. Positions are from the vehicle's start; yaw is in degrees."""

import asyncio
import math
from collections.abc import Callable, Iterator
from itertools import count, takewhile

import numpy as np

from testbed.airsim.server.checks import within
from testbed.airsim.server.simulator import Simulator
from testbed.airsim.server.vehicle import TICK_S, Move, Vehicle
from testbed.controllers.types import Setpoint
from testbed.core.geometry import Array, from_euler, to_matrix, wrap
from testbed.flight.rotors import GRAVITY

YawMode = tuple[bool, float]  # whether it is a rate, and its value
KEEP_YAW: YawMode = (True, 0.0)
FORWARD_ONLY = 1
TAKEOFF_M, TAKEOFF_MPS, LANDING_MPS, HOME_MPS = 2.0, 1.5, 0.7, 5.0
BRAKE_MPS2, APPROACH_PER_S = 1.5, 0.7
ARRIVED_M, STILL_MPS, STILL_RAD_PER_S = 0.2, 0.3, 0.1
HOVER_THROTTLE = 0.59  # SimpleFlight's
DAMPED = 1.2  # the velocity loop's D term takes this factor out of an acceleration that is fed forward
Pending = asyncio.Future[bool]


def _ticks(seconds: float) -> Iterator[int]:
    return takewhile(lambda tick: (tick + 0.5) * TICK_S < seconds, count())


class Moves:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator

    @property
    def _vehicle(self) -> Vehicle:
        return self._simulator.vehicle

    def _begin(self, move: Move, *numbers: float) -> Pending:
        """The reply comes when the move ends."""
        within("Each position, speed and angle", numbers)
        pending: Pending = asyncio.get_running_loop().create_future()
        self._vehicle.begin(move, lambda arrived: None if pending.done() else pending.set_result(arrived))
        return pending

    def _setpoint(
        self, velocity: Array, yaw: YawMode, drivetrain: int = 0, z: float | None = None, push: Array | None = None
    ) -> Setpoint:
        vehicle, (is_rate, degrees), (north, east, down) = self._vehicle, yaw, velocity.tolist()
        if is_rate:  # the heading may not run away from a vehicle that cannot turn that fast
            lead = wrap(vehicle.heading - vehicle.yaw) + math.radians(degrees) * TICK_S
            vehicle.heading = vehicle.yaw + min(max(lead, -1.5), 1.5)
        elif drivetrain != FORWARD_ONLY:
            vehicle.heading = math.radians(degrees)
        elif math.hypot(north, east) > 0.05:
            vehicle.heading = math.atan2(east, north) + math.radians(degrees)
        down_m = None if z is None else z + vehicle.start[2]
        x, y, up = (0.0, 0.0, 0.0) if push is None else push.tolist()
        return Setpoint((north, east, down), "ned", yaw=vehicle.heading, acceleration=(x, y, up), down_m=down_m)

    def by_velocity(self, holds_z: bool, in_body: bool) -> Callable[..., Pending]:
        """A body-frame velocity is turned once, by the yaw at the call, as in AirSim."""

        def call(vx: float, vy: float, third: float, seconds: float, drivetrain: int, yaw: YawMode) -> Pending:
            velocity = to_matrix(from_euler(0, 0, self._vehicle.yaw * in_body)) @ (vx, vy, 0 if holds_z else third)

            def move() -> Move:
                for _ in _ticks(seconds):
                    yield self._setpoint(velocity, yaw, drivetrain, third if holds_z else None)
                return True

            return self._begin(move(), vx, vy, third, yaw[1])

        return call

    def by_attitude(self, holds_z: bool, yaw_is_rate: bool) -> Callable[..., Pending]:
        """Angles are in radians. The autopilot is asked for the acceleration that this tilt and throttle would give."""

        def call(roll: float, pitch: float, yaw: float, fourth: float, seconds: float) -> Pending:
            within("Roll and pitch", (roll, pitch), -1.4, 1.4)

            def move() -> Move:
                for _ in _ticks(seconds):
                    down = to_matrix(from_euler(roll, pitch, self._vehicle.yaw))[:, 2]
                    climb = 0.0 if holds_z else GRAVITY * (1 - down[2] * min(max(fourth, 0), 1) / HOVER_THROTTLE)
                    push = np.r_[-GRAVITY * down[:2] / down[2], climb]
                    push[:2] += (DAMPED - 1) * self._vehicle.kinematics()["linear_acceleration"][:2]
                    velocity = self._vehicle.velocity * (1, 1, not holds_z)
                    yield self._setpoint(
                        velocity, (yaw_is_rate, math.degrees(yaw)), 0, fourth if holds_z else None, push
                    )
                return True

            return self._begin(move(), yaw, fourth)

        return call

    def _along(self, path: list[Array], speed_mps: float, timeout_s: float, drivetrain: int, yaw: YawMode) -> Move:
        """Steers at a point a little ahead on the line, and brakes to stop at its end."""
        vehicle = self._vehicle
        corners = np.array([vehicle.own_pose().position, *path])
        along_m = np.r_[0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum()]
        ahead_m, lead_m = 0.0, max(1.0, 0.6 * speed_mps)
        for _ in _ticks(timeout_s):
            position = vehicle.own_pose().position
            gap = np.array([np.interp(ahead_m, along_m, axis) for axis in corners.T]) - position
            gap_m = math.hypot(*gap)
            left_m = gap_m + along_m[-1] - ahead_m
            if left_m < ARRIVED_M and math.hypot(*vehicle.velocity) < STILL_MPS:
                return True
            ahead_m = min(ahead_m + max(lead_m - gap_m, 0), along_m[-1])
            pace = min(speed_mps, math.sqrt(2 * BRAKE_MPS2 * left_m), APPROACH_PER_S * left_m)
            settling = drivetrain == FORWARD_ONLY and left_m < 1  # or it would turn to face each small correction
            yield self._setpoint(gap * pace / (gap_m + 1e-9), KEEP_YAW if settling else yaw, drivetrain)
        return False

    def on_path(
        self, path: list[Array], speed_mps: float, timeout_s: float, drivetrain: int, yaw: YawMode, *_lookahead: float
    ) -> Pending:
        within("The speed", speed_mps, 1e-3)
        return self._begin(self._along(path, speed_mps, timeout_s, drivetrain, yaw), *np.ravel(path), yaw[1])

    def to_position(
        self, x: float, y: float, z: float, speed_mps: float, timeout_s: float, drivetrain: int, yaw: YawMode, *_: float
    ) -> Pending:
        return self.on_path([np.array((x, y, z))], speed_mps, timeout_s, drivetrain, yaw)

    def to_z(self, z: float, speed_mps: float, timeout_s: float, yaw: YawMode, *_lookahead: float) -> Pending:
        return self.on_path([np.r_[self._vehicle.own_pose().position[:2], z]], speed_mps, timeout_s, 0, yaw)

    def takeoff(self, timeout_s: float) -> Pending:
        return self.to_z(self._vehicle.own_pose().position[2] - TAKEOFF_M, TAKEOFF_MPS, timeout_s, KEEP_YAW)

    def go_home(self, timeout_s: float) -> Pending:
        """Level to above the start, and then down to it."""
        above = np.array((0, 0, self._vehicle.own_pose().position[2]))
        return self.on_path([above, np.zeros(3)], HOME_MPS, timeout_s, 0, KEEP_YAW)

    def land(self, timeout_s: float) -> Pending:
        def move() -> Move:
            for _ in _ticks(timeout_s):
                if not self._vehicle.in_air and abs(self._vehicle.velocity[2]) < 0.1:
                    self._vehicle.cut_motors()
                    return True
                yield self._setpoint(np.array((0, 0, LANDING_MPS)), KEEP_YAW)
            return False

        return self._begin(move())

    def _until(self, done: Callable[[], bool], yaw: YawMode, timeout_s: float) -> Move:
        for _ in _ticks(timeout_s):
            if done():
                return True
            yield self._setpoint(np.zeros(3), yaw)
        return False

    def hover(self) -> Pending:
        return self._begin(self._until(lambda: math.hypot(*self._vehicle.velocity) < STILL_MPS, KEEP_YAW, 10))

    def to_yaw(self, degrees: float, timeout_s: float, margin_deg: float) -> Pending:
        def turned() -> bool:
            settled = abs(self._vehicle.kinematics()["angular_velocity"][2]) < STILL_RAD_PER_S
            return settled and abs(wrap(self._vehicle.yaw - math.radians(degrees))) <= math.radians(margin_deg)

        return self._begin(self._until(turned, (False, degrees), timeout_s), degrees)

    def by_yaw_rate(self, rate_dps: float, seconds: float) -> Pending:
        return self.by_velocity(holds_z=False, in_body=False)(0, 0, 0, seconds, 0, (True, rate_dps))
