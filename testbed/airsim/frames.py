"""Poses within poses, since AirSim has one frame for objects, one for the vehicle and one for its cameras."""

import math

import numpy as np

from testbed.core.geometry import Array, Pose, Quaternion, from_euler, inverse, multiply, to_matrix

LEVEL: Quaternion = (1.0, 0.0, 0.0, 0.0)


def compose(outer: Pose, inner: Pose) -> Pose:
    """`inner` is given in the axes of `outer`."""
    return Pose(to_world(outer, inner.position), multiply(outer.attitude, inner.attitude))


def invert(pose: Pose) -> Pose:
    return Pose(pose.to_local(np.zeros(3)), inverse(pose.attitude))


def to_world(pose: Pose, local: Array) -> Array:
    return local @ to_matrix(pose.attitude).T + pose.position


def shifted(pose: Pose, by: Array) -> Pose:
    return Pose(pose.position + by, pose.attitude)


def looking(eye: Array, at: Array) -> Pose:
    north, east, down = (at - eye).tolist()
    return Pose(eye, from_euler(0, -math.atan2(down, math.hypot(north, east)), math.atan2(east, north)))
