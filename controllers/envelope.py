"""The limits that hold for any controller."""

import math
from dataclasses import replace

from testbed.controllers.types import Mission, Setpoint, Situation, VehicleState

CONTROLLER_SILENT_S = 0.5
FENCE_BRAKING_MPS2 = 2.0
FENCE_LAG_S = 0.7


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
