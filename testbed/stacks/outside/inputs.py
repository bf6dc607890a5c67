"""What a user's stack is told."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from testbed.controllers.types import DepthFrame, Mission, RangeReading, VehicleState
from testbed.tracker.types import Box, Image

Kind = TypeVar("Kind")


@dataclass(frozen=True)
class StackMission(Mission):
    first_box: Box | None = None  # in the first frame; None with `start: search`
    target_kind: str = ""
    target_picture: Image | None = field(default=None, compare=False)  # with `start: search` only
    fps: float = 30.0
    rate_hz: float = 50.0  # of telemetry, and of a class's steps
    camera_latency_s: float = 0.0  # as its data sheet gives it


@dataclass(frozen=True, eq=False)
class Frame:
    t_s: float  # its time stamp
    image: Image
    on_report: Callable[[Any, float | None], None] = field(default=lambda *_: None, repr=False)

    def report(self, box: Sequence[float] | None, confidence: float | None = None) -> None:
        """For the scores: where the target is in this frame, or None if it is not seen. A later step may do this."""
        self.on_report(box, confidence)


Arrival = tuple[float, Frame | DepthFrame | RangeReading]


@dataclass(frozen=True, eq=False)
class Inputs:
    t_s: float  # now
    vehicle: VehicleState  # the newest that has arrived
    arrivals: tuple[Arrival, ...] = ()  # all that has come since the last step, in order, each with its time

    @property
    def frame(self) -> Frame | None:
        """The newest since the last step, like the next two."""
        return self._newest(Frame)

    @property
    def depth(self) -> DepthFrame | None:
        return self._newest(DepthFrame)

    @property
    def range_finder(self) -> RangeReading | None:
        return self._newest(RangeReading)

    def _newest(self, kind: type[Kind]) -> Kind | None:
        return next((each for _, each in reversed(self.arrivals) if isinstance(each, kind)), None)
