"""Rotations and the camera model. Camera axes are forward, right, down, like the body's."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
Quaternion = tuple[float, float, float, float]  # w, x, y, z; turns body axes into world axes


def wrap(angle_rad: float) -> float:
    return (angle_rad + math.pi) % math.tau - math.pi


def from_euler(roll: float, pitch: float, yaw: float) -> Quaternion:
    cr, sr = math.cos(roll / 2), math.sin(roll / 2)
    cp, sp = math.cos(pitch / 2), math.sin(pitch / 2)
    cy, sy = math.cos(yaw / 2), math.sin(yaw / 2)
    return (
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    )


def to_euler(q: Quaternion) -> tuple[float, float, float]:
    w, x, y, z = q
    return (
        math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        math.asin(max(-1.0, min(1.0, 2 * (w * y - z * x)))),
        math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    )


def multiply(a: Quaternion, b: Quaternion) -> Quaternion:
    return (
        a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
        a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
        a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
        a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0],
    )


def inverse(q: Quaternion) -> Quaternion:
    return q[0], -q[1], -q[2], -q[3]


def into_body(q: Quaternion, v: tuple[float, float, float]) -> tuple[float, float, float]:
    """A vector of the world, in the axes of a body with that attitude."""
    w, x, y, z = q
    a, b, c = 2 * (z * v[1] - y * v[2]), 2 * (x * v[2] - z * v[0]), 2 * (y * v[0] - x * v[1])
    return v[0] + w * a + z * b - y * c, v[1] + w * b + x * c - z * a, v[2] + w * c + y * a - x * b


def turned(north: float, east: float, down: float, angle: float) -> tuple[float, float, float]:
    """About the vertical, from north towards east."""
    cos, sin = math.cos(angle), math.sin(angle)
    return north * cos - east * sin, north * sin + east * cos, down


def pitched_on(body: Quaternion, pitch: float) -> Quaternion:
    """Turned about the body's own right axis, as far as makes it look that high in the world."""
    forward, _, down = into_body(body, (0.0, 0.0, 1.0))
    sine = min(max(math.sin(pitch) / max(math.hypot(forward, down), 1e-9), -1.0), 1.0)
    return multiply(body, from_euler(0.0, math.asin(sine) + math.atan2(forward, down), 0.0))


def nose_direction(q: Quaternion) -> tuple[float, float]:
    """The north and east parts of the forward axis."""
    w, x, y, z = q
    return 1 - 2 * (y * y + z * z), 2 * (w * z + x * y)


def from_rotation_vector(x: float, y: float, z: float) -> Quaternion:
    angle = math.sqrt(x * x + y * y + z * z)
    scale = math.sin(angle / 2) / angle if angle > 1e-12 else 0.5
    return math.cos(angle / 2), x * scale, y * scale, z * scale


def turn_between(a: Quaternion, b: Quaternion) -> tuple[float, float, float]:
    """The shortest rotation vector, in a's axes, that takes a to b."""
    w, x, y, z = multiply(inverse(a), b)
    sine = math.sqrt(x * x + y * y + z * z)
    scale = math.copysign(2 * math.atan2(sine, abs(w)) / sine if sine > 1e-12 else 2, w)
    return x * scale, y * scale, z * scale


def slerp(a: Quaternion, b: Quaternion, share: float) -> Quaternion:
    """From a at share 0 to b at share 1, and on at the same rate beyond."""
    x, y, z = turn_between(a, b)
    return multiply(a, from_rotation_vector(x * share, y * share, z * share))


def to_matrix(q: Quaternion) -> Array:
    w, x, y, z = q
    return np.array(
        (
            (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
            (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
            (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
        )
    )


def distortion(k1: float, radius2: Any) -> Any:
    """By how much a lens stretches a ray's slope, from the slope's square. For numbers or arrays."""
    return 1 + np.maximum(k1 * radius2, -1 / 3)  # far outside the picture, the polynomial would bring points in again


def undistortion(k1: float, radius2: Any) -> Any:
    """The way back, by Newton's method on scale + bend scale^3 = 1."""
    bend, scale = np.maximum(k1 * radius2, -0.14), 1.0
    for _ in range(6):
        scale = scale - (scale + bend * scale**3 - 1) / (1 + 3 * bend * scale**2)
    return scale


def reach_to_ground(down_m: float, ray_down: float, target_height_m: float) -> float:
    """In lengths of a ray, from a camera to the middle of a target that stands on the ground."""
    return (-target_height_m / 2 - down_m) / ray_down


@dataclass(frozen=True)
class Pose:
    position: Array  # NED, m
    attitude: Quaternion

    def to_local(self, points: Array) -> Array:
        """World points, shape (..., 3), in this pose's forward-right-down axes."""
        return (points - self.position) @ to_matrix(self.attitude)


@dataclass(frozen=True)
class Intrinsics:
    """A pinhole with OpenCV's model of distortion."""

    width: int
    height: int
    focal_px: float  # across
    k1: float = 0.0
    offset_px: tuple[float, float] = (0.0, 0.0)  # of the optical axis, from the middle of the picture
    aspect: float = 1.0  # the focal length downwards, over that across
    further: tuple[float, float, float, float, float, float, float] = (0.0,) * 7  # k2, p1, p2, k3, k4, k5, k6

    @classmethod
    def from_fov(cls, width: int, height: int, fov_deg: float, k1: float = 0.0) -> "Intrinsics":
        return cls(width, height, width / 2 / math.tan(math.radians(fov_deg) / 2), k1)

    @property
    def centre_px(self) -> tuple[float, float]:
        return self.width / 2 + self.offset_px[0], self.height / 2 + self.offset_px[1]

    @property
    def is_plain(self) -> bool:
        """Centred, with square pixels, and no distortion but `k1`."""
        return self.aspect == 1 and not any((*self.offset_px, *self.further))

    @property
    def rim(self) -> Array:
        """The picture's corners, and the middles of its sides."""
        shares = (0, 0), (0.5, 0), (1, 0), (1, 0.5), (1, 1), (0.5, 1), (0, 1), (0, 0.5)
        return np.array(shares) * (self.width, self.height)

    def resized(self, width: int, height: int) -> "Intrinsics":
        """For the same picture, scaled. Raises ValueError for another shape, which would be an unknown crop."""
        scale = width / self.width
        if abs(self.height * scale - height) >= 1:
            raise ValueError(f"is calibrated at {self.width}x{self.height}, and {width}x{height} is another shape")
        offset_px = self.offset_px[0] * scale, self.offset_px[1] * scale
        return replace(self, width=width, height=height, focal_px=self.focal_px * scale, offset_px=offset_px)

    @property
    def half_view(self) -> Array:
        """Across and down, in rad."""
        return np.asarray(np.arctan2((self.width / 2, self.height / 2), self.focal_px))

    def project(self, local: Array) -> Array:
        """Pixels, shape (..., 2), of points in camera axes. NaN behind the camera."""
        forward = local[..., :1]
        slope = local[..., 1:] / np.where(forward > 1e-6, forward, np.nan)
        if any(self.further):  # outside the picture the polynomial may turn back, so there it is carried straight on
            beyond = np.maximum(np.linalg.norm(slope, axis=-1, keepdims=True) / _widest_slope(self), 1)
            slope = self._bent(slope / beyond) * beyond
        elif self.k1:
            slope = slope * distortion(self.k1, (slope * slope).sum(-1, keepdims=True))
        return slope * (self.focal_px, self.focal_px * self.aspect) + self.centre_px

    def ray(self, pixels: Array) -> Array:
        """Directions in camera axes, shape (..., 3), with a forward part of 1."""
        if any(self.further):
            slope = self._straightened(pixels, _widest_slope(self))
        else:
            slope = (pixels - self.centre_px) / (self.focal_px, self.focal_px * self.aspect)
            if self.k1:
                slope = slope * undistortion(self.k1, (slope * slope).sum(-1, keepdims=True))
        return np.concatenate((np.ones_like(slope[..., :1]), slope), axis=-1)

    def _bent(self, slope: Array) -> Array:
        (k2, p1, p2, k3, k4, k5, k6), x, y = self.further, slope[..., 0], slope[..., 1]
        r2 = x * x + y * y
        scale = (1 + r2 * (self.k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6))) + 2 * (
            p1 * y + p2 * x
        )
        return np.stack((x * scale + p2 * r2, y * scale + p1 * r2), axis=-1)

    def _straightened(self, pixels: Array, widest: float) -> Array:
        """Newton's method, with the distortion's slope along the radius standing for the whole of it."""
        seen = (pixels - self.centre_px) / (self.focal_px, self.focal_px * self.aspect)
        slope = seen
        for _ in range(12):
            radius = np.linalg.norm(slope, axis=-1, keepdims=True) + 1e-12
            beyond = np.maximum(radius / widest, 1)
            here, further = self._bent(np.stack((slope, slope * 1.001)) / beyond) * beyond
            along = np.linalg.norm(further - here, axis=-1, keepdims=True) / (0.001 * radius)
            steepest = np.maximum(along, np.linalg.norm(here, axis=-1, keepdims=True) / radius) + 1e-12
            slope = slope + (seen - here) / np.where(beyond > 1, steepest, np.maximum(along, 0.6 * steepest))
        return slope

    def contains(self, pixels: Array) -> NDArray[np.bool_]:
        x, y = pixels[..., 0], pixels[..., 1]
        return (x >= 0) & (x <= self.width) & (y >= 0) & (y <= self.height)


@lru_cache(maxsize=32)
def _widest_slope(lens: Intrinsics) -> float:
    return float(np.linalg.norm(lens._straightened(lens.rim, math.inf), axis=-1).max())


COMPILED = distortion, into_body, inverse, multiply, nose_direction, reach_to_ground, undistortion  # by the simulator
