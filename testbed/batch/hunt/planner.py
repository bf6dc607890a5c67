"""A path for a drone that knows the world and the target's future: a beam search over its accelerations."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from testbed.controllers.types import Mission
from testbed.core.geometry import Array, Intrinsics, Pose, from_euler, to_matrix
from testbed.flight.proximity import PEOPLE
from testbed.render.depth import DepthRenderer
from testbed.scenario.schema import Scenario
from testbed.world.build import World

STEP_S, CHILDREN = 0.4, 16
LEVEL_MPS2, VERTICAL_MPS2, CHANGE_MPS2 = 4.5, 2.0, 3.0  # well within the airframe's, so that it keeps to the plan
OF_LIMITS = np.array((0.95, 0.9, 0.9))  # the share of the autopilot's speed limits that is used
MARGIN_M, ROOMY_M = 0.12, 0.5  # beyond what the checks ask for: the room that it needs, and the room that it likes
LOOKS_AHEAD_S, HOPELESS = 1.2, 150
TROUBLE, STEPS_BACK, WIDEST = 22, 12, 9
Indices = NDArray[np.int64]
FACE = Intrinsics.from_fov(40, 40, 90)
FACES = [from_euler(0, 0, quarter * math.pi / 2) for quarter in range(4)] + [from_euler(0, math.pi / 2, 0)]


@dataclass(frozen=True)
class Plan:
    steps: Array  # (n, 3, 3): the position and velocity at the start of each step, and the acceleration during it

    def at(self, t_s: float) -> tuple[Array, Array, Array]:
        step = min(int(max(t_s, 0) / STEP_S), len(self.steps) - 1)
        (position, velocity, acceleration), since_s = self.steps[step], max(t_s, 0) - step * STEP_S
        return (
            position + (velocity + acceleration * since_s / 2) * since_s,
            velocity + acceleration * since_s,
            acceleration,
        )


class Beam(NamedTuple):
    """The ends of the ways that reach one step."""

    positions: Array
    velocities: Array
    accelerations: Array
    costs: Array
    parents: Indices


def _within(vectors: Array, level: float, up: float, down: float) -> Array:
    share = np.minimum(level / (np.hypot(vectors[:, 0], vectors[:, 1]) + 1e-9), 1)
    return np.c_[vectors[:, :2] * share[:, None], np.clip(vectors[:, 2], -up, down)]


def _promising(among: Indices, costs: Array, regions: Indices, count: int) -> Indices:
    """Half are the cheapest. The rest are the cheapest of each region in turn, for when the best way is shut later."""
    among = among[costs[among].argsort()]
    cheapest, rest = among[: count // 2], among[count // 2 :]
    rest = rest[(costs[rest] < costs[among[0]] + HOPELESS) & (regions[rest] >= 0)]
    ranks = pd.Series(rest).groupby(regions[rest]).cumcount().to_numpy()
    return np.r_[cheapest, rest[ranks.argsort(kind="stable")[: count // 2]]]


class Planner:
    def __init__(self, scenario: Scenario, world: World, mission: Mission) -> None:
        self._world, self._mission, self._duration_s = world, mission, scenario.duration_s
        checks, radius_m = scenario.all_checks(), math.hypot(*scenario.airframe.half_size_m)
        self._clear_m, self._apart_m = (
            (getattr(checks.get(f"follow.least_{name}_m"), "min", None) or 0) + radius_m + MARGIN_M
            for name in ("clearance", "person_distance")
        )
        self._depth, self._track = DepthRenderer(world.scenery), cKDTree(world.cast.route.points)

    def plan(self, start: Array, width: int) -> Plan:
        """Where even the best way runs into trouble, the steps before it are searched again, more widely."""
        rng, count = np.random.default_rng(width), math.ceil(self._duration_s / STEP_S)
        widths, still = np.full(count, width), np.zeros((1, 3))
        beams = [Beam(start[None], still, still, np.zeros(1), np.zeros(1, np.int64))]
        while (step := len(beams) - 1) < count:
            beams.append(self._extend(beams[-1], step * STEP_S, widths[step], rng))
            if beams[-1].costs.min() - beams[-2].costs.min() > TROUBLE and widths[step] < WIDEST * width:
                again = slice(max(step - STEPS_BACK, 0), step + 4)
                widths[again] = np.maximum(widths[again], 3 * widths[step])
                del beams[again.start + 1 :]
        steps, best = [], beams[-1].costs.argmin()
        for before, after in reversed(list(pairwise(beams))):
            pushed, best = after.accelerations[best], after.parents[best]
            steps.append((before.positions[best], before.velocities[best], pushed))
        return Plan(np.array(steps[::-1]))

    def _extend(self, beam: Beam, t_s: float, width: int, rng: np.random.Generator) -> Beam:
        """Of the ways on from it, `width` that are cheap and unlike each other."""
        mission, parents = self._mission, np.arange(len(beam.costs)).repeat(CHILDREN)
        limits = OF_LIMITS * (mission.max_speed_mps, mission.max_climb_mps, mission.max_descent_mps)
        here, going, before = beam.positions[parents], beam.velocities[parents], beam.accelerations[parents]
        change = rng.normal(size=here.shape) * rng.uniform(0, 1, (len(here), 1)) * (2.5, 2.5, 1.8)
        pushed = before * rng.uniform(0.4, 1, (len(here), 1)) + _within(change, CHANGE_MPS2, 2, 2)
        then = _within(going + _within(pushed, LEVEL_MPS2, VERTICAL_MPS2, VERTICAL_MPS2) * STEP_S, *limits)
        pushed, there, then_s = (then - going) / STEP_S, here + (going + then) / 2 * STEP_S, t_s + STEP_S
        so_far = beam.costs[parents] + self._place_cost(there, then_s) + 0.02 * ((pushed - before) ** 2).sum(1)
        to_come = 3 * self._place_cost(there + then * (1, 1, 0.4) * LOOKS_AHEAD_S, then_s + LOOKS_AHEAD_S, rough=True)
        regions = self._regions(there, then_s)
        tried = _promising(self._unlike(there, then, so_far + to_come), so_far + to_come, regions, 2 * width)
        so_far[tried] += self._hidden_cost(there[tried], then_s)
        so_far[tried] += self._nearness_cost(here[tried], going[tried], pushed[tried], t_s)
        kept = _promising(tried, so_far + to_come, regions, width)
        return Beam(there[kept], then[kept], pushed[kept], so_far[kept], parents[kept])

    def _unlike(self, positions: Array, velocities: Array, costs: Array) -> Indices:
        """The cheapest in each cell."""
        cell_m = self._mission.distance_m / 12
        cells = np.c_[positions / (cell_m, cell_m, self._mission.height_m / 8), velocities / (1.2, 1.2, 1.0)]
        order = costs.argsort()
        keys = np.floor(cells[order]).astype(np.int64) @ 1021 ** np.arange(6)
        return order[np.unique(keys, return_index=True)[1]]

    def _regions(self, positions: Array, t_s: float) -> Indices:
        """By height and bearing from the target, and -1 where the drone would not be following."""
        away, off = self._off_place(positions, t_s)
        sector = np.floor(np.arctan2(away[:, 1], away[:, 0]) * 4 / math.pi + 0.5) % 8
        region = (np.round(off[:, 1] / 0.13) + 4) * 8 + sector
        return np.where(np.abs(off).max(1) < 0.5, region, -1).astype(np.int64)

    def _off_place(self, positions: Array, t_s: float) -> tuple[Array, Array]:
        """The way to the target, and the errors of range and height as shares of those wanted."""
        mission, away = self._mission, self._world.cast.at(min(t_s, self._duration_s), 1)[0].position - positions
        return away, np.c_[np.hypot(away[:, 0], away[:, 1]) / mission.distance_m, away[:, 2] / mission.height_m] - 1

    def _place_cost(self, positions: Array, t_s: float, rough: bool = False) -> Array:
        """The target's own track is free, so it is liked a little."""
        off = self._off_place(positions, t_s)[1]
        aside_m = np.minimum(self._track.query(positions[:, :2])[0], 3)
        return (off / 0.25) ** 2 @ (1, 2.5) + 0.15 * aside_m**2 + 10 * (np.abs(off).max(1) > 0.46) * (not rough)

    def _hidden_cost(self, positions: Array, t_s: float) -> Array:
        """What the target's centre cannot see cannot see it."""
        target, *others = self._world.cast.at(min(t_s, self._duration_s))
        local = np.array([(positions - target.centre) @ to_matrix(face) for face in FACES])
        faces, hidden = local[..., 0].argmax(0), np.zeros(len(positions))
        for face in np.unique(faces):
            depth = self._depth.depth(t_s, Pose(target.centre, FACES[face]), others, FACE, 2 * self._mission.distance_m)
            seen = local[face, faces == face]
            columns, rows = np.clip(np.nan_to_num(FACE.project(seen)), 0, FACE.width - 1).astype(int).T
            hidden[faces == face] = depth[rows, columns] < seen[:, 0]
        return 10 * hidden

    def _nearness_cost(self, positions: Array, velocities: Array, accelerations: Array, t_s: float) -> Array:
        world, count = self._world, math.ceil(np.linalg.norm(velocities, axis=1).max() * STEP_S / (0.7 * self._clear_m))
        since_s = np.linspace(0, STEP_S, max(count, 1) + 1)[1:, None, None]
        points = positions + (velocities + accelerations * since_s / 2) * since_s
        flat = points.reshape(-1, 3)
        order = np.lexsort(np.floor(flat / 2.5).T)
        spare_m: Any = np.empty(len(flat))
        spare_m[order] = world.scenery.solids.ranges_m(flat[order], self._clear_m + ROOMY_M)
        spare_m = np.minimum(spare_m, 0.9 * (world.ground.down_m(flat) - flat[:, 2])) - self._clear_m
        spare_m = spare_m.reshape(points.shape[:2])
        for then_s, at, spare in zip(since_s.ravel(), points, spare_m, strict=True):
            for slot, actor in enumerate(world.cast.at(min(t_s + then_s, self._duration_s))):
                if math.dist(actor.position, at[0]) < 3 * self._mission.distance_m:
                    outside_m = np.maximum(np.abs((at - actor.centre) @ actor.axes.T) - actor.model.size_m / 2, 0)
                    wanted_m = self._apart_m if slot == 0 or actor.model.body in PEOPLE else self._clear_m
                    np.minimum(spare, np.linalg.norm(outside_m, axis=1) - wanted_m, out=spare)
        least_m = spare_m.min(0)
        return 3 * np.maximum(1 - least_m / ROOMY_M, 0) ** 2 + 2000 * np.maximum(-least_m, 0)
