"""Where the camera was at any recent instant, from telemetry."""

from bisect import bisect_left
from collections import deque

from testbed.controllers.geometry import Pose, slerp
from testbed.controllers.types import Mission, VehicleState

KEPT_S = 20.0  # longer than any delay
FARTHEST_AHEAD_S = 0.25  # a turn rate says little beyond this


class PoseHistory:
    def __init__(self, mission: Mission) -> None:
        self._mission = mission
        self._times: deque[float] = deque()
        self._poses: deque[Pose] = deque()

    def add(self, state: VehicleState) -> None:
        if self._times and state.t_s <= self._times[-1]:
            return
        self._times.append(state.t_s)
        self._poses.append(state.camera(self._mission))
        self._velocity = state.velocity
        while self._times[0] < state.t_s - KEPT_S:
            self._times.popleft()
            self._poses.popleft()

    def at(self, t_s: float) -> Pose:
        """Interpolated, or carried forward at the newest velocity and turn rate."""
        times, poses = self._times, self._poses
        if t_s <= times[0] or len(times) == 1:
            return poses[0]
        later = len(times) - 1 if t_s >= times[-1] else bisect_left(times, t_s)
        before, after = poses[later - 1], poses[later]
        share = (min(t_s, times[-1] + FARTHEST_AHEAD_S) - times[later - 1]) / (times[later] - times[later - 1])
        if share > 1:
            position = after.position + self._velocity * (t_s - times[-1])
        else:
            position = before.position + (after.position - before.position) * share
        return Pose(position, slerp(before.attitude, after.attitude, share))
