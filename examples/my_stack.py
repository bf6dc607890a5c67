"""A whole stack as a Python class.

testbed run day_chase --stack examples/my_stack.py:Mine --set controller.options.gain=0.6
"""

from follow_me import FollowMe

from testbed.controllers.types import Setpoint
from testbed.core.geometry import to_euler


class Mine:
    def __init__(self, mission, gain=0.6):
        self.mission, self.cameras = mission, []
        self.follow_me = FollowMe(
            mission.distance_m, mission.height_m, mission.camera.focal_px, mission.first_box, gain
        )

    def step(self, inputs):
        """Called 50 times a second. None sends nothing, and the autopilot holds after a second of that."""
        self.cameras = [*self.cameras[-50:], (inputs.vehicle.t_s, inputs.vehicle.camera(self.mission))]
        if not (frame := inputs.frame):
            return None
        box = self.follow_me.find(frame.image)
        frame.report(box)  # for the box scores; a stack need not do this
        _, camera = min(self.cameras, key=lambda each: abs(each[0] - frame.t_s))  # as it was for that frame
        velocity, pitch, yaw = self.follow_me.steer(frame.t_s, box, camera.position, *to_euler(camera.attitude)[1:])
        return Setpoint(tuple(velocity), "ned", yaw=yaw, gimbal=(pitch, yaw))
