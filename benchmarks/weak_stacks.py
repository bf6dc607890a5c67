"""Five followers with a planted weak spot each, for hunt_planted.py. They were written before `testbed hunt` was.

Each is the same plain follower, but for an error in the range that it believes. `strength` was set so that about one
random flight in a hundred fails, and at 0 the follower is sound.
"""

import math

import numpy as np

from testbed.controllers.types import Mission, Setpoint, Situation
from testbed.core.geometry import to_euler


class Sound:
    STRENGTH = 0.0

    def __init__(self, mission: Mission, sound: bool = False) -> None:
        self.mission, self._strength = mission, 0 if sound else self.STRENGTH
        self.stamps_s, self.delay_s, self.lean = [0.0], 0.0, 0.0

    def error_m(self, now: Situation) -> float:
        return 0.0

    def step(self, now: Situation) -> Setpoint:
        if now.sighting.t_s > self.stamps_s[-1]:
            self.stamps_s.append(now.sighting.t_s)
            self.delay_s += (now.t_s - now.sighting.t_s - self.delay_s) / 3
        self.lean += (-to_euler(now.vehicle.attitude)[1] - self.lean) * now.dt_s
        north, east, down = now.target.position - now.vehicle.position
        range_m, bearing = math.hypot(north, east), math.atan2(east, north)
        closing = range_m + self._strength * self.error_m(now) - self.mission.distance_m
        velocity = (now.target.velocity + 0.5 * now.target.acceleration)[:2]
        velocity += closing * np.array((math.cos(bearing), math.sin(bearing)))
        gimbal = (-math.atan2(down, range_m), bearing)
        return Setpoint((*velocity, 0.0), "ned", yaw=bearing, down_m=-self.mission.height_m, gimbal=gimbal)


def _speed_mps(now: Situation) -> float:
    return math.hypot(*now.target.velocity[:2])


class Stale(Sound):
    """It steers for where the target was: a fast target, late pictures and few of them."""

    STRENGTH = 2.2

    def error_m(self, now: Situation) -> float:
        return -_speed_mps(now) * (now.t_s - now.sighting.t_s)


class Thrifty(Sound):
    """It hangs back when it has to lean forward: a strong wind, from ahead."""

    STRENGTH = 23.0

    def error_m(self, now: Situation) -> float:
        return -(max(self.lean, 0) ** 2)


class Shallow(Sound):
    """It magnifies the error of a camera that looks up too little: a mount that is off one way, and a low flight."""

    STRENGTH = 55.5

    def error_m(self, now: Situation) -> float:
        return -max(to_euler(self.mission.mount)[1], 0) * (self.mission.distance_m / self.mission.height_m) ** 2


class Beating(Sound):
    """A filter rings in a band of frame rates and a band of delays. Both are well inside their ranges."""

    STRENGTH = 4.4

    def error_m(self, now: Situation) -> float:
        if len(self.stamps_s) < 3:
            return 0.0
        fps = 1 / np.diff(self.stamps_s).min()
        return -1 / (1 + ((fps - 8) / 0.8) ** 2 + ((self.delay_s - 0.14) / 0.04) ** 2)


class Crowding(Sound):
    """It closes in on a slow target while its telemetry is fresh and no frame is lost: the easy end of three ranges."""

    STRENGTH = 10.0

    def error_m(self, now: Situation) -> float:
        if len(self.stamps_s) < 3 or now.t_s < 2:
            return 0.0
        gaps_s = np.diff(self.stamps_s)
        return (
            (gaps_s.min() / gaps_s.mean()) ** 2
            / (1 + (_speed_mps(now) / 5) ** 2)
            / (1 + 10 * (now.t_s - now.vehicle.t_s))
        )


WEAK = (Stale, Thrifty, Shallow, Beating, Crowding)
