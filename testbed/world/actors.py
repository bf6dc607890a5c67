"""Who moves where: the target's journey, and traffic planned to meet it without touching it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path as FilePath
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from testbed.compiler import jit
from testbed.core.geometry import Array, Quaternion, from_euler
from testbed.core.seeds import stream
from testbed.scenario.events import can_turn_round
from testbed.scenario.schema import Scenario
from testbed.scenario.target import TargetSettings
from testbed.world import models
from testbed.world.events import Plan, with_dodges, with_events
from testbed.world.models import Model
from testbed.world.roads import Roads, Step
from testbed.world.routes import (
    DOWN,
    PATH_STEP_M,
    SAMPLE_S,
    TRAVELLED,
    YAW,
    Limits,
    Path,
    drive,
    nearest,
    rightward,
    round_corners,
)
from testbed.world.standing import axes_of

MODEL = 5  # the column after a journey's own. On hills, pitch and roll follow it
_STRAIGHT_DOWN = np.array((0.0, 0.0, 1.0))
VISIT_S = 30.0  # other road users come from afar, pass the target and leave within about this time
RUNS_ABOVE_MPS = 2.2
ON_FOOT_MPS = {"person": (1.1, 1.7), "runner": (2.5, 4.0)}
Rng = np.random.Generator
Choice = TypeVar("Choice")


class Actor(NamedTuple):
    model: Model
    position: Array  # NED of the middle of its footprint
    yaw: float
    travelled_m: float
    velocity: Array
    yaw_rate: float
    pitch: float = 0.0
    roll: float = 0.0

    @property
    def attitude(self) -> Quaternion:
        return from_euler(self.roll, self.pitch, self.yaw)

    @property
    def axes(self) -> Array:
        """Its forward, right and down in the world, as rows."""
        return np.array(axes_of(self.yaw, self.pitch, self.roll))

    @property
    def centre(self) -> Array:
        down = self.axes[2] if self.pitch or self.roll else _STRAIGHT_DOWN
        return self.position - down * (self.model.size_m[2] / 2)

    def to_world(self, points: Array) -> Array:
        return points @ self.axes + self.position


@dataclass(frozen=True)
class Cast:
    models: list[Model]  # the target's first
    journeys: Array  # (samples, slots, 6); slot 0 is the target, and an empty slot is NaN
    route: Path  # the target's

    def at(self, t_s: float, slots: int | None = None) -> list[Actor]:
        """Everyone present at that time, the target first. `slots=1` gives the target alone."""
        sample, share = divmod(max(t_s, 0) / SAMPLE_S, 1)
        before, after = self.journeys[int(sample) : int(sample) + 2, :slots]
        change = after - before
        now, rate = before + share * change, change / SAMPLE_S
        return [
            Actor(
                self.models[int(row[MODEL])], position, row[YAW], row[TRAVELLED], velocity, yaw_rate, *row[MODEL + 1 :]
            )
            for row, position, velocity, yaw_rate in zip(
                now.tolist(), now[:, :3], rate[:, :3], rate[:, YAW].tolist(), strict=True
            )
            if not math.isnan(row[MODEL])
        ]


def make_cast(scenario: Scenario, roads: Roads) -> Cast:
    settings = scenario.target
    samples = math.ceil(scenario.duration_s / SAMPLE_S) + 20
    target = _target_model(settings, stream(scenario.seed, "look"))
    rng = stream(scenario.seed, "route")
    if settings.route and settings.times_s:
        from testbed.world.timed import timed_journey  # SciPy is slow to import

        path, travelled = timed_journey(np.array(settings.route, float)[:, :2], np.array(settings.times_s), samples)
    else:
        path, travelled = _driven(scenario, roads, target, samples, rng)

    cast = Cast([target], np.full((samples, 1 + settings.lookalikes + scenario.world.traffic, 6), np.nan), path)
    cast.journeys[:, 0] = np.c_[path.journey(travelled), np.zeros(samples)]
    if settings.lookalikes_differ:
        cast.models.append(_target_model(settings, stream(scenario.seed, "look"), altered=True))
    if settings.lookalikes:
        gap_m = (target.size_m[0] * 1.5 + 2) * (1.4 + 0.4 * np.sin(travelled / 25 + rng.uniform(0, 6)))
        cast.journeys[:, 1] = np.c_[path.journey(travelled + gap_m), np.full(samples, len(cast.models) - 1)]
    rng = stream(scenario.seed, "traffic")
    for slot in range(1 + min(settings.lookalikes, 1), cast.journeys.shape[1]):
        _fill_slot(cast, slot, roads, settings if slot <= settings.lookalikes else None, rng)
    if settings.altitude_m:
        flying = cast.journeys[:, : 1 + settings.lookalikes]
        flying[..., DOWN] = -settings.altitude_m - min(2, settings.altitude_m / 4) * np.sin(flying[..., TRAVELLED] / 20)
    return cast


def _driven(scenario: Scenario, roads: Roads, target: Model, samples: int, rng: Rng) -> tuple[Path, Array]:
    """The target's path, and how far along it is at each sample."""
    settings = scenario.target
    path = _target_path(settings, roads, settings.speed_mps[1] * samples * SAMPLE_S + 80, rng)
    wanted_mps = _wanted_speeds(path, settings.speed_mps, settings.behaviour, rng)
    limits = Limits(settings.accel_mps2, settings.brake_mps2, settings.corner_mps2)
    travelled = drive(path, wanted_mps, limits, 0)[:samples]
    travelled = np.pad(travelled, (0, samples - len(travelled)), "edge")
    if scenario.events or settings.behaviour == "dodge":
        plan = _eventful(scenario, roads, target, wanted_mps, travelled, limits)
        path, travelled = plan.path, plan.travelled_m
    return path, travelled


def _eventful(
    scenario: Scenario, roads: Roads, target: Model, wanted_mps: Array, travelled_m: Array, limits: Limits
) -> Plan:
    """The same route, drawn further ahead for sprints, and backwards from its start for turns."""
    settings, rng = scenario.target, stream(scenario.seed, "events")
    sprints_mps = [event.sprint_mps(settings) for event in scenario.events if event.target == "sprint"]
    length_m = max([settings.speed_mps[1], *sprints_mps]) * len(travelled_m) * SAMPLE_S + 80
    path = _target_path(settings, roads, length_m, stream(scenario.seed, "route"))
    behind: Array = np.empty((0, 2))
    aside_m = target.size_m[1] / 2 + 0.1
    if not settings.route:
        straight_back = roads.walk(_first_step(roads, stream(scenario.seed, "route"))[::-1], 1, 0.0, rng, back=True)[1]
        steps = roads.walk(straight_back, length_m, settings.turn_share, rng, back=True)
        steps = [step[::-1] for step in steps[::-1]]
        behind = roads.path_along(steps, roads.style.lanes_m[0], _corner_radius_m(settings, roads)).points[:-2]
        aside_m = aside_m if settings.behaviour == "u_turn" else max(aside_m, roads.style.lanes_m[0])
    plan = Plan.along(path, behind, aside_m, wanted_mps, travelled_m, limits)
    if scenario.events:
        return with_events(plan, scenario.events, settings)
    return with_dodges(plan, settings, rng, can_turn_round(settings, scenario.world.kind))


def _target_model(settings: TargetSettings, rng: Rng, altered: bool = False) -> Model:
    car, paint, variant = _any(models.CARS, rng), models.random_paint(rng), int(rng.integers(12))
    if altered:
        variant += 2 if variant % 4 == 3 else 1  # a car's variants 3 and 4 are both plain
    model = models.built_in(
        car if settings.kind == "car" else settings.kind,
        paint if settings.look == "random" else settings.look,
        variant,
        settings.speed_mps[1] > RUNS_ABOVE_MPS,
    )
    if settings.model:
        return models.from_file(FilePath(settings.model), model, settings.model_forward, settings.model_up)
    return model


def _any(choices: Sequence[Choice], rng: Rng) -> Choice:
    return choices[int(rng.integers(len(choices)))]


def _any_step(roads: Roads, edges: list[Step], rng: Rng) -> Step:
    edge = _any(edges, rng)
    return roads.facing(_any((edge, edge[::-1]), rng))


def _in_lane(roads: Roads, steps: list[Step], lane_m: float) -> list[Array]:
    return [roads.lane(step, lane_m) for step in steps]


def _first_step(roads: Roads, rng: Rng) -> Step:
    return _any_step(roads, roads.starts(), rng)


def _corner_radius_m(settings: TargetSettings, roads: Roads) -> float:
    return 2.0 if settings.kind == "person" else roads.style.corner_radius_m


def _target_path(settings: TargetSettings, roads: Roads, length_m: float, rng: Rng) -> Path:
    style, radius_m = roads.style, _corner_radius_m(settings, roads)
    if settings.route:
        points = np.array(settings.route, float)[:, :2]
        points = points[np.r_[True, np.diff(points, axis=0).any(1)]]
        path = round_corners([points[i : i + 2] for i in range(len(points) - 1)], radius_m)
    else:
        first = _first_step(roads, rng)
        steps = roads.walk(first, length_m, settings.turn_share, rng)
        if settings.behaviour == "u_turn":
            path = round_corners(_with_u_turns(roads, first, length_m, settings.turn_share, rng), radius_m)
        else:
            path = roads.path_along(steps, style.lanes_m[0], radius_m)
    if settings.behaviour == "evade":
        wavelength_m = 4.5 * settings.speed_mps[1]
        swerve = np.sin(path.along_m * math.tau / wavelength_m) * np.minimum(path.along_m / wavelength_m, 1)
        path = Path.through(path.points + 0.7 * style.lanes_m[-1] * (swerve[:, None] - 0.4) * rightward(path.points))
    return path


def _with_u_turns(roads: Roads, first: Step, length_m: float, turn_share: float, rng: Rng) -> list[Array]:
    """Turn round half-way along every second road, swinging out to the kerb on both sides."""
    lane_m, legs = roads.style.lanes_m[0], []
    legs += _in_lane(roads, [first], lane_m)
    while length_m > 0:
        out = roads.walk(first, 1, turn_share, rng)[1]
        line = roads.lines[out][: len(roads.lines[out]) * 2 // 3]
        wide = np.clip(np.arange(-len(line), 0) / 4 + 1.5, 0, 1)[:, None]
        offset = (lane_m + max(0, roads.style.half_width_m - 1.2 - lane_m) * wide) * rightward(line)
        first = roads.walk(out[::-1], 1, turn_share, rng)[1]
        legs += [line + offset, (line - offset)[::-1], *_in_lane(roads, [first], lane_m)]
        length_m -= sum(math.dist(leg[0], leg[-1]) for leg in legs[-3:]) / 2
    return legs


def _wanted_speeds(path: Path, range_mps: tuple[float, float], behaviour: str, rng: Rng) -> Array:
    """Stretches at the top speed, with slower ones between."""
    low, high = range_mps
    wanted, start, fast = np.empty(len(path.points)), 0, True
    while start < len(wanted):
        if behaviour == "evade":
            speed, lasts_s = high if fast else low, rng.uniform(3, 5)
        else:
            speed, lasts_s = (
                (high, rng.uniform(9, 14)) if fast else (rng.uniform(low, (low + high) / 2), rng.uniform(3, 6))
            )
        end = start + max(2, int(speed * lasts_s / PATH_STEP_M))
        wanted[start:end] = speed
        if behaviour == "stop_and_go" and not fast:
            wanted[start] = 0
        start, fast = end, not fast
    return wanted


def _fill_slot(cast: Cast, slot: int, roads: Roads, copy_of: TargetSettings | None, rng: Rng) -> None:
    """One visit after another. The first is already under way when the chase begins."""
    visit = round(VISIT_S / SAMPLE_S)
    for start in range(-int(rng.integers(visit)), len(cast.journeys), visit):
        if copy_of:
            index, speeds = int(copy_of.lookalikes_differ), copy_of.speed_mps
        else:
            body = _any(roads.style.users, rng)
            speeds, runs = ON_FOOT_MPS.get(body, roads.style.speed_mps), body == "runner"
            body = "person" if runs else body
            variants = 4 if body in models.SHAPES else 1  # figures are slow to build, and differ by their clothes
            model = models.built_in(body, models.random_paint(rng), int(rng.integers(variants)), runs)
            if model not in cast.models:
                cast.models.append(model)
            index = cast.models.index(model)
        rows = np.arange(max(start, 0), min(start + visit - 1, len(cast.journeys)))  # an empty row parts two visits
        meets = min(max(start + visit // 2, 0), len(cast.journeys) - 1)
        sizes_m = np.array([each.size_m for each in cast.models])
        for attempt in range(20 if len(rows) else 0):
            within_m = 10 if copy_of else 25 + 5 * attempt
            journey = _passing(roads, cast.journeys[meets, 0, :2], (rows - meets), speeds, within_m, rng)
            if not _touches(cast.journeys, rows[0], slot, journey, sizes_m, index):
                visited = cast.journeys[rows[0] : rows[-1] + 1, slot]
                visited[:, :MODEL], visited[:, MODEL] = journey, index
                break


def _passing(
    roads: Roads, spot: Array, rows: NDArray[np.int_], speeds: tuple[float, float], within_m: float, rng: Rng
) -> Array:
    """A journey that passes near the spot a few seconds from row 0."""
    step = _any_step(roads, roads.near(spot, within_m), rng)
    speed = rng.uniform(*speeds)
    reach_m = speed * (VISIT_S + 10)
    behind = [each[::-1] for each in roads.walk(step[::-1], reach_m, 0.0, rng, back=True)[:0:-1]]
    steps, lane_m = behind + roads.walk(step, reach_m, 0.3 * rng.random(), rng), _any(roads.style.lanes_m, rng)
    path, lane = roads.path_along(steps, lane_m, roads.style.corner_radius_m), roads.lane(step, lane_m)
    travelled = drive(path, np.full(len(path.points), speed), Limits(2, 3, 3), speed)
    closest = lane[nearest(lane, spot)]
    passes = np.searchsorted(travelled, nearest(path.points, closest) * PATH_STEP_M)
    return path.journey(travelled.take(rows + passes + round(rng.uniform(-3, 3) / SAMPLE_S), mode="clip"))


@jit()
def _touches(journeys: Array, first_row: int, slot: int, journey: Array, sizes_m: Array, model: int) -> bool:
    """Whether the journey's footprint ever comes within a small gap of an earlier slot's."""
    for row in range(0, len(journey), 2):
        for earlier in range(slot):
            other = journeys[first_row + row, earlier]
            north, east = other[0] - journey[row, 0], other[1] - journey[row, 1]
            if abs(north) < 10 and abs(east) < 10:
                mine, theirs = (journey[row, YAW], sizes_m[model]), (other[YAW], sizes_m[int(other[MODEL])])
                if not (_apart(north, east, *mine, *theirs) or _apart(north, east, *theirs, *mine)):
                    return True
    return False


@jit()
def _apart(north: float, east: float, yaw: float, size_m: Array, far_yaw: float, far_size_m: Array) -> bool:
    """Whether there is a gap along either axis of the first footprint."""
    cos, sin = abs(math.cos(yaw - far_yaw)), abs(math.sin(yaw - far_yaw))
    ahead, aside = north * math.cos(yaw) + east * math.sin(yaw), east * math.cos(yaw) - north * math.sin(yaw)
    return bool(
        abs(ahead) > (size_m[0] + far_size_m[0] * cos + far_size_m[1] * sin) / 2 + 1.5
        or abs(aside) > (size_m[1] + far_size_m[0] * sin + far_size_m[1] * cos) / 2 + 0.1
    )
