"""The whole aircraft, stepped on the simulated clock."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from testbed.core.earth import Place
from testbed.core.geometry import Array, Quaternion, from_euler, multiply, slerp, turn_between
from testbed.core.seeds import stream
from testbed.flight.body import Body
from testbed.flight.compiled import inlined
from testbed.flight.gimbal import Gimbal
from testbed.flight.rotors import STEP_S, airframe_row, step_rotors
from testbed.flight.wander import Wander
from testbed.scenario.schema import PHYSICS_HZ, Scenario
from testbed.world.ground import FLAT, Ground
from testbed.world.solids import NOTHING, Solids

STEP_US = 1_000_000 // PHYSICS_HZ
GUST_PERIODS_S = (1.0, 20.0)
SPARE = 8  # snapshots kept beyond the telemetry's delay
WIND_EVERY_US = 20_000
WIND_FULL_ABOVE_M = 3.0  # it fades to nothing at the ground


class Snapshot(NamedTuple):
    """The true state after a step."""

    t_us: int
    position: Array
    velocity: Array
    attitude: Quaternion
    gimbal: Quaternion | None


def make_wind(scenario: Scenario) -> tuple[Array, Wander]:
    """Its steady part and its gusts, well above the ground."""
    wind, source = scenario.world.wind, math.radians(scenario.world.wind.from_deg)
    gusts = Wander(wind.gust_mps * np.array((1, 1, 0.4)), GUST_PERIODS_S, stream(scenario.seed, "gusts"))
    return -wind.speed_mps * np.array((math.cos(source), math.sin(source), 0)), gusts


@inlined
def wind_share(down_m: float) -> float:
    return min(1.0, -down_m / WIND_FULL_ABOVE_M)


class Drone:
    def __init__(
        self,
        scenario: Scenario,
        north_east: Array,
        yaw: float,
        solids: Solids = NOTHING,
        ground: Ground = FLAT,
        place: Place | None = None,
    ) -> None:
        self.place = place  # on the earth, of the world's origin
        camera, follow = scenario.camera, scenario.follow
        self.t_us = 0  # since the autopilot was switched on
        self.chase_began_us: float = math.inf
        self.airframe, rotors = scenario.airframe, len(scenario.airframe.places)
        self.body = Body(scenario.airframe, north_east, yaw, solids, ground)
        self.gimbal = None
        self._mount = from_euler(0, math.radians(camera.pitch_deg), 0)
        if camera.mount == "gimbal":
            self.gimbal = Gimbal(camera, -math.atan2(follow.height_m, follow.distance_m), yaw)
        self._steady_wind, self._gusts = make_wind(scenario)
        self._first_gust = self._gusts.at(0.0)
        self._airframe, self._wind = airframe_row(scenario.airframe)[None], np.zeros((1, 3))
        self._spin, self._wrench = np.zeros((1, rotors)), np.zeros((1, 6))
        self.commands: Array = np.zeros((1, rotors))
        oldest_s = (scenario.telemetry.latency_ms + scenario.telemetry.attitude_lag_ms) / 1000
        self.history: deque[Snapshot] = deque(maxlen=math.ceil(oldest_s / STEP_S) + SPARE)
        self._remember()

    def start_chase(self) -> None:
        self.chase_began_us = self.t_us

    @property
    def chase_s(self) -> float:
        """The chase's clock. Gusts and faults follow it, so they do not depend on how long the take-off took."""
        return (self.t_us - self.chase_began_us) / 1e6

    def step(self, commands: Array) -> None:
        """`commands` has shape (1, rotors), each from 0 to 1."""
        if self.t_us % WIND_EVERY_US == 0:
            gust = self._gusts.at(self.chase_s) if self.chase_s > 0 else self._first_gust
            self._wind[0] = wind_share(-self.body.height_m()) * (self._steady_wind + gust)
        self.commands = commands
        step_rotors(self.body.state, commands, self._wind, self._airframe, self._spin, self._wrench)
        self.body.step(self._wrench)
        self.t_us += STEP_US
        self._remember()

    def _remember(self) -> None:
        state = self.body.state[0].copy()
        w, x, y, z = self.body.values[6:10]
        if self.gimbal:
            self.gimbal.step((w, x, y, z))
        gimbal = self.gimbal.attitude if self.gimbal else None
        self.history.append(Snapshot(self.t_us, state[:3], state[3:6], (w, x, y, z), gimbal))

    def camera_attitude(self, snapshot: Snapshot) -> Quaternion:
        return snapshot.gimbal or multiply(snapshot.attitude, self._mount)

    def camera_at(self, t_us: int) -> tuple[Array, Quaternion, Array, Array]:
        """Position, attitude, velocity and turn rate at an instant within the last step."""
        before, after = self.history[-2], self.history[-1]
        share = (t_us - before.t_us) / STEP_US
        first, second = self.camera_attitude(before), self.camera_attitude(after)
        position = before.position + (after.position - before.position) * share
        return position, slerp(first, second, share), after.velocity, np.array(turn_between(first, second)) / STEP_S
