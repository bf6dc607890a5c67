"""A pilot that knows the world, the target's future and where the drone really is. It shows that a chase can be flown.

Its setpoints go through the envelope and the autopilot, to the scenario's airframe in the scenario's wind.
"""

import math
from typing import ClassVar

import numpy as np

from testbed.batch.hunt.planner import Plan, Planner
from testbed.controllers.types import Mission, Setpoint, Situation
from testbed.loop.simulation import Simulation

PILOT = f"{__name__}:Pilot"
GAINS_PER_S, TILT_LAG_S, GIMBAL_LAG_S = np.array((3.0, 3.0, 2.5)), 0.15, 0.15
DAMPING, BRAKED = np.array((0.9, 0.9, 0.2)), 1.2  # PX4 takes a fifth of the acceleration off what it is asked for


class Pilot:
    reads_depth = False
    simulation: ClassVar[Simulation | None] = None  # the truth, which the run hands over after each step

    def __init__(self, mission: Mission, width: int) -> None:
        self._width = width
        self._plan: Plan | None = None
        Pilot.simulation = None

    def step(self, now: Situation) -> Setpoint:
        if not (simulation := self.simulation):
            return Setpoint()
        true, world = simulation.tick.drone, simulation.world
        if not self._plan:
            self._plan = Planner(simulation.scenario, world, simulation.mission).plan(true.position, self._width)
        position, velocity, _ = self._plan.at(now.t_s)
        ahead = np.mean([self._plan.at(now.t_s + share * TILT_LAG_S)[2] for share in (0, 0.5, 1, 1.5, 2)], axis=0)
        later_s = now.t_s + GIMBAL_LAG_S
        north, east, down = world.cast.at(later_s, 1)[0].centre - true.position - true.velocity * GIMBAL_LAG_S
        return Setpoint(
            velocity=velocity + GAINS_PER_S * (position - true.position) + DAMPING * (velocity - true.velocity),
            frame="ned",
            yaw=math.atan2(east, north),
            acceleration=BRAKED * ahead + simulation.scenario.airframe.drag_per_s * velocity * (1, 1, 0),
            gimbal=(-math.atan2(down, math.hypot(north, east)), math.atan2(east, north)),
        )


def tell_the_truth(simulation: Simulation) -> None:
    """For a run's `watch`."""
    Pilot.simulation = simulation
