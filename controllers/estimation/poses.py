"""Where the camera was at any recent instant, from telemetry."""

from bisect import bisect_left
from collections import deque

from testbed.controllers.types import Mission, VehicleState
from testbed.core.geometry import Array, Pose, slerp

KEPT_S = 20.0  # longer than any delay
ATTITUDE_LAG_S = 0.008  # PX4's attitude is this much older than its time stamp; ignoring it makes a fixed camera rock
FARTHEST_AHEAD_S = 0.25  # a turn rate says little beyond this
GIMBAL_AHEAD_S = 0.04  # a gimbal follows the estimate, so carried on for longer than its own lag, it starts to swing


class PoseHistory:
    def __init__(self, mission: Mission) -> None:
        self._mission, self._ahead_s = mission, GIMBAL_AHEAD_S if mission.gimbal else FARTHEST_AHEAD_S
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

    def __len__(self) -> int:
        return len(self._times)

    def shift(self, step: Array) -> None:
        self._poses = deque(Pose(pose.position + step, pose.attitude) for pose in self._poses)

    def at(self, t_s: float) -> Pose:
        """Interpolated, or carried forward at the newest velocity and turn rate."""
        if len(self._times) == 1:
            return self._poses[0]
        before, after, share = self._around(t_s)
        if share > 1:
            position = after.position + self._velocity * (t_s - self._times[-1])
        else:
            position = before.position + (after.position - before.position) * share
        if not self._mission.gimbal:
            before, after, share = self._around(t_s + ATTITUDE_LAG_S)
        return Pose(position, slerp(before.attitude, after.attitude, share))

    def _around(self, t_s: float) -> tuple[Pose, Pose, float]:
        times = self._times
        later = len(times) - 1 if t_s >= times[-1] else max(1, bisect_left(times, t_s))
        share = (min(t_s, times[-1] + self._ahead_s) - times[later - 1]) / (times[later] - times[later - 1])
        return self._poses[later - 1], self._poses[later], max(share, 0.0)
