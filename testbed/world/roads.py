"""The road graph of each kind of world, and random walks over it."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from testbed.controllers.geometry import Array
from testbed.world.textures import Texture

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


_MOTORS = ("sedan", "sedan", "sedan", "hatchback", "hatchback", "suv", "suv", "pickup", "van", "truck")
STYLES = {
    "town": Style(Texture.STREET, 72, 0, (1.75,), 5.5, 11, _MOTORS, (6, 11)),
    "country": Style(Texture.LANE, 160, 16, (1.6,), 3.7, 11, _MOTORS, (8, 15)),
    "field": Style(Texture.TRACK, 160, 10, (1.4,), 3.0, 12, _MOTORS, (5, 11)),
    "park": Style(Texture.PATH, 45, 6, (0.8,), 1.9, 4, ("person", "person", "person", "cyclist"), (3, 5)),
    "highway": Style(Texture.HIGHWAY, 0, 0, (6.6, 3.0), 10.5, 11, (*_MOTORS, "truck"), (13, 24)),
}

Step = tuple[int, int]  # from one junction to the next


@dataclass(frozen=True)
class Roads:
    style: Style
    junctions: Array  # (n, 2) north, east; in a grid, row by row
    lines: dict[Step, Array]  # centre lines, both ways round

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
    def _points(self) -> tuple[Array, Array]:
        lines = [self.lines[edge] for edge in self.edges]
        return np.concatenate(lines), np.repeat(np.arange(len(lines)), [len(line) for line in lines])

    def near(self, spot: Array, within_m: float) -> list[Step]:
        """The nearest road, and all that are at most `within_m` further away."""
        points, owner = self._points
        distance = np.hypot(*(points - spot).T)
        return [self.edges[i] for i in np.unique(owner[distance <= distance.min() + within_m])]

    def walk(self, first: Step, length_m: float, turn_share: float, rng: np.random.Generator) -> list[Step]:
        """At least `length_m` of road after `first`, keeping to roads not yet taken where it can."""
        steps, taken, turns, covered_m = [first], Counter([frozenset(first)]), 0, 0.0
        while covered_m < length_m:
            came = steps[-1]
            choices = [step for step in self.exits[came[1]] if step[1] != came[0]]
            turning = [self._turns(came, step) for step in choices]
            wants_turn = turns < turn_share * len(steps)
            costs = [
                2 * (turn != wants_turn) + 3 * taken[frozenset(step)] + (len(self.exits[step[1]]) < 4) / 2
                for step, turn in zip(choices, turning, strict=True)
            ]
            best = int(np.argmin(costs + rng.random(len(costs))))
            steps.append(choices[best])
            taken[frozenset(choices[best])] += 1
            turns += turning[best]
            covered_m += SPACING_M * (len(self.lines[choices[best]]) - 1)
        return steps

    def _turns(self, came: Step, going: Step) -> bool:
        before, after = self.lines[came], self.lines[going]
        return bool((before[-1] - before[-2]) @ (after[1] - after[0]) < 0.7 * SPACING_M**2)


def make_roads(kind: str, size_m: float, rng: np.random.Generator) -> Roads:
    style = STYLES[kind]
    junctions, lines = _ring(size_m, rng) if kind == "highway" else _grid(style, size_m, rng)
    return Roads(style, junctions, lines | {(b, a): line[::-1] for (a, b), line in lines.items()})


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
    lines = {
        (a, b): bend(np.linspace(straight[a], straight[b], round(math.dist(straight[a], straight[b]) / SPACING_M) + 1))
        for a, b in steps
    }
    return bend(straight), lines


def _ring(size_m: float, rng: np.random.Generator) -> tuple[Array, dict[Step, Array]]:
    parts = 12
    points = round(math.pi * size_m / parts / SPACING_M)
    angle = np.linspace(0, math.tau, parts * points + 1)
    radius = size_m / 2 * (0.92 + 0.05 * np.sin(2 * angle + rng.uniform(0, 6)) + 0.03 * np.sin(3 * angle))
    ring = radius[:, None] * np.stack((np.cos(angle), np.sin(angle)), axis=1)
    return ring[:-1:points], {(i, (i + 1) % parts): ring[i * points : (i + 1) * points + 1] for i in range(parts)}
