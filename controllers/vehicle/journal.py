"""What a real flight stores: its plan, and each call of the stack in the order in which it was made.

Times are in seconds since the target was designated. `now_s` is when the call was made.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from testbed.controllers.types import Flow, Mission, RangeReading, Setpoint, Vector, VehicleState
from testbed.core.encoding import encodable
from testbed.core.geometry import Quaternion
from testbed.tracker.types import Box, Track

FLIGHT_FORMAT = 1
HEADER_NAME, JOURNAL_NAME, CAMERA_NAME, TABLE_NAME = "flight.json", "journal.jsonl", "camera.mp4", "fly.csv"
DEPTH_NAME = "depth.npy.gz"
Options = dict[str, Any]


@dataclass(frozen=True)
class Part:
    """A tracker, a controller or a depth camera."""

    name: str  # as it was asked for
    options: Options = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)  # what it says of itself


@dataclass(frozen=True)
class Header:
    mission: Mission
    period_s: float
    camera_latency_s: float
    tracker: Part
    controller: Part
    consent: str
    parameters: dict[str, float]  # some of the vehicle's
    began: str
    machine: dict[str, str]
    depth: Part | None = None
    format: int = FLIGHT_FORMAT


@dataclass(frozen=True)
class Heard:
    now_s: float
    t_s: float
    position: Vector
    velocity: Vector
    attitude: Quaternion
    gimbal: Quaternion | None
    in_air: bool = True

    @classmethod
    def of(cls, state: VehicleState, now_s: float, in_air: bool) -> "Heard":
        position, velocity = tuple(state.position.tolist()), tuple(state.velocity.tolist())
        return cls(now_s, state.t_s, position, velocity, state.attitude, state.gimbal, in_air)

    @property
    def state(self) -> VehicleState:
        return VehicleState(self.t_s, np.array(self.position), np.array(self.velocity), self.attitude, self.gimbal)


@dataclass(frozen=True)
class Ranged:
    now_s: float
    reading: RangeReading


@dataclass(frozen=True)
class Mapped:
    """The stack gets a depth frame, which is the next in the depth file."""

    now_s: float
    stamp_s: float


@dataclass(frozen=True)
class Taken:
    """The tracker takes a picture."""

    now_s: float
    stamp_s: float
    number: int  # among all that the camera gave, of which a busy tracker skips some
    first: Box | None  # the operator's box
    video_s: float | None  # where the video has it, if it does


@dataclass(frozen=True)
class Seen:
    """The estimator gets the answer for the picture that was last taken."""

    now_s: float
    track: Track
    flow: Flow | None


@dataclass(frozen=True)
class Asked:
    """The situation is put together for the controller."""

    now_s: float


@dataclass(frozen=True)
class Steered:
    """The answer to that situation."""

    now_s: float
    setpoint: Setpoint
    flown: bool  # whether the vehicle was given it
    mode: str
    target: Vector  # as estimated


@dataclass(frozen=True)
class HandedOver:
    """The vehicle is ours, and the controller starts afresh."""

    now_s: float


@dataclass(frozen=True)
class Ended:
    now_s: float
    text: str
    failed: bool
    findings: str


Event = Heard | Ranged | Mapped | Taken | Seen | Asked | Steered | HandedOver | Ended


def spelled(value: Any, indent: int | None = None) -> str:
    """As JSON, with every digit, so that a replay does the same arithmetic."""
    return json.dumps(value, default=encodable, indent=indent, separators=None if indent else (",", ":")) + "\n"
