"""Roads of any shape, with dead ends and one-way streets, for the target and the traffic to take."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import ndimage, sparse

from testbed.core.geometry import Array
from testbed.world.roads import Roads, Step
from testbed.world.routes import Path, at_distance, distances, rightward, round_corners

TURN_COSINE, SHARPEST_COSINE = 0.7, -0.6
OFF_CIRCUIT = 20.0  # the cost of a step from which it will have to turn round
LEAST_CIRCUIT_M = 200.0


@dataclass(frozen=True)
class Network(Roads):
    """What is not given for a step is as on seeded roads."""

    lanes_m: dict[Step, float] = field(default_factory=dict)  # in place of the style's
    costs: dict[Step, float] = field(default_factory=dict)
    barred: frozenset[Step] = frozenset()  # against a one-way street
    cramped: frozenset[Step] = frozenset()  # with no room behind its start for the drone to take off

    @cached_property
    def _headings(self) -> dict[Step, complex]:
        """As each step sets out."""
        return {step: (way := complex(*(line[1] - line[0]))) / abs(way) for step, line in self.lines.items()}

    @cached_property
    def _lengths_m(self) -> dict[Step, float]:
        return dict(zip(self.lines, self.lengths_m.tolist(), strict=True))

    def _cosine(self, came: Step, step: Step) -> float:
        return -(self._headings[came[::-1]] * self._headings[step].conjugate()).real

    def _onward(self, came: Step, back: bool = False) -> list[Step]:
        legal = (step for step in self.exits[came[1]] if (step[::-1] if back else step) not in self.barred)
        return [step for step in legal if step[1] != came[0] and self._cosine(came, step) > SHARPEST_COSINE]

    @cached_property
    def _circuit(self) -> set[Step]:
        """The most road that can be driven for ever without turning round, or all if there is none."""
        rows = {step: row for row, step in enumerate(each for each in self.lines if each not in self.barred)}
        links = np.reshape([(row, rows[step]) for came, row in rows.items() for step in self._onward(came)], (-1, 2))
        graph = sparse.csr_matrix((np.ones(len(links)), links.T.astype(int)), (len(rows), len(rows)))
        parts = sparse.csgraph.connected_components(graph, connection="strong")[1]
        lengths_m = np.bincount(parts, [self._lengths_m[step] for step in rows]) * (np.bincount(parts) > 1)
        if lengths_m.max() < LEAST_CIRCUIT_M:
            parts = sparse.csgraph.connected_components(graph, directed=False)[1]
            lengths_m = np.bincount(parts, [self._lengths_m[step] for step in rows])
        best = lengths_m[parts] > 0.999 * lengths_m.max()  # a ring is two circuits, one each way round
        return {step for step, row in rows.items() if best[row]}

    def starts(self) -> list[Step]:
        def rank(edge: Step) -> tuple[bool, bool, bool]:
            ways = {self.facing(edge), self.facing(edge[::-1])}
            return not ways <= self._circuit, bool(ways & self.cramped), self.costs.get(edge, 0) > 1

        best = min(map(rank, self.edges))
        away_m = {edge: np.hypot(*self.lines[edge].T).min() for edge in self.edges if rank(edge) == best}
        nearest_m = min(away_m.values())
        return [edge for edge, each_m in away_m.items() if each_m <= nearest_m + 60]

    def facing(self, step: Step) -> Step:
        return (
            step[::-1] if step in self.barred or (step not in self._circuit and step[::-1] in self._circuit) else step
        )

    def walk(
        self, first: Step, length_m: float, turn_share: float, rng: np.random.Generator, back: bool = False
    ) -> list[Step]:
        steps, taken, turns, junctions, covered_m = [first], {first: 1, first[::-1]: 1}, 0, 1, 0.0
        while covered_m < length_m:
            came, wants_turn, choices = steps[-1], turns < turn_share * junctions, []
            for step in self._onward(came, back) or [came[::-1]]:
                turn, astray = (
                    self._cosine(came, step) < TURN_COSINE,
                    (step[::-1] if back else step) not in self._circuit,
                )
                cost = self.costs.get(step, 0) + OFF_CIRCUIT * astray + 3 * taken.get(step, 0)
                choices.append((2 * (turn != wants_turn) + cost + rng.random(), step, turn))
            _, step, turn = min(choices)
            steps.append(step)
            taken[step] = taken[step[::-1]] = taken.get(step, 0) + 1
            junctions, turns = junctions + (len(choices) > 1), turns + (turn and len(choices) > 1)
            covered_m += self._lengths_m[step]
        return steps

    def path_along(self, steps: list[Step], lane_m: float, radius_m: float) -> Path:
        """Junctions may lie too close together for an arc at each, so the whole line is smoothed instead."""
        turns = [i for i in range(1, len(steps)) if steps[i] == steps[i - 1][::-1]]
        runs = [steps[first:end] for first, end in zip([0, *turns], [*turns, len(steps)], strict=True)]
        return round_corners([self._in_lane(run, lane_m, 0.3 * radius_m) for run in runs], radius_m)

    def _in_lane(self, steps: list[Step], lane_m: float, smooth_m: float) -> Array:
        lines, lanes_m = [self.lines[step] for step in steps], [self.lanes_m.get(step, lane_m) for step in steps]
        rows = np.c_[np.concatenate(lines), np.repeat(lanes_m, list(map(len, lines)))]
        along_m = distances(rows)
        rows = at_distance(rows, along_m, np.linspace(0, along_m[-1], max(3, round(along_m[-1]))))
        pad = round(4 * smooth_m) + 1
        longer = np.pad(rows, ((pad, pad), (0, 0)), "reflect", reflect_type="odd")
        rows = ndimage.gaussian_filter1d(longer, smooth_m, axis=0)[pad:-pad]
        return np.asarray(rows[:, :2] + rows[:, 2:] * rightward(np.ascontiguousarray(rows[:, :2])))


def both_ways(lines: dict[Step, Array]) -> dict[Step, Array]:
    return lines | {(b, a): line[::-1].copy() for (a, b), line in lines.items()}
