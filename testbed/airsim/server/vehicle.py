"""The served multirotor: the testbed's airframe and PX4 cascade, under AirSim's rules of control."""

import math
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from testbed.airsim.frames import shifted
from testbed.airsim.server.checks import proper, within
from testbed.autopilot.commander import Commander
from testbed.controllers.types import Setpoint
from testbed.core.geometry import Array, Pose, to_euler, to_matrix
from testbed.flight.body import Body
from testbed.flight.drone import Drone
from testbed.flight.rotors import STEP_S
from testbed.scenario.schema import Scenario
from testbed.world.actors import Actor
from testbed.world.build import World

STEPS_A_TICK = 5
TICK_S = STEPS_A_TICK * STEP_S  # AirSim too repeats a command at 50 Hz
HOLD_GAIN_PER_S = 1.0
ON_GROUND_M = 0.1
Move = Generator[Setpoint, None, bool]  # a setpoint for each tick, and then whether it arrived


class _MovableBody(Body):
    def put(self, pose: Pose, velocity: Array, rates: Array) -> None:
        w, x, y, z = pose.attitude
        self._p.resetBasePositionAndOrientation(self._drone, pose.position, (x, y, z, w), **self._id)
        self._p.resetBaseVelocity(self._drone, velocity, to_matrix(pose.attitude) @ rates, **self._id)
        self._read()


class Vehicle:
    """Until it is told to fly it stays where it is put, as a camera does in AirSim's ComputerVision mode."""

    def __init__(self, scenario: Scenario, world: World) -> None:
        ground = world.home, world.cast.route.yaw[0], world.scenery.solids, world.ground
        self._drone = Drone(scenario, *ground)
        self._drone.body.close()
        self._drone.body = self._body = _MovableBody(scenario.airframe, *ground)
        self._commander = Commander(self._drone, scenario.autopilot.parameters)
        self.start = self.pose.position
        self.api_control = self.flying = self.hit_is_new = False
        self.hit: tuple[float, Array, str] | None = None  # when, where and what
        self._move: tuple[Move, Callable[[bool], None]] | None = None
        self._hold_at: Array | None = None
        self._change = np.zeros(6)  # of velocity and body rates, a second
        self._rest()

    @property
    def pose(self) -> Pose:
        """In the world."""
        w, x, y, z = self._body.state[0, 6:10].tolist()
        return Pose(self._body.state[0, :3].copy(), (w, x, y, z))

    @property
    def velocity(self) -> Array:
        return self._body.state[0, 3:6].copy()

    @property
    def yaw(self) -> float:
        return to_euler(self.pose.attitude)[2]

    @property
    def in_air(self) -> bool:
        return bool(self._body.height_m() > self._body.half_size_m[2] + ON_GROUND_M and not self._body.touching())

    def own_pose(self) -> Pose:
        return shifted(self.pose, -self.start)

    def kinematics(self) -> dict[str, Any]:
        pose = self.own_pose()
        return {
            "position": pose.position,
            "orientation": pose.attitude,
            "linear_velocity": self.velocity,
            "angular_velocity": self._body.state[0, 10:],
            "linear_acceleration": self._change[:3],
            "angular_acceleration": self._change[3:],
        }

    def set_pose(self, pose: Pose, _ignore_collision: bool) -> None:
        """The velocity is kept, as in AirSim."""
        self._body.put(proper(shifted(pose, self.start), self.pose), self.velocity, self._body.state[0, 10:])
        self._rest()

    def set_kinematics(self, state: dict[str, Any], _ignore_collision: bool) -> None:
        within("A velocity", (state["linear_velocity"], state["angular_velocity"]), -100, 100)
        pose = proper(Pose(state["position"] + self.start, state["orientation"]), self.pose)
        self._body.put(pose, state["linear_velocity"], state["angular_velocity"])
        self._rest()

    def set_wind(self, wind_mps: Array) -> None:
        within("The wind", wind_mps, -100, 100)
        self._drone._steady_wind = wind_mps

    def enable_control(self, on: bool) -> None:
        self.api_control = on
        if not on:
            self.cancel()

    def arm(self, armed: bool) -> bool:
        """Disarmed in the air, it falls."""
        self._commander.armed = armed
        if not armed:
            self.cancel()
        return True

    def cut_motors(self) -> None:
        self._commander.armed = False

    def begin(self, move: Move, done: Callable[[bool], None]) -> None:
        """A new move cancels the old one. Without API control a move does nothing and succeeds, as in AirSim."""
        if not self.api_control:
            done(True)
            return
        self.cancel()
        self._move, self.flying, self._commander.armed = (move, done), True, True

    def cancel(self, arrived: bool = False) -> None:
        if self._move:
            done, self._move = self._move[1], None
            self._hold_at = None
            done(arrived)

    def _rest(self) -> None:
        """Between moves it holds its heading, and the place where it comes to a stop."""
        self.heading = self.yaw
        self._hold_at = None

    def _holding(self) -> Setpoint:
        position = self.pose.position
        if self._hold_at is None and math.hypot(*self.velocity) < 0.5:
            self._hold_at = position
        north, east, down = ((position if self._hold_at is None else self._hold_at) - position) * HOLD_GAIN_PER_S
        return Setpoint((north, east, down), "ned", yaw=self.heading)

    def tick(self, t_s: float, actors: dict[str, Actor]) -> None:
        setpoint = None
        if self._move:
            try:
                setpoint = next(self._move[0])
            except StopIteration as end:
                self.cancel(end.value)
        commander, body = self._commander, self._body
        commander.set_offboard(setpoint or self._holding())
        if commander.mode != "offboard":
            commander.set_mode("offboard")
        body.surround(list(actors.values()))
        before = body.state[0].copy()
        for _ in range(STEPS_A_TICK):
            self._drone.step(commander.step())
            if body.touching():
                self._note_hit(t_s, actors)
        self._change = (body.state[0] - before)[np.r_[3:6, 10:13]] / TICK_S
        if not commander.armed and not self.in_air and math.hypot(*self.velocity) < 1e-3:
            self.flying, self._change = False, np.zeros(6)

    def _note_hit(self, t_s: float, actors: dict[str, Actor]) -> None:
        position = self.pose.position
        near = (name for name, each in actors.items() if math.dist(each.position, position) < each.model.radius_m + 0.5)
        self.hit = (
            t_s,
            position,
            "Ground" if self._body.height_m() < 2 * self._body.half_size_m[2] else next(near, "Buildings"),
        )
        self.hit_is_new = True

    def close(self) -> None:
        self.cancel()
        self._body.close()
