"""The settings of the target."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from testbed.scenario.fields import (
    HIGHEST_M,
    AnyCase,
    Coordinate,
    Count,
    KeyedError,
    Number,
    Section,
    Speed,
    as_pair,
    in_order,
)

Colour = Literal["white", "silver", "grey", "black", "red", "blue", "green", "yellow", "orange", "brown"]
Body = Literal["sedan", "hatchback", "suv", "pickup", "van", "truck", "cyclist", "person", "drone"]
Axis = Literal["+x", "-x", "+y", "-y", "+z", "-z"]
Height = Annotated[Number, Field(ge=-HIGHEST_M, le=HIGHEST_M)]
Waypoint = Annotated[
    Annotated[tuple[Coordinate, Coordinate], Tag("tuple[2]")]
    | Annotated[tuple[Coordinate, Coordinate, Height], Tag("tuple[3]")],
    Discriminator(lambda point: "tuple[3]" if isinstance(point, list | tuple) and len(point) > 2 else "tuple[2]"),
]
Waypoints = list[Waypoint]

FASTEST_TIMED_MPS = 100
WITHOUT_TIMES = "To pass over the times in a route's file, set target.track.times to false"
MAX_ROUTE_M = 200_000  # the longest chase at the highest speed covers 162 km


def _signed(axis: object) -> object:
    return axis.lower().rjust(2, "+") if isinstance(axis, str) else axis


def _drivable(route: Waypoints) -> Waypoints:
    if len(set(map(len, route))) > 1:
        raise ValueError("needs a height at every waypoint, or at none")
    spots = [point[:2] for point in route]
    length_m = sum(math.dist(*leg) for leg in pairwise(spots))
    if length_m > MAX_ROUTE_M:
        raise ValueError(f"is {length_m / 1000:,.0f} km long, and the limit is {MAX_ROUTE_M // 1000} km")
    if looks_like_degrees(spots):
        raise ValueError(
            f"looks like degrees of latitude and longitude: as metres, it spans {_span(spots):.2g} m. "
            "Give degrees in a file, under the headings lat and lon. Give metres from a spot near the start"
        )
    return route


def _span(spots: Sequence[Sequence[float]]) -> float:
    return max(max(axis) - min(axis) for axis in zip(*spots, strict=True))


def looks_like_degrees(spots: Sequence[Sequence[float]]) -> bool:
    """As metres it would be tiny and far from the origin. The more digits it has, the larger it may be."""

    def in_steps_of(step: float) -> bool:
        return all(abs(value / step - round(value / step)) < 1e-6 for spot in spots for value in spot)

    span, away = _span(spots), math.hypot(*spots[0])
    least, most = sorted(max(map(abs, axis)) for axis in zip(*spots, strict=True))
    if most > 360 or (least > 90 and span >= 1):
        return 0 < span < 0.1
    if not in_steps_of(0.01):  # it may cross the antimeridian
        span = min(span, _span([[value % 360 for value in spot] for spot in spots]))
    largest = 0 if in_steps_of(0.5) else min(5 if in_steps_of(0.01) else 12, away / 3)
    return 0 < span < max(0.1, min(1, away), largest)


class TrackSettings(Section):
    """How to take the file that `target.route` names. A stored scenario has the result instead."""

    from_s: Number | None = Field(None, ge=0)
    """Where the stretch to fly begins, from the first fix. Left out, a wait of over 30 s at the start is skipped."""
    to_s: Number | None = Field(None, gt=0)
    """Where it ends. Left out, it goes on for as long as the chase does."""
    from_m: Number | None = Field(None, ge=0)
    """In place of `from_s`: a distance along the track."""
    to_m: Number | None = Field(None, gt=0)
    """In place of `to_s`."""
    number: Count | None = Field(None, ge=1)
    """Which of a GPX file's tracks, from 1. Left out, they are joined for as long as each continues the last."""
    times: bool = True
    """False passes over its times and speeds, so that `target.speed_mps`, behaviours and events apply."""
    heights: bool = True
    """False passes over its heights."""

    @model_validator(mode="after")
    def _one_measure(self) -> "TrackSettings":
        if {self.from_s, self.to_s} != {None} and {self.from_m, self.to_m} != {None}:
            raise ValueError("takes a stretch in seconds or in metres, not both")
        if (self.from_s or self.from_m or 0) >= (self.to_s or self.to_m or math.inf):
            raise ValueError("should end after it begins")
        return self


class TargetSettings(Section):
    kind: Annotated[Literal["car", Body], AnyCase] = "car"
    """`car` is a sedan, hatchback or SUV, by seed. A person runs above 2.2 m/s."""
    look: Annotated[Literal["random", Colour], AnyCase] = "random"
    """Colour of paint or clothes."""
    model: str | None = None
    """A glTF or OBJ file to draw instead. It is scaled to the length of `kind`."""
    model_forward: Annotated[Axis, BeforeValidator(_signed)] | None = None
    """The axis of the model's file that its nose points along. Left out, it is `+z`, or `-y` if Z is up."""
    model_up: Annotated[Axis, BeforeValidator(_signed)] | None = None
    """The axis of the model's file that points up. Left out, it is `+y`, or `+z` if the nose is along Y."""
    route: Annotated[Waypoints, Field(min_length=2, max_length=10_000), AfterValidator(_drivable)] | None = None
    """`[north_m, east_m]` or `[north_m, east_m, up_m]` waypoints, or the path of a GPX or CSV file. The
    ground is shaped to any heights. Left out, it takes the roads."""
    track: TrackSettings | None = None
    route_notes: Annotated[list[Annotated[str, Field(max_length=500)]], Field(max_length=50)] | None = None
    """What was changed in the route's file. It is filled in when the file is read, and shown in the report."""
    times_s: list[Annotated[Number, Field(ge=0, le=86_400)]] | None = Field(None, max_length=10_000)
    """When it is at each waypoint of `route`, in place of its speeds and limits. A waypoint given twice is a stop."""
    behaviour: Annotated[Literal["cruise", "stop_and_go", "u_turn", "evade", "dodge"], AnyCase] = "cruise"
    """`evade` swerves, and changes speed often and fully. `dodge` stops about every 15 s, and every third time turns
    round instead; `events` take the place of those. None reacts to the drone."""
    speed_mps: Annotated[tuple[Speed, Speed], BeforeValidator(as_pair), AfterValidator(in_order)] = (6, 12)
    """One speed, or the lowest and highest to cruise at. It starts from rest and slows for corners."""
    accel_mps2: Number = Field(2, ge=0.1, le=15)
    """Hardest acceleration."""
    brake_mps2: Number = Field(3, ge=0.1, le=15)
    """Hardest braking."""
    corner_mps2: Number = Field(4, ge=0.1, le=15)
    """Hardest cornering."""
    turn_share: Number = Field(0.6, ge=0, le=1)
    """It turns at this share of junctions, or more where the road ends."""
    lookalikes: Count = Field(0, ge=0, le=20)
    """Copies of the target. The first travels just ahead of it; the others meet it or cross its path."""
    lookalikes_differ: bool = False
    """Whether the copies differ from the target in a detail: a sunroof, roof bars, a truck's load or trousers."""
    altitude_m: Number = Field(0, ge=0, le=100)
    """Mean height above the ground, for a `drone`."""

    @property
    def route_has_heights(self) -> bool:
        """Other than one height throughout."""
        return len({point[2:] for point in self.route or ()}) > 1

    @model_validator(mode="after")
    def _consistent(self) -> "TargetSettings":
        if (self.kind == "drone") != (self.altitude_m > 0):
            raise ValueError("needs altitude_m above 0 for a drone, and for nothing else")
        if self.model_forward and self.model_up and self.model_forward[1] == self.model_up[1]:
            raise ValueError("needs model_forward and model_up on different axes")
        if self.lookalikes_differ and (self.model or self.kind == "drone"):
            raise ValueError("has no details for lookalikes_differ to change in a drone or in a model of your own")
        if self.route_has_heights and self.kind == "drone":
            raise ValueError("cannot give a drone's route heights: they are the ground's. Use altitude_m")
        if self.route and self.behaviour == "u_turn":
            raise ValueError("cannot add U-turns to waypoints; put them in the route")
        if self.route and len({point[:2] for point in self.route}) < 2:
            raise ValueError("needs a route with at least two different waypoints")
        if self.times_s is not None:
            self._check_times(self.times_s)
        return self

    def _check_times(self, times_s: list[float]) -> None:
        if not self.route or len(times_s) != len(self.route) or any(a >= b for a, b in pairwise(times_s)):
            raise KeyedError("times_s", "needs a time for each waypoint of the route, each later than the one before")
        if self.behaviour != "cruise":
            raise KeyedError("times_s", f"leaves no room for the behaviour {self.behaviour}. {WITHOUT_TIMES}")
        for (here, there), (left_s, arrived_s) in zip(pairwise(self.route), pairwise(times_s), strict=True):
            if math.dist(here[:2], there[:2]) > FASTEST_TIMED_MPS * (arrived_s - left_s):
                raise KeyedError("times_s", f"has it go faster than {FASTEST_TIMED_MPS} m/s after {left_s:g} s")
