"""Where to fly next. Optuna fits a Gaussian process to how near each flight came to failing."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any

from testbed.batch.hunt.ranges import Point, Space
from testbed.core.errors import CouldNotFinishError
from testbed.core.seeds import stream

FIRST_RANDOM = 5  # flights of each study
RANDOM_EVERY = 6  # a failure that gives no warning is found only by chance, and the map needs its passes too
SEED_AGAIN_EVERY = 3  # a seed has no order to steer by, but one that came near to failing is worth other settings
STUDY_FLIGHTS = 60  # a process costs the cube of its points, and has by then settled on one corner
SHADOW = 0.5  # how far from a known failure a near miss counts for less, as a share of a range
ASKS, DRAWS = 3, 200  # for a point that is not in a known failure


@dataclass(frozen=True)
class Region:
    """Where a known failure is expected: on each of its dials, from its value on, away from the plain one."""

    edges: Mapping[str, Any]
    seed: int | None  # if other seeds do not have it

    def away(self, point: Point, space: Space) -> float:
        """0 inside, and 1 at the other end of a range."""
        if self.seed not in (None, point["seed"]):
            return 1.0
        gaps = [0.0]
        for dial in (dial for dial in space.dials if dial.key in self.edges):
            value, edge = point[dial.key], self.edges[dial.key]
            beyond = not dial.choices and (value - edge) * (edge - dial.plain) >= 0
            gaps.append(0.0 if beyond else dial.apart(value, edge))
        return max(gaps)


class Steering:
    def __init__(self, space: Space, seed: int) -> None:
        self._optuna, self._space, self._rng = _optuna(), space, stream(seed, "hunt")
        kinds = self._optuna.distributions
        self._shapes = {
            dial.key: kinds.CategoricalDistribution(range(len(dial.choices)))
            if dial.choices
            else (kinds.IntDistribution if dial.whole else kinds.FloatDistribution)(dial.low, dial.high)
            for dial in space.dials
        }
        self._regions: list[Region] = []
        self._seen: list[tuple[Point, float | None]] = []  # by this study
        self._asked = 0

    def ask(self, count: int) -> list[Point]:
        """Fewer, or none, if nearly all that is left lies in known failures."""
        if len(self._seen) >= max(STUDY_FLIGHTS, min(5 * count, 5 * STUDY_FLIGHTS)):
            self._seen = []
        study, points = self._study(), list[Point]()
        for _ in range(count):
            self._asked += 1
            steered = study and self._asked % RANDOM_EVERY and self._steered(study, points)
            draws = (self._space.draw(self._rng) for _ in range(DRAWS))
            if point := steered or next((each for each in draws if self._is_new(each, points)), None):
                points.append(point)
        return points

    def tell(self, point: Point, strain: float | None) -> None:
        """None is for a flight that is of no interest: one that is refused, unfair or a known failure."""
        self._seen.append((point, strain))

    def avoid(self, region: Region) -> None:
        self._regions.append(region)

    def is_known(self, point: Point) -> bool:
        return self._away(point) == 0

    def _away(self, point: Point) -> float:
        return min((region.away(point, self._space) for region in self._regions), default=1.0)

    def _is_new(self, point: Point, batch: list[Point]) -> bool:
        return not self.is_known(point) and point not in batch and all(point != seen for seen, _ in self._seen)

    def _worth(self) -> list[float]:
        """Next to a known failure a flight is bound to be strained, and that leads to nothing new."""
        dull = median([strain for _, strain in self._seen if strain is not None] or [0.0])
        strains = [(point, dull if strain is None else strain) for point, strain in self._seen]
        return [min(each, dull + (each - dull) * min(self._away(point) / SHADOW, 1) ** 2) for point, each in strains]

    def _study(self) -> Any:
        """Made anew each time, since a finding changes what the earlier flights are worth."""
        if len(self._seen) < FIRST_RANDOM or not self._shapes:
            return None
        sampler = self._optuna.samplers.GPSampler(seed=int(self._rng.integers(2**31)), n_startup_trials=1)
        study = self._optuna.create_study(direction="maximize", sampler=sampler)
        for (point, _), worth in zip(self._seen, self._worth(), strict=True):
            values = {d.key: d.choices.index(point[d.key]) if d.choices else point[d.key] for d in self._space.dials}
            study.add_trial(self._optuna.trial.create_trial(params=values, distributions=self._shapes, value=worth))
        return study

    def _steered(self, study: Any, batch: list[Point]) -> Point | None:
        for _ in range(ASKS):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of fits that stopped short, which only make a worse guess
                trial = study.ask(self._shapes)
            values = trial.params
            point = {
                d.key: d.choices[values[d.key]] if d.choices else d.rounded(values[d.key]) for d in self._space.dials
            }
            point["seed"] = self._seed()
            if self._is_new(point, batch):
                return point
            study.tell(trial, median(self._worth()))
        return None

    def _seed(self) -> int:
        if self._rng.integers(SEED_AGAIN_EVERY):
            return int(self._space.seeds.draw(self._rng))
        worth = self._worth()
        return int(self._seen[worth.index(max(worth))][0]["seed"])


def _optuna() -> Any:
    try:
        import optuna
        import torch
    except ImportError as error:
        raise CouldNotFinishError(
            f"A hunt needs the extra 'hunt': pip install 'uav-testbed[hunt]' ({error})"
        ) from error
    torch.set_num_threads(1)  # the cores are for the flights
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna
