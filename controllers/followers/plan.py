"""From the acceleration and the height that a follower wants, to what the autopilot is sent.

The autopilot gets the velocity that the accelerations so far should have produced by now. Its own feedback then works
on wind alone, and its integrator does not wind up while the acceleration is limited.
"""

import math

import numpy as np

from testbed.controllers.envelope import AUTOPILOT_DAMPING, DRAG_ALLOWANCE, GRAVITY, LEVEL_GAIN, at_most_along
from testbed.controllers.types import Mission, Vector, VehicleState
from testbed.core.geometry import Array, Quaternion, multiply, to_euler, to_matrix

TILT_LAG_S = 0.28  # of PX4's attitude loop at its default gains
MOST_SLIP_MPS, MOST_SLIP_M = 2.5, 2.0  # between the planned and the real velocity, and height
MOST_DRAG = DRAG_ALLOWANCE - 0.002  # the envelope would take off any more that was fed forward at top speed
DRAG_LEARNT_IN_S, DRAG_LEARNT_OVER_MPS = 3.0, 5.0
DRAG_WATCHED_S = 2.0
HEIGHT_SETTLES_S, CLIMB_LAG_S = 1.2, 0.3


def at_most(vector: Array, length: float) -> Array:
    return vector * min(1.0, length / (math.hypot(*vector) + 1e-9))


class LevelPlan:
    def __init__(self, mission: Mission, drag_per_s: float) -> None:
        self._fastest_mps, self._told_per_s, self._drag_per_s = mission.max_speed_mps, drag_per_s, drag_per_s
        self._mission = mission
        self.velocity: Array = np.zeros(2)
        self.drag = np.zeros(2)  # tilt that is seen to go into drag and wind, as an acceleration
        self.acceleration = np.zeros(2)
        self._flown: Array | None = None
        self._overruled: Array | None = None

    def restart(self, vehicle: VehicleState) -> None:
        self.velocity, self.acceleration, self._flown = vehicle.velocity[:2], np.zeros(2), None

    def resume(self, vehicle: VehicleState, flown: Vector) -> None:
        """The envelope has flown that acceleration in place of the last one."""
        self.velocity, self._overruled = vehicle.velocity[:2], np.array(flown[:2])

    def watch(self, vehicle: VehicleState, dt_s: float) -> None:
        velocity, up = vehicle.velocity[:2], -to_matrix(vehicle.attitude)[:, 2]
        if self._flown is not None:
            unexplained = GRAVITY * up[:2] / max(-up[2], 0.3) - (velocity - self._flown) / dt_s
            self.drag += (unexplained - self.drag) * min(1.0, dt_s / DRAG_WATCHED_S)
        self._flown = velocity

    def keep_in_view(self, wanted: Array, ahead: Array, below: float, mount_turn: Quaternion, margin: float) -> Array:
        """A fixed camera tilts with every acceleration, so allow only the tilt that keeps the target in the picture.

        The target lies `ahead`, and by the angle `below` under the horizon.
        """
        camera, aside = self._mission.camera, np.array((-ahead[1], ahead[0]))
        centring = below + to_euler(multiply(self._mission.mount, mount_turn))[1]  # the forward tilt that centres it
        spare = max(math.atan(camera.height / 2 / camera.focal_px) - margin, 0.05)
        least, most = (
            GRAVITY * math.tan(min(max(centring + way * spare, -1.2), 1.2)) - float(self.drag @ ahead)
            for way in (-1, 1)
        )
        return np.asarray(
            min(max(float(wanted @ ahead), min(least, -1.0)), max(most, 1.0)) * ahead + (wanted @ aside) * aside
        )

    def advance(self, wanted: Array, velocity: Array, dt_s: float) -> tuple[float, float, float]:
        """By one step towards that acceleration. Returns the acceleration to feed forward."""
        flown, self._overruled = wanted if self._overruled is None else self._overruled, None
        self.acceleration += (flown - self.acceleration) * -math.expm1(-dt_s / TILT_LAG_S)
        slip = at_most(self.velocity + self.acceleration * dt_s - velocity, MOST_SLIP_MPS)
        self.velocity = at_most(planned := velocity + slip, self._fastest_mps)
        speed = math.hypot(*self.velocity) + 1e-9
        # A drone that keeps falling short of the plan has more drag than it was told, or a head wind.
        short = LEVEL_GAIN * float(slip @ self.velocity) / (speed * speed + DRAG_LEARNT_OVER_MPS**2)
        drag_per_s = self._drag_per_s + short * dt_s / DRAG_LEARNT_IN_S
        self._drag_per_s = min(max(drag_per_s, self._told_per_s / 2), 2 * self._told_per_s)

        drag, damped = self._drag_per_s * self.velocity, AUTOPILOT_DAMPING * self.acceleration
        fed = wanted - (planned - self.velocity) / dt_s + damped + drag
        most = LEVEL_GAIN * (MOST_DRAG * self._fastest_mps - speed)
        (north, east), (way_north, way_east) = fed.tolist(), (self.velocity / speed).tolist()
        north, east, _ = at_most_along(north, east, way_north, way_east, most)
        # The autopilot sets the thrust for the tilt that it asks for, which the body reaches only later.
        asked, reached = math.hypot(GRAVITY, *(north, east) - damped), math.hypot(GRAVITY, *self.acceleration + drag)
        return north, east, GRAVITY * (1 - reached / asked)


class HeightPlan:
    """Each new finding about the ground moves the wanted height by a step, which the drone should not feel."""

    def __init__(self, mission: Mission) -> None:
        self._bounds = -mission.max_climb_mps, mission.max_descent_mps
        self._down_m: float | None = None
        self._down_mps = 0.0

    def advance(self, wanted_m: float, wanted_mps: float, down_m: float, dt_s: float) -> tuple[float, float]:
        """The down to hold, and its rate."""
        planned_m = down_m if self._down_m is None else self._down_m
        rate = min(max(wanted_mps + (wanted_m - planned_m) / HEIGHT_SETTLES_S, self._bounds[0]), self._bounds[1])
        self._down_mps += (rate - self._down_mps) * -math.expm1(-dt_s / CLIMB_LAG_S)
        self._down_m = min(max(planned_m + self._down_mps * dt_s, down_m - MOST_SLIP_M), down_m + MOST_SLIP_M)
        return self._down_m, self._down_mps
