"""What the target does at set times."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field, model_validator

from testbed.scenario.fields import AnyCase, KeyedError, Number, Section, Speed
from testbed.scenario.target import WITHOUT_TIMES, TargetSettings

SPRINT_S, SPRINT_FACTOR = 6.0, 1.5
FASTEST_MPS = {"person": 9.0, "cyclist": 16.0, "truck": 30.0, "drone": 30.0}
FASTEST_CAR_MPS = 45.0


class Event(Section):
    at_s: Number = Field(ge=0)
    """When it begins, on the chase's clock."""
    target: Annotated[Literal["turn_round", "stop", "go", "sprint"], AnyCase]
    """`go` ends a stop or a sprint. As the first event, it makes the target wait at the start until then."""
    lasts_s: Number | None = Field(None, gt=0)
    """For `stop`, braking included, and `sprint`. Left out, a stop lasts until the next event, and a sprint 6 s."""
    speed_mps: Speed | None = None
    """For `sprint`. Left out, it is 1.5 times the highest of `target.speed_mps`, or the fastest that its kind goes."""

    @model_validator(mode="after")
    def _consistent(self) -> "Event":
        if self.lasts_s is not None and self.target not in ("stop", "sprint"):
            raise KeyedError("lasts_s", "belongs to stop and sprint only")
        if self.speed_mps is not None and self.target != "sprint":
            raise KeyedError("speed_mps", "belongs to sprint only")
        return self

    def sprint_mps(self, target: TargetSettings) -> float:
        return self.speed_mps or min(SPRINT_FACTOR * target.speed_mps[1], _fastest_mps(target))


def _fastest_mps(target: TargetSettings) -> float:
    return FASTEST_MPS.get(target.kind, FASTEST_CAR_MPS)


def can_turn_round(target: TargetSettings, world_kind: str) -> bool:
    return world_kind != "highway" or bool(target.route) or target.kind == "drone"


def in_time_order(events: Sequence[Event]) -> list[Event]:
    return sorted(events, key=lambda event: event.at_s)


def check_events(events: Sequence[Event], target: TargetSettings, world_kind: str, duration_s: float) -> None:
    for before, event in pairwise([None, *in_time_order(events)]):
        assert event
        if problem := _problem(event, before, target, world_kind, duration_s):
            raise KeyedError("events", f"has {event.target} at {event.at_s:g} s, {problem}")


def _problem(event: Event, before: Event | None, target: TargetSettings, world_kind: str, duration_s: float) -> str:
    if event.at_s >= duration_s:
        return "after the chase has ended"
    if target.times_s:
        return f"but target.times_s already says where it is. {WITHOUT_TIMES}"
    if before and before.at_s == event.at_s:
        return f"at the same time as {before.target}"
    if event.target == "go" and before and before.target not in ("stop", "sprint"):
        return "with no stop or sprint before it to end"
    if event.target == "turn_round" and not can_turn_round(target, world_kind):
        return "but a barrier divides the highway"
    if event.target == "sprint" and event.sprint_mps(target) > _fastest_mps(target):
        return f"faster than the {_fastest_mps(target):g} m/s that a {target.kind} can go"
    if event.target == "sprint" and event.sprint_mps(target) <= target.speed_mps[1]:
        return f"but {event.sprint_mps(target):g} m/s is no faster than it cruises. Lower target.speed_mps"
    return ""
