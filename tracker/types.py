"""Boxes, results and the contract of a tracker."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from testbed.core.errors import BadInputError

Image = NDArray[np.uint8]  # height x width x RGB

USUAL_PERIOD_S = 1 / 30  # between images, for a caller that does not say


class Box(NamedTuple):
    """Pixels, 0-based. Pixel (0, 0) covers the square from (0, 0) to (1, 1)."""

    left: float
    top: float
    width: float
    height: float

    @classmethod
    def around(cls, x: float, y: float, width: float, height: float) -> "Box":
        return cls(x - width / 2, y - height / 2, width, height)

    @property
    def center(self) -> tuple[float, float]:
        return self.left + self.width / 2, self.top + self.height / 2

    def iou(self, other: "Box") -> float:
        width = min(self.left + self.width, other.left + other.width) - max(self.left, other.left)
        height = min(self.top + self.height, other.top + other.height) - max(self.top, other.top)
        if width <= 0 or height <= 0:
            return 0.0
        return width * height / (self.width * self.height + other.width * other.height - width * height)


@dataclass(frozen=True)
class Hint:
    """Where the caller expects the target in the image that it passes along."""

    box: Box
    sigma_px: float  # one standard deviation of the centre
    exits: tuple[tuple[float, float], ...] = ()  # the centres at which it may come out, if it is hidden and may roam


@dataclass(frozen=True)
class Track:
    """A tracker's answer for one image."""

    box: Box | None  # its best guess, which it may still give while the target is hidden
    confidence: float  # 0 to 1; NaN from a tracker that has none
    visible: bool  # whether it claims to see the target in that box


@dataclass(frozen=True, eq=False)
class Wanted:
    """What is known of a target that nobody has marked."""

    kind: str  # car, person, cyclist...
    picture: Image | None = None  # cropped to the target, and taken at another time
    expected: Box | None = None  # where it would show if it were straight ahead at the wanted range


@dataclass(frozen=True)
class Detection:
    """One of a detector's boxes."""

    box: Box
    score: float = math.nan  # 0 to 1
    label: str | int | None = None  # its class
    id: str | int | None = None  # that a multi-object tracker gave it


class Tracker(Protocol):
    """What the testbed drives. `make_tracker` wraps a user's simpler `init` and `update` class in this."""

    def init(self, image: Image, box: Box) -> None: ...

    def track(self, image: Image, hint: Hint | None = None, dt_s: float | None = None) -> Track:
        """`dt_s` is the time from the exposure of the last image that the tracker was given to this one's."""
        ...

    def describe(self) -> dict[str, str]:
        """What really runs, for the record: at least `name`."""
        ...


@runtime_checkable
class Seeker(Tracker, Protocol):
    def look_for(self, wanted: Wanted) -> None:
        """In place of `init`. It reports no target until it has found that one."""


def as_seeker(tracker: Tracker) -> Seeker:
    if not isinstance(tracker, Seeker):
        raise BadInputError(
            f"Tracker '{tracker.describe()['name']}' needs a first box. OSSL and detectors can start without one, and "
            "so can a tracker with the method look_for(wanted)."
        )
    return tracker
