"""The seam between the camera and any renderer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from testbed.core.geometry import Array, Pose, from_rotation_vector, multiply
from testbed.tracker.types import Image
from testbed.world.actors import Actor

Window = tuple[float, float, float, float]  # left, top, right, bottom, in pixels


@dataclass(frozen=True)
class Shot:
    """One instant: the middle of an exposure."""

    t_s: float
    pose: Pose
    velocity: Array  # of the camera, NED
    turn_rate: Array  # of the camera, rad/s about its own axes
    actors: list[Actor]  # the target first
    exposure_s: float
    gain: float

    @property
    def later(self) -> Pose:
        """Where the camera is one exposure on."""
        turn = from_rotation_vector(*(self.turn_rate * self.exposure_s).tolist())
        return Pose(self.pose.position + self.velocity * self.exposure_s, multiply(self.pose.attitude, turn))


@dataclass(frozen=True)
class Silhouette:
    """The target through an ideal pinhole, sampled on an even grid that fills a window."""

    whole: NDArray[np.bool_]  # rows x columns: on the target, hidden or not
    seen: NDArray[np.bool_]  # on the target, with nothing in front


class Renderer(Protocol):
    def picture(self, shot: Shot) -> Image:
        """Through an ideal pinhole, exposed and blurred by motion, with no noise."""
        ...

    def outline(self, shot: Shot) -> Array:
        """World points whose bounds in the picture are those of the whole target, hidden or not."""
        ...

    def in_the_open(self, shot: Shot, window: Window) -> bool:
        """True only if it knows, without drawing, that `silhouette` would find nothing in front of the target."""
        ...

    def silhouette(self, shot: Shot, window: Window) -> Silhouette: ...

    def describe(self) -> dict[str, str]: ...

    def close(self) -> None: ...


@runtime_checkable
class DrawsAhead(Protocol):
    def begin_picture(self, shot: Shot) -> Callable[[], Image]:
        """`picture` in two halves. The second waits for the drawing, and must come before anything else is drawn."""
        ...
