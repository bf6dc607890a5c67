"""Turning a model to the testbed's axes, and telling when it plainly stands on others."""

import cv2
import numpy as np

from testbed.core.geometry import Array
from testbed.scenario.target import Axis
from testbed.world.imported.parts import ModelError

LENGTH, WIDTH, HEIGHT = range(3)
_VEHICLE = ((WIDTH, LENGTH, 1.1), (HEIGHT, LENGTH, 1.1))
_CAR = (*_VEHICLE, (HEIGHT, WIDTH, 1.15))
# The first side is never more than this many times the second.
PROPORTIONS = {
    "sedan": _CAR,
    "hatchback": _CAR,
    "suv": _CAR,
    "cyclist": ((WIDTH, LENGTH, 1.1), (WIDTH, HEIGHT, 1.1), (HEIGHT, LENGTH, 1.5)),
    "person": ((LENGTH, HEIGHT, 1.1), (WIDTH, HEIGHT, 1.3), (LENGTH, WIDTH, 2.5)),  # the arms may be spread
    "drone": ((HEIGHT, LENGTH, 1.3), (HEIGHT, WIDTH, 1.3)),
}


def turn(forward: Axis | None, up: Axis | None) -> Array:
    """Takes a row of the file's X, Y and Z to forward, right and up."""
    up = up or ("+z" if forward in ("+y", "-y") else "+y")
    forward = forward or ("-y" if up in ("+z", "-z") else "+z")
    ahead, above = (np.eye(3)["xyz".index(axis[1])] * float(f"{axis[0]}1") for axis in (forward, up))
    return np.array([ahead, np.cross(ahead, above), above]).T


def check_stance(points: Array, body: str, matrix: Array) -> None:
    size = np.ptp(points, axis=0)
    if any(size[side] > most * size[other] for side, other, most in PROPORTIONS.get(body, _VEHICLE)):
        x, y, z = np.abs(matrix) @ size
        raise ModelError(
            f"it measures {x:.3g} along X, {y:.3g} along Y and {z:.3g} along Z, so as a {body} it would move sideways "
            "or lie on the wrong side. Name its axes in target.model_forward and target.model_up, such as +x and +y, "
            "or set target.kind to what it is"
        )
    _, sides, _ = cv2.minAreaRect((points[:, :HEIGHT] / size.max()).astype(np.float32))
    askew = sides[0] * sides[1] < 0.7 * size[LENGTH] * size[WIDTH] / size.max() ** 2
    if askew and body not in ("person", "drone"):
        raise ModelError(
            "it stands askew to its axes, so it would move crabwise. Straighten it in a 3D editor, "
            "or give both target.model_forward and target.model_up to take it as it is"
        )
