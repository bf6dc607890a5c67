"""What an agent sees, what its actions mean, and what it is rewarded for."""

import math

import numpy as np
from numpy.typing import NDArray

from testbed.controllers.geometry import to_euler, wrap
from testbed.controllers.types import Mission, Setpoint, Situation
from testbed.loop.tick import Tick

TRACK_SIZE, ACTION_SIZE = 15, 4
TRACK_BOUND = 5.0
MAX_CLIMB_MPS, MAX_YAW_RATE = 3.0, math.radians(120)
COLLISION_REWARD = -100.0


def track_vector(now: Situation, mission: Mission) -> NDArray[np.float32]:
    sighting, vehicle, camera = now.sighting, now.vehicle, mission.camera
    box = [0.0] * 6
    if sighting.box:
        x, y = sighting.box.center
        confidence = 1.0 if math.isnan(sighting.confidence) else sighting.confidence
        size = sighting.box.width / camera.width, sighting.box.height / camera.height
        box = [1.0, 2 * x / camera.width - 1, 2 * y / camera.height - 1, *size, confidence]
    roll, pitch, yaw = to_euler(vehicle.attitude)
    _, camera_pitch, camera_yaw = to_euler(vehicle.camera(mission).attitude)
    north, east, down = vehicle.velocity / mission.max_speed_mps
    velocity = north * math.cos(yaw) + east * math.sin(yaw), east * math.cos(yaw) - north * math.sin(yaw), down
    height = -vehicle.position[2] / mission.height_m - 1
    values = (*box, now.t_s - sighting.t_s, *velocity, height, roll, pitch, camera_pitch, wrap(camera_yaw - yaw))
    return np.clip(np.array(values, np.float32), -TRACK_BOUND, TRACK_BOUND)


def to_setpoint(action: NDArray[np.floating], now: Situation, mission: Mission) -> Setpoint:
    """A gimbal points itself at the onboard estimate of the target."""
    forward, right, down, turn = np.clip(action, -1, 1).tolist()
    north, east, below = (now.target.position - now.vehicle.position).tolist()
    return Setpoint(
        (forward * mission.max_speed_mps, right * mission.max_speed_mps, down * MAX_CLIMB_MPS),
        yaw_rate=turn * MAX_YAW_RATE,
        gimbal=(-math.atan2(below, math.hypot(north, east)), math.atan2(east, north)),
    )


def reward_terms(tick: Tick, mission: Mission, collided: bool) -> dict[str, float]:
    range_error = min(1.0, abs(tick.range_m / mission.distance_m - 1))
    height_error = min(1.0, abs(tick.height_m / mission.height_m - 1))
    return {
        "following": float(tick.in_view and max(range_error, height_error) <= 0.5),
        "range": -0.5 * range_error,
        "height": -0.25 * height_error,
        "centring": -0.25 * min(1.0, tick.centring_error),
        "collision": COLLISION_REWARD * collided,
    }
