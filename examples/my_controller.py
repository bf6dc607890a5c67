"""A whole controller: hold the range along the line of sight, and face the target.

testbed run day_chase --controller examples/my_controller.py:Simple --set controller.options.gain=0.8
"""

import math

from testbed.controllers.types import Mission, Setpoint, Situation


class Simple:
    def __init__(self, mission: Mission, gain: float = 1.0) -> None:
        self.mission, self.gain = mission, gain

    def step(self, now: Situation) -> Setpoint:
        north, east, down = now.target.position - now.vehicle.position
        range_m, bearing = math.hypot(north, east), math.atan2(east, north)
        closing = self.gain * (range_m - self.mission.distance_m)
        target_north, target_east, _ = now.target.velocity
        return Setpoint(
            velocity=(target_north + closing * math.cos(bearing), target_east + closing * math.sin(bearing), 0.0),
            frame="ned",
            yaw=bearing,
            down_m=-self.mission.height_m,
            gimbal=(-math.atan2(down, range_m), bearing),
        )
