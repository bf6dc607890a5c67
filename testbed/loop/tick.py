"""The truth at a control tick, for scores and rewards. Nothing that flies sees it."""

import math
from dataclasses import dataclass

from testbed.autopilot.base import Autopilot
from testbed.core.geometry import Intrinsics, Pose, Quaternion
from testbed.flight.drone import Drone, Snapshot
from testbed.world.actors import Actor


@dataclass(frozen=True)
class Tick:
    t_s: float
    drone: Snapshot
    camera: Quaternion
    target: Actor
    in_view: bool
    centring_error: float  # rad
    effort: float
    mode: str
    limited: bool
    ground_down_m: float  # below the drone

    @property
    def range_m(self) -> float:
        return math.dist(self.drone.position[:2], self.target.position[:2])

    @property
    def height_m(self) -> float:
        return float(self.target.position[2] - self.drone.position[2])


def measure_tick(t_s: float, drone: Drone, target: Actor, lens: Intrinsics, autopilot: Autopilot) -> Tick:
    state = drone.history[-1]
    camera = drone.camera_attitude(state)
    seen = Pose(state.position, camera).to_local(target.centre)
    return Tick(
        t_s=t_s,
        drone=state,
        camera=camera,
        target=target,
        in_view=bool(lens.contains(lens.project(seen))),
        centring_error=math.atan2(math.hypot(seen[1], seen[2]), seen[0]),
        effort=float((drone.commands**2).sum()) / drone.commands.size,
        mode=autopilot.mode,
        limited=autopilot.limited,
        ground_down_m=drone.body.values[2] + drone.body.height_m(),
    )
