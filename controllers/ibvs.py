"""The classic baseline: image-based visual servoing, a PID loop from the newest box to the body's velocity.

The box is first turned into a level, forward-looking virtual camera with the newest attitude, as is usual on
multirotors. It keeps no estimate of the target, and takes no account of delay.
"""

import math
from dataclasses import dataclass

import numpy as np

from testbed.controllers.geometry import to_matrix, wrap
from testbed.controllers.types import Mission, Setpoint, Situation

BLIND_S = 3.0  # it keeps its speed for this long without a box, then stops
DERIVATIVE_LAG_S = 0.1
HEIGHT_GAIN = 1.0
GIMBAL_GAIN = 4.0


@dataclass
class _Pid:
    p: float
    i: float
    d: float
    limit: float
    integral: float = 0.0
    lagging: float | None = None

    def step(self, error: float, dt_s: float) -> float:
        self.integral = min(max(self.integral + self.i * error * dt_s, -self.limit), self.limit)
        rate = 0.0 if self.lagging is None else (error - self.lagging) / (DERIVATIVE_LAG_S + dt_s)
        self.lagging = error - rate * DERIVATIVE_LAG_S
        return min(max(self.p * error + self.integral + self.d * rate, -self.limit), self.limit)


class Ibvs:
    def __init__(
        self,
        mission: Mission,
        range_p: float = 0.9,
        range_i: float = 0.15,
        range_d: float = 0.3,
        yaw_p: float = 2.0,
        yaw_i: float = 0.2,
    ) -> None:
        self._mission = mission
        self._range = _Pid(range_p, range_i, range_d, mission.max_speed_mps)
        self._yaw = _Pid(yaw_p, yaw_i, 0.0, math.radians(120))
        self._pitch = -math.atan2(mission.height_m, mission.distance_m)
        self._blind_s = self._forward = 0.0

    def step(self, now: Situation) -> Setpoint:
        mission, vehicle, box = self._mission, now.vehicle, now.sighting.box
        climb = 0.0 if mission.target_flies else HEIGHT_GAIN * (mission.height_m + float(vehicle.position[2]))
        if box is None:
            self._blind_s += now.dt_s
            self._range.lagging = None
            if self._blind_s > BLIND_S:
                self._forward = self._range.integral = 0.0
            return Setpoint((self._forward, 0.0, -climb), phase="coast" if self._forward else "hold")
        self._blind_s = 0.0
        north, east, down = (
            to_matrix(vehicle.camera(mission).attitude) @ mission.camera.ray(np.array(box.center))
        ).tolist()
        level = math.hypot(north, east)
        if mission.target_flies:
            depth_m = mission.target_size_m * mission.camera.focal_px / math.sqrt(box.width * box.height)
            climb = HEIGHT_GAIN * (mission.height_m - mission.target_height_m / 2 - depth_m * down)
        else:
            depth_m = (mission.height_m - mission.target_height_m / 2) / max(down, 0.05)
        self._forward = self._range.step(min(depth_m * level - mission.distance_m, mission.distance_m), now.dt_s)
        self._pitch += min(1.0, GIMBAL_GAIN * now.dt_s) * (-math.atan2(down, level) - self._pitch)
        return Setpoint(
            (self._forward, 0.0, -climb),
            yaw_rate=self._yaw.step(wrap(math.atan2(east, north) - vehicle.yaw), now.dt_s),
            gimbal=(self._pitch, vehicle.yaw),
            limited=abs(self._forward) >= mission.max_speed_mps,
        )
