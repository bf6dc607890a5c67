"""What the drone does until it has found its target: it hovers, and looks each way in turn."""

import math
from dataclasses import replace

import numpy as np

from testbed.controllers.types import Mission, Setpoint, Sighting, Situation, TargetEstimate
from testbed.core.geometry import into_body, wrap
from testbed.tracker.types import Box, Wanted

STARE_S, STARE_ANSWERS = 1.0, 4  # each way gets at least both, so a slow tracker is waited for
LINGER_S, PROMISING = 3.0, 0.25  # and up to this long while the tracker is that confident
OVERLAP = 0.25  # of the picture's width, between one way and the next
TURN_RATE = math.radians(90)  # per second
PHASE = "look"

NOT_SEEN = Sighting(0.0, None)
_UNKNOWN = np.full(3, math.nan)
NOT_FOUND = TargetEstimate(_UNKNOWN, _UNKNOWN, _UNKNOWN, sigma_m=math.inf, unseen_s=math.inf, given_up=True)


def expecting(wanted: Wanted, mission: Mission) -> Wanted:
    """Of two things that look alike, the one that is nearer to where the operator has put the drone is preferred."""
    camera, ahead = mission.camera, (mission.distance_m, 0.0, mission.height_m)
    seen = (1.0, 0.0, 0.0) if mission.gimbal else into_body(mission.mount, ahead)
    x, y = np.nan_to_num(camera.project(np.array(seen))).tolist()
    size_px = mission.target_size_m * camera.focal_px / math.hypot(*ahead)
    return replace(wanted, expected=Box.around(x, y, size_px, size_px))


class LookAbout:
    def __init__(self, mission: Mission) -> None:
        self._pitch = -math.atan2(mission.height_m, mission.distance_m) if mission.gimbal else None
        self._stride = (1 - OVERLAP) * 2 * math.atan(mission.camera.width / 2 / mission.camera.focal_px)
        self._heading: float | None = None
        self._to_turn = self._stared_s = 0.0
        self._answered_s: set[float] = set()

    def step(self, now: Situation) -> Setpoint:
        turn = min(self._to_turn, TURN_RATE * now.dt_s)
        self._heading = heading = wrap((now.vehicle.yaw if self._heading is None else self._heading) + turn)
        self._to_turn -= turn
        if not turn:
            self._stare(now)
        gimbal = None if self._pitch is None else (self._pitch, heading)
        return Setpoint(frame="ned", yaw=heading, gimbal=gimbal, phase=PHASE)

    def _stare(self, now: Situation) -> None:
        self._stared_s += now.dt_s
        self._answered_s.add(now.sighting.t_s)
        enough_s = LINGER_S if now.sighting.confidence > PROMISING else STARE_S
        if self._stared_s >= enough_s and len(self._answered_s) > STARE_ANSWERS:
            self._to_turn, self._stared_s, self._answered_s = self._stride, 0.0, set()
