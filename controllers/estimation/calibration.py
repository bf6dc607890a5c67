"""The rig's errors as they are estimated so far, and the camera as it is with them."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.controllers.estimation.poses import PoseHistory
from testbed.controllers.types import Mission
from testbed.core.geometry import Array, Quaternion, from_rotation_vector, multiply, to_euler, to_matrix, turn_between

# What is estimated: by how much stamps are late, a rolling shutter's time from top to bottom, the turn from the
# camera as described to the real one, and the logarithm of the real focal length over the one described.
STAMP, READOUT, ROLL, PITCH, YAW, FOCAL, SIZE = range(7)
NAMES = ("stamp_error_ms", "readout_ms", "mount_roll_deg", "mount_pitch_deg", "mount_yaw_deg", "focal_error_percent")
MOUNT = slice(ROLL, YAW + 1)
PRIOR = np.array((0.025, 0.012, *[math.radians(1.5)] * 3, 0.02))
BOUND = np.array((0.12, 0.06, *[math.radians(10)] * 3, 0.15))
WANDER = np.array((3e-4, 3e-4, *[math.radians(0.02)] * 3, 3e-4))  # in a root second
_WANDERING = np.diag(WANDER**2)
TURN_OVER_S = 0.02
_NEXT, _LAST = np.array((1, 2, 0)), np.array((2, 0, 1))


def cross(a: Array, b: Array) -> Array:
    """NumPy's own takes four times as long at these sizes."""
    return np.asarray(a.take(_NEXT, -1) * b.take(_LAST, -1) - a.take(_LAST, -1) * b.take(_NEXT, -1))


def length(vectors: Array) -> Array:
    """Never quite 0, and with its axis kept, to divide by."""
    return np.asarray(np.sqrt((vectors * vectors).sum(-1, keepdims=True) + 1e-18))


@dataclass(frozen=True)
class Rays:
    """Through some pixels of one frame, by the calibration as it stands."""

    origin: Array
    axes: Array  # of the camera, as columns
    turn_rate: Array  # of the camera, in the world's axes
    directions: Array  # (n, 3), of unit length
    rows: Array  # (n, 1): how far down the picture each pixel is, from -0.5 to 0.5

    def changes(self, directions: Array) -> Array:
        """Shape (SIZE, n, 3): how directions that are seen in those rows would turn with each of the errors."""
        changes, optical = np.empty((SIZE, *directions.shape)), self.axes[:, 0]
        changes[STAMP] = cross(directions, self.turn_rate)
        changes[READOUT] = changes[STAMP] * -self.rows
        changes[MOUNT] = cross(self.axes.T[:, None], directions)
        ahead = (directions @ optical)[:, None]
        changes[FOCAL] = ahead * (optical - ahead * directions)
        return changes


class Calibration:
    def __init__(self, mission: Mission, poses: PoseHistory) -> None:
        self._mission, self._poses = mission, poses
        self.errors, self.covariance = np.zeros(SIZE), np.diag(PRIOR**2)
        self._t_s: float | None = None

    def findings(self, mistimed_s: float = 0.0) -> dict[str, tuple[float, float]]:
        """Each error with its standard deviation. Those of the camera are what was described less what is real."""
        described = self._mission.mount
        angles = np.degrees(np.subtract(to_euler(described), to_euler(multiply(described, self.mount_turn))))
        sigmas = np.sqrt(np.diag(self.covariance)) * (1000, 1000, *[math.degrees(1)] * 3, 100)
        sigmas[STAMP] = math.hypot(sigmas[STAMP], 1000 * mistimed_s)
        values = (*(1000 * self.errors[:ROLL]).tolist(), *angles.tolist(), 100 * math.expm1(-self.errors[FOCAL]))
        return dict(zip(NAMES, zip(values, sigmas.tolist(), strict=True), strict=True))

    @property
    def mount_turn(self) -> Quaternion:
        """From the camera as described to the real one."""
        return from_rotation_vector(*self.errors[MOUNT].tolist())

    @property
    def zoom(self) -> Array:
        """Turns a direction in the real camera's axes into the one that the lens as described would show there."""
        scale = math.exp(self.errors[FOCAL])
        return np.array((1, scale, scale))

    def axes(self, attitude: Quaternion) -> Array:
        """Of the real camera, from the attitude of the camera as described."""
        return to_matrix(multiply(attitude, self.mount_turn))

    def rays(self, stamp_s: float, pixels: Array) -> Rays:
        camera, t_s = self._mission.camera, stamp_s - self.errors[STAMP]
        pose = self._poses.at(t_s)
        turn = turn_between(self._poses.at(t_s - TURN_OVER_S).attitude, self._poses.at(t_s + TURN_OVER_S).attitude)
        axes, local = self.axes(pose.attitude), camera.ray(pixels) / self.zoom
        turn_rate, rows = axes @ turn / (2 * TURN_OVER_S), pixels[:, 1:] / camera.height - 0.5
        directions = local / length(local) @ axes.T
        directions += self.errors[READOUT] * rows * cross(turn_rate, directions)
        return Rays(pose.position, axes, turn_rate, directions, rows)

    def learn(self, rows: Array, residuals: Array) -> None:
        """From `residuals`, which `rows` times the errors' remainder should explain up to a noise of 1."""
        covariance = np.linalg.inv(np.linalg.inv(self.covariance) + rows.T @ rows)
        self.revise(covariance @ (rows.T @ residuals), covariance)

    def revise(self, change: Array, covariance: Array) -> None:
        self.errors, self.covariance = np.clip(self.errors + change, -BOUND, BOUND), covariance

    def pass_time(self, now_s: float) -> None:
        passed_s, self._t_s = max(now_s - (now_s if self._t_s is None else self._t_s), 0.0), now_s
        self.covariance = self.covariance + _WANDERING * passed_s
