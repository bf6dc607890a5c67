"""The seam between the camera and any renderer."""

from dataclasses import dataclass
from typing import Protocol

from testbed.controllers.geometry import Array, Pose
from testbed.tracker.types import Image
from testbed.world.actors import Actor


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


@dataclass(frozen=True)
class Silhouette:
    """The target through an ideal pinhole, sampled on an even grid."""

    pixels: Array  # (n, 2), every sample that falls on the target, hidden or not
    seen: Array  # (n,), true where nothing is in front
    pitch_px: Array  # (2,), the grid's spacing


class Renderer(Protocol):
    def picture(self, shot: Shot) -> Image:
        """Through an ideal pinhole, exposed and blurred by motion, with no noise."""
        ...

    def silhouette(self, shot: Shot, window: tuple[float, float, float, float]) -> Silhouette:
        """Within the window: left, top, right and bottom, in the picture's pixels."""
        ...

    def describe(self) -> dict[str, str]: ...

    def close(self) -> None: ...
