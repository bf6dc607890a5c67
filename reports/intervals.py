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
    low: float | None  # one seed gives no interval, and neither does a mean of "never"
    high: float | None
    seeds: int


def half_width(spread: float, count: int, level: float) -> float:
    return float(stdtrit(count - 1, (1 + level) / 2)) * spread / math.sqrt(count)


def student(values: Sequence[float], level: float) -> Estimate:
    mean = fmean(values)
    if len(values) < 2 or math.isinf(mean):
        return Estimate(mean, None, None, len(values))
    half = half_width(float(np.std(values, ddof=1)), len(values), level)
    return Estimate(mean, mean - half, mean + half, len(values))


def seed_means(values: Iterable[tuple[int, float]]) -> list[float]:
    """Runs on one seed share a world and a route, so together they are one sample."""
    by_seed = defaultdict(list)
    for seed, value in values:
        by_seed[seed].append(value)
    return [fmean(each) for each in by_seed.values()]


def counted(runs: Iterable[Result], measure: str) -> list[tuple[int, float]]:
    """Each run's seed, and the value that it counts with. There are none if any honest value is lacking.

    A run that followed to the end and lacks the score had nothing to measure, such as an occlusion, and is left out.
    One that lost its target or collided may lack it for that very reason, and counts as the worst that there is.
    One that ended early counts as no better than the worst that was flown to the end.
    """
    runs, scale = [run for run in runs if run.status != "missing" or measure == "passed"], SUITE_MEASURES[measure]
    values = [(run, value) for run in runs if (value := run.value(measure)) is not None]
    if measure == "passed" or scale.better == "neither" or all(run.format == 1 for run in runs):
        return [(run.seed, value) for run, value in values]
    whole = [value for run, value in values if not run.cut_short(measure)]
    if not whole or any(run.broken for run in runs):
        return []
    worse = max if scale.better == "lower" else min
    worst_flown, end = worse(whole), worse(scale.low, scale.high)
    lost = [run for run in runs if run.value(measure) is None and run.value("follow.success") == 0]
    found = [(run.seed, worse(value, worst_flown) if run.cut_short(measure) else value) for run, value in values]
    return found + [(run.seed, end if end != -math.inf else min(0.0, worst_flown)) for run in lost]


def estimate(runs: Iterable[Result], measure: str) -> Estimate | None:
    """Outcomes get Clopper and Pearson's interval, and other scores Student's."""
    means = seed_means(counted(runs, measure))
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
