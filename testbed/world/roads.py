"""The road graph of each kind of world, and random walks over it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from testbed.core.geometry import Array
from testbed.world.routes import Path, at_distance, distances, rightward, round_corners
from testbed.world.textures import Texture
from testbed.world.upland import winding_ring

SPACING_M = 4.0  # between the points of a centre line


class Style(NamedTuple):
    texture: Texture
    block_m: float  # mean distance between junctions
    winding_m: float
    lanes_m: tuple[float, ...]  # to the right of the centre line
    half_width_m: float  # that can be driven on
    corner_radius_m: float
    users: tuple[str, ...]  # drawn from evenly, so repeats are weights
    speed_mps: tuple[float, float]  # of its motor traffic
    spacing_m: float = SPACING_M
    tightest_bend_m: float = 0  # the radius of its bends between junctions, which it has only if this is given


_MOTORS = ("sedan", "sedan", "sedan", "hatchback", "hatchback", "suv", "suv", "pickup", "van", "truck")
STYLES = {
    "town": Style(Texture.STREET, 72, 0, (1.75,), 5.5, 11, _MOTORS, (6, 11)),
    "country": Style(Texture.LANE, 160, 16, (1.6,), 3.7, 11, _MOTORS, (8, 15)),
    "field": Style(Texture.TRACK, 160, 10, (1.4,), 3.0, 12, _MOTORS, (5, 11)),
    "park": Style(Texture.PATH, 45, 6, (0.8,), 1.9, 4, ("person", "person", "person", "cyclist"), (3, 5)),
    "highway": Style(Texture.HIGHWAY, 0, 0, (6.6, 3.0), 10.5, 11, (*_MOTORS, "truck"), (13, 24)),
    "upland": Style(Texture.LANE, 0, 0, (1.6,), 3.7, 11, _MOTORS, (7, 13), 2.0),
    "forest": Style(Texture.TRAIL, 120, 10, (0.4,), 1.25, 4, ("person", "cyclist"), (3, 6), 2.0, 8),
    "city": Style(Texture.STREET, 72, 0, (1.75,), 5.5, 11, _MOTORS[:-1], (5, 10)),
    "campus": Style(Texture.PATH, 42, 0, (0.8,), 1.9, 3, ("person",) * 3 + ("runner",) * 2 + ("cyclist",), (3, 5)),
}

Step = tuple[int, int]  # from one junction to the next


@dataclass(frozen=True)
class Roads:
    style: Style
    junctions: Array  # (n, 2) north, east; in a grid, row by row
    lines: dict[Step, Array]  # centre lines, both ways round
    _lanes: dict[tuple[Step, float], Array] = field(default_factory=dict, init=False)
    _chosen: dict[Step, list[tuple[Step, bool, float]]] = field(default_factory=dict, init=False)

    @cached_property
    def exits(self) -> dict[int, list[Step]]:
        found: dict[int, list[Step]] = {}
        for step in self.lines:
            found.setdefault(step[0], []).append(step)
        return found

    @cached_property
    def edges(self) -> list[Step]:
        return [step for step in self.lines if step[0] < step[1]]

    @cached_property
    def _points(self) -> tuple[Array, NDArray[np.int_]]:
        """North and east of every edge's points, and where each edge's begin."""
        lines = [self.lines[edge] for edge in self.edges]
        return np.concatenate(lines).T.copy(), np.cumsum([0, *map(len, lines[:-1])])

    @cached_property
    def _chain(self) -> tuple[Array, Array, Array, Array]:
        """All lines end to end: points with their rightward vectors, distances, and each line's start and length."""
        lines = list(self.lines.values())
        points, ends = np.concatenate(lines), np.cumsum([len(line) for line in lines])
        along_m = distances(points) + np.repeat(np.arange(len(lines)), np.diff(ends, prepend=0))  # no two ends meet
        starts_m = along_m[np.r_[0, ends[:-1]]]
        rows = np.c_[points, np.concatenate([rightward(line) for line in lines])]
        return rows, along_m, starts_m, np.array([distances(line)[-1] for line in lines])

    @property
    def lengths_m(self) -> Array:
        """In the order of `lines`."""
        return self._chain[3]

    def stations(self, lines: NDArray[np.int_], along_m: Array) -> tuple[Array, Array]:
        """The spot that far along each of those lines, by their place in `lines`, and the way to its right."""
        rows, chained_m, starts_m, lengths_m = self._chain
        found = at_distance(rows, chained_m, starts_m[lines] + np.clip(along_m, 0, lengths_m[lines]))
        return found[:, :2], found[:, 2:]

    def lane(self, step: Step, lane_m: float) -> Array:
        """The line that far to the right of the centre line."""
        if (step, lane_m) not in self._lanes:
            self._lanes[step, lane_m] = self.lines[step] + lane_m * rightward(self.lines[step])
        return self._lanes[step, lane_m]

    def near(self, spot: Array, within_m: float) -> list[Step]:
        """The nearest road, and all that are at most `within_m` further away."""
        (north, east), firsts = self._points
        distance = np.sqrt(np.minimum.reduceat((north - spot[0]) ** 2 + (east - spot[1]) ** 2, firsts))
        return [self.edges[i] for i in np.flatnonzero(distance <= distance.min() + within_m).tolist()]

    def starts(self) -> list[Step]:
        """The roads on which a chase may begin."""
        return self.near(np.zeros(2), 60)

    def facing(self, step: Step) -> Step:
        """The same step, or its reverse if the road is not taken that way."""
        return step

    def path_along(self, steps: list[Step], lane_m: float, radius_m: float) -> Path:
        return round_corners([self.lane(step, lane_m) for step in steps], radius_m)

    def _choices(self, came: Step) -> list[tuple[Step, bool, float]]:
        """After a step: each next one, whether that is a turn, and its cost for leading to the edge of the map."""
        if came not in self._chosen:
            arriving, onward = self.lines[came][-1] - self.lines[came][-2], self.exits[came[1]]
            along = {step: float(arriving @ (self.lines[step][1] - self.lines[step][0])) for step in onward}
            self._chosen[came] = [
                (step, along[step] < 0.7 * self.style.spacing_m**2, (len(self.exits[step[1]]) < 4) / 2)
                for step in onward
                if step[1] != came[0]
            ]
        return self._chosen[came]

    def walk(
        self, first: Step, length_m: float, turn_share: float, rng: np.random.Generator, back: bool = False
    ) -> list[Step]:
        """At least `length_m` of road after `first`, keeping to roads not yet taken where it can.

        With `back`, the steps are to be driven the other way.
        """
        steps, taken, turns, covered_m = [first], {first: 1, first[::-1]: 1}, 0, 0.0
        while covered_m < length_m:
            wants_turn = turns < turn_share * len(steps)
            _, step, turn = min(
                (2 * (turn != wants_turn) + 3 * taken.get(step, 0) + cost + rng.random(), step, turn)
                for step, turn, cost in self._choices(steps[-1])
            )
            steps.append(step)
            taken[step] = taken[step[::-1]] = taken.get(step, 0) + 1
            turns += turn
            covered_m += self.style.spacing_m * (len(self.lines[step]) - 1)
        return steps


def counted_off(counts: NDArray[np.int_]) -> tuple[NDArray[np.int_], NDArray[np.int_]]:
    """For groups of those sizes laid end to end: each member's group, and its place in that group."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


def make_roads(kind: str, size_m: float, rng: np.random.Generator) -> Roads:
    style = STYLES[kind]
    if kind == "upland":
        junctions, lines = winding_ring(size_m, style.spacing_m, rng)
    else:
        junctions, lines = _ring(size_m, rng) if kind == "highway" else _grid(style, size_m, rng)
    return Roads(style, junctions, lines | {(b, a): line[::-1].copy() for (a, b), line in lines.items()})


def _grid(style: Style, size_m: float, rng: np.random.Generator) -> tuple[Array, dict[Step, Array]]:
    side = max(3, round(size_m / style.block_m) + 1)
    north, east = np.linspace(-size_m / 2, size_m / 2, side) + rng.uniform(-0.1, 0.1, (2, side)) * style.block_m
    straight = np.stack(np.meshgrid(north, east, indexing="ij"), axis=2).reshape(-1, 2)
    phase = rng.uniform(0, math.tau, 2)

    def bend(points: Array) -> Array:
        return points + style.winding_m * np.sin(points[:, ::-1] * (3.6 / style.block_m) + phase)

    steps = [(i, i + 1) for i in range(side * side) if (i + 1) % side] + [
        (i, i + side) for i in range(side * side - side)
    ]
    starts, ends = straight[np.array(steps).T]
    gaps = np.rint(np.hypot(*(ends - starts).T) / style.spacing_m).astype(int)
    line, place = counted_off(gaps + 1)
    strides = ((ends - starts) / gaps[:, None])[line]
    points = starts[line] + place[:, None] * strides
    if style.tightest_bend_m:
        points += _meander(style, line, place, gaps, rng)[:, None] * strides[:, ::-1] / style.spacing_m
    points = bend(points)
    lines = dict(zip(steps, np.split(points, np.cumsum(gaps + 1)[:-1]), strict=True))
    return bend(straight), lines


def _meander(
    style: Style, line: NDArray[np.int_], place: NDArray[np.int_], gaps: NDArray[np.int_], rng: np.random.Generator
) -> Array:
    """How far aside each point lies: two waves, which die away towards the junctions."""
    rate, phase = math.tau / rng.uniform((26, 44), (36, 60), (len(gaps), 2)), rng.uniform(0, math.tau, (len(gaps), 2))
    size_m = np.array((0.65, 0.35)) / style.tightest_bend_m / rate**2
    waves = size_m[line] * np.sin(rate[line] * place[:, None] * style.spacing_m + phase[line])
    to_end_m = np.minimum(place, gaps[line] - place) * style.spacing_m
    return np.asarray(waves.sum(1) * np.sin(np.minimum(to_end_m / 26, 1) * math.pi / 2) ** 2)


def _ring(size_m: float, rng: np.random.Generator) -> tuple[Array, dict[Step, Array]]:
    parts = 12
    points = round(math.pi * size_m / parts / SPACING_M)
    angle = np.linspace(0, math.tau, parts * points + 1)
    radius = size_m / 2 * (0.92 + 0.05 * np.sin(2 * angle + rng.uniform(0, 6)) + 0.03 * np.sin(3 * angle))
    ring = radius[:, None] * np.stack((np.cos(angle), np.sin(angle)), axis=1)
    return ring[:-1:points], {(i, (i + 1) % parts): ring[i * points : (i + 1) * points + 1] for i in range(parts)}
