"""The onboard software after the tracker: the estimator, a controller, and the guards that hold for any controller."""

import math
from dataclasses import replace

from testbed.controllers.estimation.estimator import Estimator
from testbed.controllers.types import Controller, Mission, Setpoint, Sighting, Situation, VehicleState
from testbed.core.errors import BadInputError, CouldNotFinishError

CONTROLLER_SILENT_S = 0.5
TRACKER_SILENT_S = 1.5
STEADIED_S = 1.5
FENCE_BRAKING_MPS2 = 2.0
FENCE_LAG_S = 0.7


class Senses:
    """Turns telemetry and sightings into what a controller is told."""

    def __init__(self, mission: Mission, period_s: float, compensate: bool = True) -> None:
        self.estimator, self._period_s, self._compensate = Estimator(mission), period_s, compensate
        self._state: VehicleState | None = None
        self._sighting: Sighting | None = None
        self._heard_s = math.inf

    def add_state(self, state: VehicleState) -> None:
        """A wobble in the drone's position would pass for a manoeuvre of the target, so the velocity steadies it."""
        if last := self._state:
            dt_s = state.t_s - last.t_s
            reckoned = last.position + (last.velocity + state.velocity) / 2 * dt_s
            state = replace(state, position=state.position + (reckoned - state.position) * math.exp(-dt_s / STEADIED_S))
        self._state = state
        self.estimator.add_state(state)

    def add_sighting(self, sighting: Sighting, now_s: float) -> None:
        if not self._compensate:
            sighting = replace(sighting, t_s=now_s)
        self.estimator.add_sighting(sighting, now_s)
        self._sighting, self._heard_s = sighting, now_s

    def tracker_silent(self, now_s: float) -> bool:
        return now_s - self._heard_s > TRACKER_SILENT_S

    def situation(self, now_s: float) -> Situation:
        target = self.estimator.target(now_s)
        if target is None or self._sighting is None or self._state is None:
            raise CouldNotFinishError("The first box does not place the target in front of the camera.")
        return Situation(now_s, self._period_s, self._state, self._sighting, target, 1 / self._period_s)


class Guard:
    """MAVSDK repeats the last setpoint for ever, so stopping has to be commanded."""

    def __init__(self, mission: Mission) -> None:
        self._mission = mission
        self._last, self._last_s = Setpoint(phase="stop"), -math.inf

    def check(self, setpoint: Setpoint | None, now: Situation, tracker_silent: bool) -> Setpoint:
        if setpoint is not None:
            self._last, self._last_s = setpoint, now.t_s
        if tracker_silent or now.t_s - self._last_s > CONTROLLER_SILENT_S:
            return Setpoint(phase="stop")
        if self._last.frame == "rates":  # it asks for no velocity, so the present one is judged in its place
            north, east, down = now.vehicle.velocity.tolist()
            if self._fenced(Setpoint((north, east, down), "ned"), now.vehicle).limited:
                return self._fenced(Setpoint(gimbal=self._last.gimbal, limited=True), now.vehicle)
            return self._last
        return self._fenced(self._last, now.vehicle)

    def _fenced(self, setpoint: Setpoint, vehicle: VehicleState) -> Setpoint:
        """Slow down in time for the ceiling and the circle around home."""
        mission, (north, east, down) = self._mission, vehicle.position.tolist()
        x, y, z = setpoint.velocity
        radius_m = math.hypot(north - mission.home[0], east - mission.home[1])
        outward = math.atan2(east - mission.home[1], north - mission.home[0]) - vehicle.yaw * (setpoint.frame == "body")
        excess = x * math.cos(outward) + y * math.sin(outward) - _approach_mps(mission.max_radius_m - radius_m)
        if excess > 0:
            velocity = (x - excess * math.cos(outward), y - excess * math.sin(outward), z)
            setpoint = replace(setpoint, velocity=velocity, acceleration=(0.0, 0.0, 0.0), limited=True)
        climb_mps = _approach_mps(mission.max_height_m + down)
        if -z > climb_mps:
            setpoint = replace(setpoint, velocity=(*setpoint.velocity[:2], -climb_mps), limited=True)
        if setpoint.down_m is not None and -setpoint.down_m > mission.max_height_m:
            setpoint = replace(setpoint, down_m=-mission.max_height_m, limited=True)
        return setpoint


def _approach_mps(room_m: float) -> float:
    return min(room_m / (2 * FENCE_LAG_S), math.sqrt(2 * FENCE_BRAKING_MPS2 * max(room_m, 0)))


def _copied(now: Situation) -> Situation:
    """The arrays are the estimator's own and go into the record, and a controller may write into what it is given."""
    vehicle, target = now.vehicle, now.target
    vehicle = replace(vehicle, position=vehicle.position.copy(), velocity=vehicle.velocity.copy())
    motion = {name: getattr(target, name).copy() for name in ("position", "velocity", "acceleration")}
    return replace(now, vehicle=vehicle, target=replace(target, **motion))


def ask(controller: Controller, name: str, now: Situation) -> Setpoint | None:
    """One step of a controller, which is named if it misbehaves. PX4 itself would accept a NaN without a word."""
    try:
        setpoint = controller.step(_copied(now))
        valid = setpoint is None or (isinstance(setpoint, Setpoint) and setpoint.is_finite())
    except BadInputError:  # it has found that it does not suit this flight, and says so itself
        raise
    except (Exception, SystemExit) as error:  # exit() would look like success
        raise CouldNotFinishError(f"The controller '{name}' raised {type(error).__name__}: {error}") from error
    if not valid:
        raise CouldNotFinishError(f"The controller '{name}' returned {setpoint!r}, which is not a finite Setpoint.")
    return setpoint
