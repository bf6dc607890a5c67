"""Stops, sprints and turns, worked into the target's journey one after another.

Each leaves the journey before it as it was, and keeps within the limits on acceleration, braking and cornering.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.scenario.events import SPRINT_S, Event, in_time_order
from testbed.scenario.target import TargetSettings
from testbed.world.routes import (
    PATH_STEP_M,
    SAMPLE_S,
    Limits,
    Path,
    at_distance,
    distances,
    drive,
    evenly,
    rightward,
    smoothed,
)

TURNING_RADIUS_M = {"person": 0.6, "cyclist": 1.3, "drone": 1.5, "truck": 6.5}
CAR_TURNING_RADIUS_M = 4.2
RUN_OUT_M = 0.5  # a route's last metres are driven slowly, and count as its end
SPARE = 100  # points beyond each end of a lane, for the room to turn there
DODGE_EVERY_S, LAST_DODGE_BEFORE_S = 15.0, 8.0
DODGE_STOPS_S = (3, 5)


@dataclass(frozen=True)
class Plan:
    path: Path
    wanted_mps: Array  # the cruising speed at each of the path's points
    travelled_m: Array  # at every SAMPLE_S of the chase
    limits: Limits
    lanes: tuple[Array, Array]  # the one that it is in and the other, each as far as it could get, and point for point
    places: Array  # of each of the path's points, as a row of its lane
    turned_m: float = 0.0  # where its last turn is over

    @classmethod
    def along(
        cls, path: Path, behind: Array, aside_m: float, wanted_mps: Array, travelled_m: Array, limits: Limits
    ) -> "Plan":
        """`behind` is its lane up to the start, and `aside_m` is from that lane to the middle of the road."""
        line, beyond = np.r_[behind, path.points], np.arange(1, SPARE + 1)[:, None]
        lane = np.r_[line[0] - beyond[::-1] * (line[1] - line[0]), line, line[-1] + beyond * (line[-1] - line[-2])]
        other = smoothed(lane - 2 * aside_m * rightward(lane))
        places = SPARE + len(behind) + np.arange(len(path.points), dtype=float)
        return cls(path, np.resize(wanted_mps, len(places)), travelled_m, limits, (lane, other), places)

    def state(self, sample: int) -> tuple[float, float]:
        """Distance and speed."""
        before, now, after = self.travelled_m[[max(sample - 1, 0), sample, sample + 1]].tolist()
        return now, (after - before) / (2 * SAMPLE_S) if sample else 0.0

    def then(self, sample: int, onward_m: Array) -> "Plan":
        """With another journey from that sample on, which holds its last place."""
        rest = self.travelled_m[sample] + onward_m.take(np.arange(len(self.travelled_m) - sample), mode="clip")
        return replace(self, travelled_m=np.r_[self.travelled_m[:sample], rest])


def with_events(plan: Plan, events: Sequence[Event], target: TargetSettings) -> Plan:
    for event in _spelled_out(in_time_order(events), len(plan.travelled_m)):
        plan = _after(plan, event, target)
    return plan


def with_dodges(plan: Plan, target: TargetSettings, rng: np.random.Generator, turns: bool) -> Plan:
    """It stops twice and then turns round, again and again, and does so just round a corner if one is coming."""
    for number in range(int((len(plan.travelled_m) * SAMPLE_S - LAST_DODGE_BEFORE_S) / DODGE_EVERY_S)):
        times_s = (number + 1) * DODGE_EVERY_S + rng.uniform(-3, 0) + np.arange(0, 3, 0.25)
        along_m = plan.travelled_m[(times_s / SAMPLE_S).astype(int)]
        before, now = (np.interp(along_m - back_m, plan.path.along_m, plan.path.yaw) for back_m in (7, 2))
        at_s = float(times_s[(np.abs(now - before) > 0.9).argmax()])
        dodge = Event(at_s=at_s, target="stop", lasts_s=rng.uniform(*DODGE_STOPS_S))
        if number % 3 == 2 and turns and plan.travelled_m[_sample(at_s)] >= plan.turned_m:
            dodge = Event(at_s=at_s, target="turn_round")
        plan = with_events(plan, [dodge], target)
    return plan


def as_done(events: Sequence[Event], travelled_m: Array) -> Iterator[tuple[float, str]]:
    """Times and words. Corners and the target's acceleration may keep a sprint far below the speed asked for."""
    spelled = list(_spelled_out(in_time_order(events), len(travelled_m)))
    for event, end in zip(spelled, [*(_sample(each.at_s) + 1 for each in spelled[1:]), None], strict=False):
        top_mps = np.diff(travelled_m[_sample(event.at_s) : end]).max(initial=0) / SAMPLE_S
        yield event.at_s, f"sprint, reaching {top_mps:.1f} m/s" if event.target == "sprint" else event.target


def _sample(t_s: float) -> int:
    return round(t_s / SAMPLE_S)


def _spelled_out(events: list[Event], samples: int) -> Iterator[Event]:
    """With a `go` wherever a stop or a sprint runs out, and the wait for a first `go` as a stop."""
    if events and events[0].target == "go":
        yield Event(at_s=0, target="stop")
    for event, next_s in zip(events, [*(each.at_s for each in events[1:]), (samples - 3) * SAMPLE_S], strict=False):
        yield event
        lasts_s = event.lasts_s or (SPRINT_S if event.target == "sprint" else math.inf)
        if event.at_s + lasts_s < next_s:
            yield Event(at_s=event.at_s + lasts_s, target="go")


def _after(plan: Plan, event: Event, target: TargetSettings) -> Plan:
    sample = _sample(event.at_s)
    now_m, speed = plan.state(sample)
    if event.target == "stop":
        braking_s = np.minimum(np.arange(len(plan.travelled_m)) * SAMPLE_S, speed / plan.limits.brake_mps2)
        return plan.then(sample, speed * braking_s - plan.limits.brake_mps2 * braking_s**2 / 2)
    if event.target == "turn_round":
        if now_m < plan.turned_m:
            raise BadInputError(f"events: at {event.at_s:g} s the target is still turning round. Leave it more time.")
        radius_m = TURNING_RADIUS_M.get(target.kind, CAR_TURNING_RADIUS_M)
        plan = _turned(plan, now_m + speed**2 / (2 * plan.limits.brake_mps2), radius_m)
    if event.target == "sprint":
        if now_m > plan.path.along_m[-1] - RUN_OUT_M:
            raise BadInputError(f"events: at {event.at_s:g} s the target has reached the end of target.route.")
        return _driven_on(plan, sample, np.full(len(plan.wanted_mps), event.sprint_mps(target)))
    return _driven_on(plan, sample, plan.wanted_mps)


def _driven_on(plan: Plan, sample: int, wanted_mps: Array) -> Plan:
    (now_m, speed), path = plan.state(sample), plan.path
    reach_m = wanted_mps.max() * (
        (len(plan.travelled_m) - sample) * SAMPLE_S + wanted_mps.max() / plan.limits.brake_mps2
    )
    ahead_m = np.arange(0, min(path.along_m[-1] - now_m, reach_m + speed**2 / plan.limits.brake_mps2), PATH_STEP_M)
    if len(ahead_m) < 3:
        return plan
    onward = Path(
        at_distance(path.points, path.along_m, now_m + ahead_m), np.interp(now_m + ahead_m, path.along_m, path.yaw)
    )
    slowest_mps = np.sqrt(np.maximum(speed**2 - 2 * plan.limits.brake_mps2 * ahead_m, 0))
    wanted_mps = wanted_mps[int(now_m / PATH_STEP_M) + 1 :][: len(ahead_m)]
    wanted_mps = np.maximum(np.pad(wanted_mps, (0, len(ahead_m) - len(wanted_mps)), "edge"), slowest_mps)
    return plan.then(sample, drive(onward, wanted_mps, plan.limits, speed))


def _turned(plan: Plan, from_m: float, radius_m: float) -> Plan:
    """It swings out to the right if the road is narrower than its turn, turns left, and goes back in the other lane."""
    kept = min(math.ceil(from_m / PATH_STEP_M) + 1, len(plan.path.points) - 1)
    (lane, other), first = plan.lanes, round(plan.places[kept])
    swing_m = max(radius_m - math.dist(lane[first], other[first]) / 2, 0)
    swing = math.ceil(3.5 * math.sqrt(radius_m * swing_m) / PATH_STEP_M) + 2  # rows, over which it swings out
    last = min(first + swing, len(lane) - 1)
    rows = np.arange(max(min(SPARE, first - 1), 0), last + 1)
    out_m = swing_m * (1 + np.cos(np.pi * np.minimum((last - rows[:, None]) / swing, 1))) / 2
    there, back = lane[rows] + out_m * rightward(lane[rows]), other[rows] - out_m * rightward(other[rows])
    (north, east), angle = (there[-1] - back[-1]) / 2, np.linspace(0, math.pi, 64)[1:-1, None]
    circle = (there[-1] + back[-1]) / 2 + np.cos(angle) * (north, east) + np.sin(angle) * (east, -north)
    loop = np.r_[plan.path.points[:kept], there[rows > first], circle]
    points = np.c_[np.r_[loop, back[::-1]], len(lane) - 1 - np.r_[np.full(len(loop), last), rows[::-1]]]
    even = evenly(points)
    return replace(
        plan,
        path=Path.exactly(even[:, :2]),
        wanted_mps=np.resize(plan.wanted_mps, len(even)),
        lanes=(other[::-1], lane[::-1]),
        places=even[:, 2],
        turned_m=float(distances(points)[min(len(loop) + swing, len(points) - 1)]) - RUN_OUT_M,
    )
