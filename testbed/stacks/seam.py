"""All that passes between the simulator and a stack: sensor data in, and setpoints and a report of what it saw out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from testbed.controllers.types import DepthFrame, RangeReading, Setpoint, Situation, VehicleState
from testbed.reports.rows import RunInfo
from testbed.stacks.pipeline import Answer
from testbed.tracker.types import Box, Image, Track, Wanted


@dataclass(frozen=True)
class Picture:
    """A frame as it reaches the onboard computer."""

    number: int
    stamp_s: float  # as the camera stamped it, which need not be right
    arrived_us: int
    image: Image | None  # None in a flight without pictures
    oracle: Track | None = None  # the true box, for the tracker `truth` alone


class Stack(Protocol):
    """Times are on the chase's clock."""

    @property
    def failure(self) -> str:
        """Why it has stopped answering, if it has. The flight then goes on without it until the vehicle holds."""
        ...

    @property
    def reads_depth(self) -> bool:
        """If not, no depth is drawn."""
        ...

    def designate(self, box: Box) -> None:
        """The operator marks the target in frame 0."""

    def look_for(self, wanted: Wanted) -> None:
        """With `start: search`, in place of that, and before any other call."""

    def add_state(self, state: VehicleState) -> None: ...

    def add_picture(self, picture: Picture) -> None: ...

    def add_depth(self, frame: DepthFrame) -> None: ...

    def add_range(self, reading: RangeReading) -> None: ...

    def tick(self, now_us: int) -> Setpoint | None:
        """A control period begins. Like `advance`, it gives the setpoint that goes to the autopilot now, if any."""

    def advance(self, now_us: int) -> Setpoint | None:
        """Do all that is due by then."""

    def finish(self, until_us: int) -> None:
        """The flight is over. Answer the pictures that can be taken by then, and skip the rest."""

    def take_answers(self) -> list[tuple[int, Answer | None]]:
        """Since the last call, and in order: each picture's number, with None if it was skipped."""
        ...

    def expected_box(self, t_s: float) -> Box | None:
        """Where it believes that the target is in a frame exposed then."""

    def situation(self, now_s: float) -> Situation: ...

    def rig_errors(self) -> dict[str, tuple[float, float]]:
        """Those that it has estimated, each with its standard deviation."""
        ...

    def account(self, info: RunInfo, folder: Path) -> None:
        """However the flight ended: add to the record what is known only now."""


@runtime_checkable
class Waiting(Protocol):
    """A stack that may keep the vehicle hovering until it has started.

    Meanwhile the world stands still, its pictures have the number -1, and its times count from the hover's start.
    """

    waits: bool

    def ready(self) -> bool: ...

    def begin_chase(self, hovered_us: int) -> None:
        """From now on, times are on the chase's clock."""
