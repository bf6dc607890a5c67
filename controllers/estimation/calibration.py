"""The rig's errors, estimated in flight.

Between two pictures, a corner of the scene moves along a line that the camera's turn and travel decide, however far
away the corner is. How far it strays from that line tells how the rig differs from its description.
"""

import math
from dataclasses import dataclass

import numpy as np

from testbed.controllers.estimation.poses import PoseHistory
from testbed.controllers.types import Flow, Mission
from testbed.core.geometry import Array, from_rotation_vector, multiply, to_euler, to_matrix, turn_between

# What is estimated: by how much stamps are late, a rolling shutter's time from top to bottom, and the turn from the
# camera as described to the real one.
STAMP, READOUT, ROLL, PITCH, YAW, SIZE = range(6)
NAMES = ("stamp_error_ms", "readout_ms", "mount_roll_deg", "mount_pitch_deg", "mount_yaw_deg")
MOUNT = slice(ROLL, YAW + 1)
PRIOR = np.array((0.025, 0.008, *[math.radians(1.5)] * 3))
BOUND = np.array((0.12, 0.06, *[math.radians(10)] * 3))
WANDER = np.array((3e-4, 0.0, *[math.radians(0.02)] * 3))  # in a root second
_WANDERING = np.diag(WANDER**2)
TURN_OVER_S = 0.02
# What changes with every pair of pictures: each one's stamp, a shake, and the way that was flown.
STAMP_JITTER_S, SHAKE, SHAKE_PER_RATE_S, TRAVEL_NOISE_MPS = 0.004, math.radians(0.12), 0.004, 0.08
CORNER_NOISE = 0.0015  # rad
FEWEST_AGREEING = 0.4  # of the corners, by their weight
FEWEST_CORNERS = 8
STEP = 1e-5
IN_A_HOVER_M = np.array((1e-4, 2e-4, 3e-4))  # with no travel at all there would be no line, and then any will do


@dataclass(frozen=True)
class Rays:
    """Through some pixels of one frame, by the calibration as it stands."""

    origin: Array
    directions: Array  # (n, 3), of unit length
    changes: Array  # (SIZE, n, 3): of each direction, with each of the errors
    turn_rate: Array  # of the camera, in the world's axes
    stretch: Array  # (n,): range over depth


_NEXT, _LAST = np.array((1, 2, 0)), np.array((2, 0, 1))


def _cross(a: Array, b: Array) -> Array:
    """NumPy's own takes four times as long at these sizes."""
    return np.asarray(a.take(_NEXT, -1) * b.take(_LAST, -1) - a.take(_LAST, -1) * b.take(_NEXT, -1))


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.sqrt((vectors * vectors).sum(-1, keepdims=True) + 1e-18))


class Calibration:
    def __init__(self, mission: Mission, poses: PoseHistory) -> None:
        self._mission, self._poses = mission, poses
        self.errors, self._covariance = np.zeros(SIZE), np.diag(PRIOR**2)
        self._t_s: float | None = None

    def findings(self) -> dict[str, tuple[float, float]]:
        """Each error with its standard deviation. An angle is the one described less the real one."""
        described = self._mission.mount
        real = multiply(described, from_rotation_vector(*self.errors[MOUNT].tolist()))
        angles = np.degrees(np.subtract(to_euler(described), to_euler(real)))
        sigmas = np.sqrt(np.diag(self._covariance)) * (1000, 1000, *[math.degrees(1)] * 3)
        values = (*(1000 * self.errors[:ROLL]).tolist(), *angles.tolist())
        return dict(zip(NAMES, zip(values, sigmas.tolist(), strict=True), strict=True))

    @property
    def mount_turn(self) -> tuple[float, float, float, float]:
        return from_rotation_vector(*self.errors[MOUNT].tolist())

    def axes(self, attitude: tuple[float, float, float, float]) -> Array:
        """Of the real camera, from the attitude of the camera as described."""
        return to_matrix(multiply(attitude, from_rotation_vector(*self.errors[MOUNT].tolist())))

    def rays(self, stamp_s: float, pixels: Array) -> Rays:
        errors, camera, t_s = self.errors, self._mission.camera, stamp_s - self.errors[STAMP]
        pose = self._poses.at(t_s)
        turn = turn_between(self._poses.at(t_s - TURN_OVER_S).attitude, self._poses.at(t_s + TURN_OVER_S).attitude)
        axes, local = self.axes(pose.attitude), camera.ray(pixels)
        turn_rate, row = axes @ turn / (2 * TURN_OVER_S), pixels[:, 1:] / camera.height - 0.5
        stretch = np.sqrt((local * local).sum(1))
        directions = (local / stretch[:, None]) @ axes.T
        swept = _cross(turn_rate, directions)
        changes = np.zeros((SIZE, *directions.shape))
        changes[STAMP], changes[READOUT] = -swept, swept * row
        changes[MOUNT] = _cross(axes.T[:, None], directions)
        return Rays(pose.position, directions + errors[READOUT] * changes[READOUT], changes, turn_rate, stretch)

    def learn(self, rows: Array, residuals: Array) -> None:
        """From `residuals`, which `rows` times the errors' remainder should explain up to a noise of 1."""
        self._covariance = np.linalg.inv(np.linalg.inv(self._covariance) + rows.T @ rows)
        self.errors = np.clip(self.errors + self._covariance @ (rows.T @ residuals), -BOUND, BOUND)

    def pass_time(self, now_s: float) -> None:
        passed_s, self._t_s = max(now_s - (now_s if self._t_s is None else self._t_s), 0.0), now_s
        self._covariance = self._covariance + _WANDERING * passed_s

    def add_flow(self, flow: Flow, stamp_s: float) -> None:
        if len(flow.corners) < FEWEST_CORNERS:
            return
        corners, dt_s = np.array(flow.corners), stamp_s - flow.since_s
        before, after = self.rays(flow.since_s, corners[:, :2]), self.rays(stamp_s, corners[:, 2:])
        # One copy of the rays as they are, then one for a step in each error and in each of the pair's own noises.
        first, second = (np.repeat(each.directions[None], 1 + SIZE + 8, 0) for each in (before, after))
        travels = np.repeat((after.origin - before.origin + IN_A_HOVER_M)[None, None], len(first), 0)
        first[1 : 1 + SIZE] += STEP * before.changes
        second[1 : 1 + SIZE] += STEP * after.changes
        first[1 + SIZE] += STEP * before.changes[STAMP]
        second[2 + SIZE] += STEP * after.changes[STAMP]
        second[3 + SIZE : 6 + SIZE] += STEP * after.changes[MOUNT]
        travels[6 + SIZE :, 0] += STEP * np.eye(3)
        strays = (second * _unit(_cross(travels, first))).sum(-1) / CORNER_NOISE
        shake = math.hypot(SHAKE, SHAKE_PER_RATE_S * math.hypot(*after.turn_rate))
        own = np.array((*[STAMP_JITTER_S] * 2, *[shake] * 3, *[TRAVEL_NOISE_MPS * dt_s] * 3))
        self._fit((strays[0] - strays[1:]).T / STEP, strays[0], own)

    def _fit(self, rows: Array, residuals: Array, own: Array) -> None:
        """Cauchy's loss, narrowed step by step, leaves out the corners that move or were matched wrongly."""
        prior = np.diag(np.concatenate((np.zeros(SIZE), own**-2.0)))
        prior[:SIZE, :SIZE] = np.linalg.inv(self._covariance)
        change: Array = np.zeros(len(prior))
        for width in (6.0, 3.0, 1.5, 1.5):
            weights = 1 / (1 + ((residuals - rows @ change) / width) ** 2)
            information = prior + rows.T * weights @ rows
            change = np.linalg.solve(information, rows.T * weights @ residuals)
        if weights.mean() > FEWEST_AGREEING:
            self._covariance = np.linalg.inv(information)[:SIZE, :SIZE]
            self.errors = np.clip(self.errors + change[:SIZE], -BOUND, BOUND)
