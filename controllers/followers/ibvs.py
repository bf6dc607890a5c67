"""The classic baseline: image-based visual servoing, a PID loop from the newest box to the body's velocity.

The box is first turned into a level virtual camera by the attitude at its time stamp. With the newest attitude instead,
a fixed camera's nodding makes the loop unstable at any real delay. It keeps no estimate of the target,
but stops when the stack's estimator gives the target up.
With a range finder it follows the ground beneath it, and takes that ground's slope to go on as far as the target.
"""

import math
from dataclasses import dataclass

import numpy as np

from testbed.controllers.estimation.carried import short_m
from testbed.controllers.estimation.poses import PoseHistory
from testbed.controllers.types import Mission, Setpoint, Situation
from testbed.core.geometry import multiply, reach_to_ground, to_matrix, wrap

BLIND_S = 3.0  # it keeps its speed for this long without a box, then stops
DERIVATIVE_LAG_S = 0.1
HEIGHT_GAIN = 1.0
GIMBAL_GAIN = 4.0
MAX_YAW_RATE = math.radians(120)
GROUND_LAG_S, SLOPE_OVER_M, STEEPEST = 0.3, 10.0, 0.3


@dataclass
class _Pid:
    p: float
    i: float
    d: float
    integral: float = 0.0
    lagging: float | None = None

    def step(self, error: float, dt_s: float, low: float, high: float, fed: float = 0.0) -> float:
        rate = 0.0 if self.lagging is None else (error - self.lagging) / (DERIVATIVE_LAG_S + dt_s)
        self.lagging = error - rate * DERIVATIVE_LAG_S
        output = fed + self.p * error + self.integral + self.d * rate
        if (output < high or error < 0) and (output > low or error > 0):  # no wind-up against a limit
            self.integral += self.i * error * dt_s
        return min(max(output, low), high)


class _Ground:
    """Beneath the drone. Without a range finder, it is level at the height of home."""

    def __init__(self, short_m: float) -> None:
        self.down_m = self.slope = 0.0  # the slope is uphill along the way that is flown
        self._short_m, self._sure_m = short_m, 0.0  # the second is by the last return that was not short
        self._read_s: float | None = None

    def step(self, now: Situation, speed_mps: float) -> None:
        reading, vehicle = now.range_finder, now.vehicle
        if reading is None:  # there is none, or the stack has found that its short returns were not of the ground
            self.down_m, self.slope = self._sure_m, 0.0
        if reading is None or math.isnan(reading.metres) or reading.t_s == self._read_s:
            return
        seen_m = float(vehicle.position[2] + reading.metres * to_matrix(vehicle.attitude)[2, 2])
        dt_s = math.inf if self._read_s is None else reading.t_s - self._read_s
        self._read_s, self._sure_m = reading.t_s, self._sure_m if reading.metres < self._short_m else seen_m
        if dt_s > BLIND_S:
            self.down_m, self.slope = seen_m, 0.0
            return
        rise_m, way_m = (self.down_m - seen_m) * dt_s / (GROUND_LAG_S + dt_s), speed_mps * dt_s
        self.down_m -= rise_m
        self.slope += (math.copysign(1, way_m) * rise_m - self.slope * abs(way_m)) / (SLOPE_OVER_M + abs(way_m))
        self.slope = min(max(self.slope, -STEEPEST), STEEPEST)


class Ibvs:
    def __init__(
        self,
        mission: Mission,
        range_p: float = 0.31,
        range_i: float = 0.011,
        range_d: float = 1.28,
        yaw_p: float = 0.89,
        yaw_i: float = 0.028,
        max_step_mps: float = 3.1,
        sideways: float = 1.0,
        smoothing_s: float = 0.065,
        speed_leak: float = 0.044,
    ) -> None:
        """The range loop adds to the drone's own speed, less the share `speed_leak` of it.

        `max_step_mps` bounds the speed asked for above or below the present one, and so a fixed camera's tilt.
        """
        self._poses, self._smoothing_s = PoseHistory(mission), smoothing_s
        self._error_m, self._ground, self._kept = 0.0, _Ground(short_m(mission)), 1 - min(speed_leak, 1.0)
        self._mission, self._max_step, self._sideways = mission, max_step_mps, sideways
        self._range = _Pid(range_p, range_i, range_d)
        self._yaw = _Pid(yaw_p, yaw_i, 0.0)
        self._pitch = -math.atan2(mission.height_m, mission.distance_m)
        self._blind_s = self._coast_mps = 0.0

    def step(self, now: Situation) -> Setpoint:
        mission, vehicle, box = self._mission, now.vehicle, now.sighting.box
        self._poses.add(vehicle)
        cos, sin, ground = math.cos(vehicle.yaw), math.sin(vehicle.yaw), self._ground
        speed = float(vehicle.velocity[:2] @ (cos, sin))
        ground.step(now, speed)
        wanted_m = max(mission.height_m + ground.slope * mission.distance_m, mission.height_m / 2)  # above that ground
        too_low_m = wanted_m + float(vehicle.position[2]) - ground.down_m
        climb = 0.0 if mission.target_flies else HEIGHT_GAIN * too_low_m + ground.slope * speed
        if box is None or now.target.given_up:
            self._blind_s += now.dt_s
            self._range.lagging = None
            if self._blind_s > BLIND_S or now.target.given_up:
                self._coast_mps = self._range.integral = 0.0
            return Setpoint((self._coast_mps, 0.0, -climb), phase="coast" if self._coast_mps else "hold")
        self._blind_s, self._coast_mps = 0.0, speed
        camera = multiply(self._poses.at(now.sighting.t_s).attitude, now.mount_turn)
        north, east, down = (to_matrix(camera) @ mission.camera.ray(np.array(box.center))).tolist()
        level = math.hypot(north, east)
        if mission.target_flies:
            depth_m = mission.target_size_m * mission.camera.focal_px / math.sqrt(box.width * box.height)
            climb = HEIGHT_GAIN * (mission.height_m - mission.target_height_m / 2 - depth_m * down)
        else:
            depth_m = reach_to_ground(-wanted_m, max(down + ground.slope * level, 0.05), mission.target_height_m)
        error_m = min(depth_m * level - mission.distance_m, mission.distance_m)
        self._error_m += (error_m - self._error_m) * now.dt_s / (self._smoothing_s + now.dt_s)
        bounds = max(speed - self._max_step, -mission.max_speed_mps), min(speed + self._max_step, mission.max_speed_mps)
        forward = self._range.step(self._error_m, now.dt_s, *bounds, self._kept * speed)
        off_centre = wrap(math.atan2(east, north) - vehicle.yaw)
        self._pitch += min(1.0, GIMBAL_GAIN * now.dt_s) * (-math.atan2(down, level) - self._pitch)
        return Setpoint(
            (forward, self._sideways * off_centre * mission.distance_m, -climb),
            yaw_rate=self._yaw.step(off_centre, now.dt_s, -MAX_YAW_RATE, MAX_YAW_RATE),
            gimbal=(self._pitch, vehicle.yaw),
            limited=forward in bounds,
        )
