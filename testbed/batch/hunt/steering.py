"""Where to fly next. Optuna fits a Gaussian process to how near each flight came to failing.

Once a failure is known, it keeps away from what that one needs: at first from all of it, and in later studies from
one part at a time, since another failure may share the rest.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from testbed.batch.hunt.ranges import Dial, Point, Space
from testbed.core.errors import CouldNotFinishError
from testbed.core.seeds import stream

FIRST_RANDOM = 5  # flights of each study
RANDOM_EVERY = 6  # a failure that gives no warning is found only by chance, and the map needs its passes too
SEED_AGAIN_EVERY = 3  # a seed has no order to steer by, but one that came near to failing is worth other settings
STUDY_FLIGHTS = 40  # by then a study has settled on one corner
ASKS, DRAWS = 3, 200  # for a point that is new


@dataclass(frozen=True)
class Region:
    """Where a known failure is expected: on each of its dials, from its value on, away from the plain one."""

    edges: Mapping[str, Any]
    seed: int | None  # if other seeds do not have it

    def holds(self, point: Point, space: Space) -> bool:
        def beyond(dial: Dial) -> bool:
            value, edge = point[dial.key], self.edges[dial.key]
            return bool(value == edge if dial.choices else (value - edge) * (edge - dial.plain) >= 0)

        return self.seed in (None, point["seed"]) and all(beyond(d) for d in space.dials if d.key in self.edges)


class Steering:
    def __init__(self, space: Space, seed: int) -> None:
        self._optuna, self._space, self._rng = _optuna(), space, stream(seed, "hunt")
        self._regions: list[Region] = []
        self._open = space  # what this study may fly in
        self._seen: list[tuple[Point, float | None]] = []  # by this study
        self._flown: list[Point] = []
        self._asked, self._news = 0, False

    def ask(self, count: int) -> list[Point]:
        """Fewer, or none, if nearly all that is left was flown or lies in known failures."""
        if self._news or len(self._seen) >= max(STUDY_FLIGHTS, 5 * count):
            self._begin_study()
        study, points = self._study(), list[Point]()
        for _ in range(count):
            self._asked += 1
            steered = study and self._asked % RANDOM_EVERY and self._steered(study, points)
            draws = (space.draw(self._rng) for space in (self._open, self._space) for _ in range(DRAWS))
            if point := steered or next((each for each in draws if self._is_new(each, points)), None):
                points.append(point)
        return points

    def tell(self, point: Point, strain: float | None) -> None:
        """None is for a flight that leads nowhere: one that is refused, unfair or has failed."""
        self._flown.append(point)
        self._seen += [(point, strain)] * self._open.holds(point)

    def avoid(self, region: Region) -> None:
        self._regions.append(region)
        self._news |= region.seed is None

    def is_known(self, point: Point) -> bool:
        return any(region.holds(point, self._space) for region in self._regions)

    def _is_new(self, point: Point, batch: list[Point]) -> bool:
        return not self.is_known(point) and point not in batch and point not in self._flown

    def _begin_study(self) -> None:
        dials = {dial.key: dial for dial in self._space.dials}
        for region in (region for region in self._regions if region.seed is None):
            keys = list(region.edges)
            for key in keys if self._news else [keys[self._rng.integers(len(keys))]]:
                dials[key] = dials[key].short_of(region.edges[key])
        self._open, self._seen, self._news = replace(self._space, dials=list(dials.values())), [], False

    def _worth(self) -> list[float]:
        dull = median([strain for _, strain in self._seen if strain is not None] or [0.0])
        return [dull if strain is None else strain for _, strain in self._seen]

    def _shapes(self) -> dict[str, Any]:
        kinds = self._optuna.distributions
        return {
            dial.key: kinds.CategoricalDistribution(range(len(dial.choices)))
            if dial.choices
            else (kinds.IntDistribution if dial.whole else kinds.FloatDistribution)(dial.low, dial.high)
            for dial in self._open.dials
        }

    def _study(self) -> Any:
        if len(self._seen) < FIRST_RANDOM or not (shapes := self._shapes()):
            return None
        sampler = self._optuna.samplers.GPSampler(seed=int(self._rng.integers(2**31)), n_startup_trials=1)
        study = self._optuna.create_study(direction="maximize", sampler=sampler)
        for (point, _), worth in zip(self._seen, self._worth(), strict=True):
            values = {d.key: d.choices.index(point[d.key]) if d.choices else point[d.key] for d in self._open.dials}
            study.add_trial(self._optuna.trial.create_trial(params=values, distributions=shapes, value=worth))
        return study

    def _steered(self, study: Any, batch: list[Point]) -> Point | None:
        for _ in range(ASKS):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of fits that stopped short, which only make a worse guess
                trial = study.ask(self._shapes())
            point = {dial.key: dial.at(trial.params[dial.key]) for dial in self._open.dials} | {"seed": self._seed()}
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
