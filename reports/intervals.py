"""Confidence intervals over seeds."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.special import betaincinv, stdtrit

from testbed.reports.suite_record import SUITE_MEASURES, Result

LEVEL = 0.95
YES_OR_NO = ("passed", "follow.success", "follow.collisions")


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float | None  # one seed gives no interval
    high: float | None
    seeds: int


def half_width(spread: float, count: int, level: float) -> float:
    return float(stdtrit(count - 1, (1 + level) / 2)) * spread / math.sqrt(count)


def student(values: Sequence[float], level: float) -> Estimate:
    mean = fmean(values)
    if len(values) < 2:
        return Estimate(mean, None, None, 1)
    half = half_width(float(np.std(values, ddof=1)), len(values), level)
    return Estimate(mean, mean - half, mean + half, len(values))


def seed_means(values: Iterable[tuple[int, float]]) -> list[float]:
    """Runs on one seed share a world and a route, so together they are one sample."""
    by_seed = defaultdict(list)
    for seed, value in values:
        by_seed[seed].append(value)
    return [fmean(each) for each in by_seed.values()]


def estimate(runs: Iterable[Result], measure: str) -> Estimate | None:
    """The mean of the runs that have the score. Outcomes get Clopper and Pearson's interval, the rest Student's."""
    means = seed_means((run.seed, value) for run in runs if (value := run.value(measure)) is not None)
    if not means:
        return None
    if measure in YES_OR_NO:
        yes, no, tail = sum(means), sum(1 - each for each in means), (1 - LEVEL) / 2
        low = float(betaincinv(yes, no + 1, tail)) if yes > 0 else 0.0
        return Estimate(fmean(means), low, float(betaincinv(yes + 1, no, 1 - tail)) if no > 0 else 1.0, len(means))
    found, scale = student(means, LEVEL), SUITE_MEASURES[measure]
    if found.low is None or found.high is None:
        return found
    return Estimate(found.mean, max(found.low, scale.low), min(found.high, scale.high), found.seeds)
