"""Did one score change between paired runs? docs/suites.md gives the rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, stdev
from typing import Literal, NamedTuple

from testbed.reports.intervals import LEVEL, half_width, seed_means, student
from testbed.reports.suite_record import SUITE_MEASURES

Verdict = Literal["regressed", "too few seeds", "improved", "worse", "better", "unchanged"]
WEIGHTIEST_FIRST: tuple[Verdict, ...] = ("regressed", "too few seeds", "improved", "worse", "better", "unchanged")
PASSING = WEIGHTIEST_FIRST[2:]

# With no true change, the chance of any "regressed" is at most the sum of these, which are shared out among the tests.
# Passing needs no such correction, since every score has to pass.
SUITE_ALARMS, CASE_ALARMS = 0.04, 0.01
# Fewer seeds can agree by luck, and then the interval is far too narrow. Passing has to be the harder of the two.
SEEDS_TO_FAIL, SEEDS_TO_PASS = 3, 5
MOST_SEEDS_ADVISED = 1000
# A target that is lost by chance moves a score so far that no interval could tell anything else. So an outlier counts
# in the interval only up to this many margins or robust standard deviations from the median, and outliers are counted.
REACH = 5.0
SIGMAS_PER_MAD = 1.4826
OUTLIERS_BY_CHANCE = 0.02  # of the runs, and one more


class Pair(NamedTuple):
    title: str
    seed: int
    was: float
    now: float


@dataclass(frozen=True)
class Change:
    measure: str
    case: str | None  # None for the whole suite
    verdict: Verdict
    margin: float
    seeds: int
    baseline: float
    candidate: float
    difference: float  # candidate less baseline
    low: float | None
    high: float | None
    outliers: list[Pair]
    seeds_needed: int | None = None  # to tell, if the difference and its spread stay as they are


def judge_score(measure: str, margin: float, cases: Mapping[str, Sequence[Pair]], scores: int) -> list[Change]:
    """Over the suite, followed by any case that is worse than that shows. `scores` are judged in all."""
    everything = [pair for pairs in cases.values() for pair in pairs]
    middle = median(map(_difference, everything))
    reach = REACH * max(margin, SIGMAS_PER_MAD * median(abs(_difference(pair) - middle) for pair in everything))
    changes = [_judge(measure, None, everything, margin, reach, 1 - 2 * SUITE_ALARMS / scores)]
    # A mean can hide one case that got worse among others that did not. A case alone is noisier by this root.
    level, allowed = 1 - 2 * CASE_ALARMS / scores / len(cases), margin * len(cases) ** 0.5
    for case, pairs in cases.items() if len(cases) > 1 else ():
        change = _judge(measure, case, pairs, margin, reach, level)
        counted = change.difference if change.low is None or change.high is None else (change.low + change.high) / 2
        if change.verdict == "regressed" or gain(measure, counted) < -allowed or _too_many_outliers(change, len(pairs)):
            changes.append(change)
    return changes


def gain(measure: str, difference: float) -> float:
    return -difference if SUITE_MEASURES[measure].better == "lower" else difference


def _difference(pair: Pair) -> float:
    """A step to or from "never" is larger than any other, and still a number."""
    return 0.0 if pair.was == pair.now else min(max(pair.now - pair.was, -1e9), 1e9)


def _too_many_outliers(change: Change, runs: int) -> bool:
    gains = [gain(change.measure, _difference(pair)) for pair in change.outliers]
    return sum(each < 0 for each in gains) - sum(each > 0 for each in gains) > 1 + OUTLIERS_BY_CHANCE * runs


def _judge(measure: str, case: str | None, pairs: Sequence[Pair], margin: float, reach: float, level: float) -> Change:
    """`level` is the confidence that it takes to claim a change of the margin's size."""
    middle = median(map(_difference, pairs))
    counted = seed_means((pair.seed, min(max(_difference(pair), middle - reach), middle + reach)) for pair in pairs)
    found = student(counted, LEVEL)
    change = Change(
        measure=measure,
        case=case,
        verdict="unchanged",
        margin=margin,
        seeds=found.seeds,
        baseline=(was := fmean(seed_means((pair.seed, pair.was) for pair in pairs))),
        candidate=(now := fmean(seed_means((pair.seed, pair.now) for pair in pairs))),
        difference=0.0 if was == now else now - was,
        low=found.low,
        high=found.high,
        outliers=[pair for pair in pairs if abs(_difference(pair) - middle) > reach],
    )
    if all(pair.was == pair.now for pair in pairs):
        return replace(change, low=0.0, high=0.0)
    gained, spread = gain(measure, found.mean), stdev(counted) if found.seeds > 1 else 0.0
    verdict = _decide(gained, spread, found.seeds, margin, level)
    if verdict != "regressed" and _too_many_outliers(change, len(pairs)):
        return replace(change, verdict="too few seeds")
    if verdict:
        return replace(change, verdict=verdict)
    more = range(found.seeds + 1, MOST_SEEDS_ADVISED + 1)
    needed = next((count for count in more if _decide(gained, spread, count, margin, level)), None)
    return replace(change, verdict="too few seeds", seeds_needed=needed)


def _decide(gained: float, spread: float, seeds: int, margin: float, level: float) -> Verdict | None:
    if seeds < SEEDS_TO_FAIL:
        return None
    large = abs(gained) >= margin and abs(gained) > half_width(spread, seeds, level)
    if large and gained < 0:
        return "regressed"
    if seeds < SEEDS_TO_PASS or gained - (half := half_width(spread, seeds, LEVEL)) <= -margin:
        return None
    return "improved" if large else "unchanged" if abs(gained) <= half else "better" if gained > 0 else "worse"
