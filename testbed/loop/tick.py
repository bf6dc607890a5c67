"""The truth at a control tick, for scores and rewards. Nothing that flies sees it."""

import math
from dataclasses import dataclass

from testbed.autopilot.seam import Autopilot
from testbed.core.geometry import Intrinsics, Pose, Quaternion
from testbed.flight.drone import Drone, Snapshot
from testbed.world.actors import Actor, Cast


@dataclass(frozen=True)
class Tick:
    t_s: float
    drone: Snapshot
    camera: Quaternion
    target: Actor
    in_view: bool
    centring_error: float  # rad
    clearance_m: float
    effort: float
    mode: str
    limited: bool

    @property
    def range_m(self) -> float:
        return math.dist(self.drone.position[:2], self.target.position[:2])

    @property
    def height_m(self) -> float:
        return float(self.target.position[2] - self.drone.position[2])


def measure_tick(t_s: float, drone: Drone, cast: Cast, lens: Intrinsics, autopilot: Autopilot) -> Tick:
    """Also moves the actors in the physics world to where they now are."""
    actors, state = cast.at(t_s), drone.history[-1]
    drone.body.surround(actors)
    camera = drone.camera_attitude(state)
    seen = Pose(state.position, camera).to_local(actors[0].centre)
    in_view, error = bool(lens.contains(lens.project(seen))), math.atan2(math.hypot(seen[1], seen[2]), seen[0])
    effort = float((drone.commands**2).sum()) / 4
    return Tick(
        t_s,
        state,
        camera,
        actors[0],
        in_view,
        error,
        drone.body.clearance_m(),
        effort,
        autopilot.mode,
        autopilot.limited,
    )
