"""Checks on what a client sends."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from pydantic_core import SchemaError, SchemaValidator, core_schema

from testbed.airsim.server.rpc import CallError
from testbed.core.geometry import Pose

LARGEST = 1e5  # of a position, a speed or a scale
LONGEST_NAME = 200


def within(name: str, values: ArrayLike, low: float = -LARGEST, high: float = LARGEST) -> None:
    array = np.asarray(values, float)
    if not ((array >= low) & (array <= high)).all():
        raise CallError(f"{name} should be from {low:g} to {high:g}.")


def proper(pose: Pose, otherwise: Pose) -> Pose:
    """With a unit quaternion. A part that is NaN is taken from `otherwise`, as AirSim keeps the present one."""
    position = otherwise.position if np.isnan(pose.position).any() else pose.position
    attitude = otherwise.attitude if np.isnan(pose.attitude).any() else pose.attitude
    within("A position", position)
    within("A quaternion's length", norm := math.hypot(*attitude), 1e-6)
    w, x, y, z = (each / norm for each in attitude)
    return Pose(position, (w, x, y, z))


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """Whole names, in any case. Pydantic's engine takes linear time, where Python's could hold the server for ever."""
    within("A pattern's length", len(pattern), 0, LONGEST_NAME)
    try:
        validator = SchemaValidator(core_schema.str_schema(pattern=f"(?i)^(?:{pattern})$", regex_engine="rust-regex"))
    except SchemaError as error:
        raise CallError(f"'{pattern}' is not a regular expression without look-around or back-references.") from error
    return [name for name in names if validator.isinstance_python(name)]
