"""Whole stacks, as users might write them."""

import json
import math
import subprocess
import sys
import time
from pathlib import Path

from testbed.controllers.types import Setpoint
from testbed.core.geometry import to_matrix


class Blind:
    """It does what its option says from 0.5 s on, and flies east and up until then."""

    def __init__(self, mission, then="pass", notes=None):
        self.mission, self.then, self.notes, self.steps = mission, then, notes, []

    def step(self, inputs):
        self.steps.append([inputs.t_s, inputs.frame and inputs.frame.t_s, inputs.depth and inputs.depth.metres.shape])
        if self.notes and (frame := inputs.frame):
            frame.image[:] = 0
            box, camera = self.mission.first_box, inputs.vehicle.camera(self.mission)
            seen = box and (to_matrix(camera.attitude) @ self.mission.camera.ray(camera.position[:2] * 0 + box.center))
            picture = None if self.mission.target_picture is None else self.mission.target_picture.shape
            first = json.loads(Path(self.notes).read_text())["seen"] if Path(self.notes).exists() else None
            told = {"seen": first or (box and seen.tolist()), "kind": self.mission.target_kind, "picture": picture}
            Path(self.notes).write_text(json.dumps(told | {"steps": self.steps}))
        names = {"inputs": inputs, "setpoint": Setpoint((0, 20, -1), "ned", yaw=math.pi / 2), "self": self}
        if inputs.t_s >= 0.5:
            exec(
                self.then,
                {"Setpoint": Setpoint, "math": math, "sys": sys, "time": time, "subprocess": subprocess},
                names,
            )
        return names["setpoint"]
