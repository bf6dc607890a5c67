"""Everything that a host and an agent can say to each other.

The host asks, and the agent replies. Any request may get a Refusal, and either end gives the other up after 8 s
without a heartbeat.

    Hello -> Welcome    claims the agent, and may take 15 minutes to build an engine
    Seek  -> Alive      in place of a first box
    Look  -> Seen       one frame
    Brief -> Briefed    for the onboard placement, as are the next three
    Pump  -> Pumped     until MAVSDK is in offboard mode
    Depth -> Alive
    Steer -> Steered    one control tick
    Bye   -> Alive      releases the agent
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from testbed.controllers.types import Flow, Mission, RangeReading, Setpoint, Sighting, Vector
from testbed.tracker.types import Box, Hint, Track

MAX_SIDE_PX = 4096

Side = Annotated[int, Field(ge=1, le=MAX_SIDE_PX)]
Micros = Annotated[int, Field(ge=0, le=3_600_000_000)]
Name = Annotated[str, Field(max_length=500)]
Options = Annotated[dict[Name, bool | int | float | Name], Field(max_length=100)]


@dataclass(frozen=True)
class Reading:
    """The board's sensors at one moment. What it does not have is left out."""

    gauges: dict[str, float] = field(default_factory=dict)  # each name ends in its unit
    throttled_by: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Telemetry:
    """MAVLink from the autopilot, which ends with an attitude stamped `stamp_s` on the autopilot's clock."""

    mavlink: bytes
    stamp_s: float
    epoch_us: int  # on that clock, when the chase began


@dataclass(frozen=True)
class Heard:
    """A tracker's answer reaches the estimator, or a setpoint the vehicle. The host owns the clock, and says when."""

    what: Sighting | Setpoint
    now_s: float


@dataclass(frozen=True)
class Ranged:
    reading: RangeReading


News = Annotated[list[Telemetry | Heard | Ranged], Field(max_length=10_000)]  # in the order in which it happened


@dataclass(frozen=True)
class Hello:
    """Claims the agent, and starts a tracker on it."""

    tracker: Name | None
    options: Options = field(default_factory=dict)


@dataclass(frozen=True)
class Welcome:
    tracker: dict[str, str]
    board: dict[str, str]


@dataclass(frozen=True)
class Seek:
    """In place of a first box. Any picture of the target follows as a second part. The reply is Alive."""

    kind: Name
    width: Side | None = None
    height: Side | None = None
    expected: Box | None = None
    encoding: Literal["rgb"] = "rgb"


@dataclass(frozen=True)
class Look:
    """The picture follows as a second part."""

    width: Side
    height: Side
    encoding: Literal["rgb", "jpeg"]
    first: Box | None = None  # starts the tracker on this box
    hint: Hint | None = None
    stamp_s: float = 0.0  # a board that runs the whole stack finds the hint and `dt_s` from this
    news: News = field(default_factory=list)
    dt_s: float | None = None


@dataclass(frozen=True)
class Seen:
    track: Track
    compute_us: Micros
    reading: Reading | None = None
    flow: Flow | None = None  # from a board that runs the whole stack


@dataclass(frozen=True)
class Depth:
    """Its metres follow as a second part, in little-endian 32-bit floats. The reply is Alive."""

    width: Side
    height: Side
    stamp_s: float
    news: News


@dataclass(frozen=True)
class Brief:
    """Starts the estimator, a controller and MAVSDK on the board."""

    mission: Mission
    controller: Name
    options: Options
    period_s: Annotated[float, Field(gt=0, le=1)]
    compensate: bool


@dataclass(frozen=True)
class Briefed:
    mavsdk: str  # its version
    controller: dict[str, str] = field(default_factory=dict)  # what it says of itself, such as a policy's hash
    reads_depth: bool = False


@dataclass(frozen=True)
class Pump:
    """Carries MAVLink both ways while MAVSDK finds the vehicle and enters offboard mode."""

    mavlink: bytes


@dataclass(frozen=True)
class Pumped:
    mavlink: bytes
    ready: bool


@dataclass(frozen=True)
class Steer:
    """One control tick."""

    t_s: float
    news: News


@dataclass(frozen=True)
class Steered:
    mavlink: bytes  # ends with MARKER
    setpoint: Setpoint  # as handed to MAVSDK
    estimate: Vector  # of the target's position
    compute_us: Micros
    reading: Reading | None = None


@dataclass(frozen=True)
class Bye:
    pass


@dataclass(frozen=True)
class Alive:
    """The agent's probe, to learn whether its host is still connected. It needs no answer."""


@dataclass(frozen=True)
class Refusal:
    """Any request may get this in place of its reply."""

    text: str
    bad_input: bool = False


MARKER = "tick"  # the name of the NAMED_VALUE_INT that follows each setpoint

Request = Hello | Seek | Look | Depth | Brief | Pump | Steer | Bye
Reply = Welcome | Seen | Briefed | Pumped | Steered | Alive | Refusal
