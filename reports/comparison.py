"""Is the candidate worse than the baseline? docs/suites.md gives the rules, and how often they err."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Literal

from testbed.core.errors import BadInputError
from testbed.core.plugins import nearest
from testbed.reports.intervals import LEVEL, half_width, seed_means, student
from testbed.reports.measures import MEASURES
from testbed.reports.suite_record import DECIMALS, Result, SuiteRecord

Verdict = Literal["regressed", "too few seeds", "improved", "unchanged"]
WORST_FIRST: tuple[Verdict, ...] = ("regressed", "too few seeds", "improved", "unchanged")

# With no true change, the chance of any "regressed" is at most the sum of these, which are shared out among the tests.
# Passing needs no such correction, since every score has to pass.
SUITE_ALARMS, CASE_ALARMS = 0.04, 0.01
# Fewer seeds can agree by luck, and then the interval is far too narrow. Passing has to be the harder of the two.
SEEDS_TO_FAIL, SEEDS_TO_PASS = 3, 5
MOST_SEEDS_ADVISED = 1000

Pair = tuple[int, float, float]  # seed, baseline, candidate


@dataclass(frozen=True)
class Change:
    measure: str
    case: str | None  # None for the whole suite
    verdict: Verdict
    margin: float
    seeds: int = 0
    baseline: float | None = None
    candidate: float | None = None
    difference: float | None = None  # candidate less baseline
    low: float | None = None
    high: float | None = None
    seeds_needed: int | None = None  # to tell, if the difference and its spread stay as they are


@dataclass(frozen=True)
class Difference:
    """In the conditions that the two sides ran under."""

    name: str
    baseline: str
    candidate: str
    cases: int


@dataclass(frozen=True)
class Comparison:
    pairs: int
    identical: bool
    changes: list[Change]  # each measure over the suite, followed by any case that is worse than that shows
    failures: list[str]  # new collisions, and runs without a result or a partner
    newly_failing: list[str]  # runs that passed their own checks in the baseline only
    differences: list[Difference]

    @property
    def verdict(self) -> str:
        return "failed" if self.failures else min((each.verdict for each in self.changes), key=WORST_FIRST.index)

    @property
    def passed(self) -> bool:
        return self.verdict in ("unchanged", "improved")


def check_margin(measure: str, margin: float | None) -> None:
    comparable = [name for name, each in MEASURES.items() if each.better != "neither"]
    if measure not in comparable:
        raise ValueError(f"is not a score with a better and a worse side. {nearest(measure, comparable)}")
    if margin is not None and not 0 < margin < MEASURES[measure].high - MEASURES[measure].low:
        raise ValueError("needs a margin above 0, and smaller than the score's whole range")


def with_margins(margins: Mapping[str, float], changes: Mapping[str, float | None]) -> dict[str, float]:
    return {name: margin for name, margin in {**margins, **changes}.items() if margin is not None}


def compare(baseline: SuiteRecord, candidate: SuiteRecord, margins: Mapping[str, float] | None = None) -> Comparison:
    """The margins are the baseline's unless given, so that a change cannot loosen the gate that it has to pass."""
    margins = baseline.margins if margins is None else margins
    if not margins:
        raise BadInputError("There is no score to compare: every margin has been removed.")
    before, after = ({(run.case, run.seed): run for run in side.runs} for side in (baseline, candidate))
    failures, pairs = [], []
    for key, run in (before | after).items():
        old, new = before.get(key), after.get(key)
        if problem := _no_result("baseline", old) or _no_result("candidate", new):
            failures.append(f"{run.title}: {problem}")
        elif old and new:
            pairs.append((old, new))
            if new.status == "collision" and old.status != "collision":
                failures.insert(0, f"{run.title}: a new collision. {new.cause}".strip())
    changes = []
    for measure, margin in margins.items():
        values, lost = _paired(pairs, measure)
        failures += lost
        changes += _judge_measure(measure, margin, values, len(margins))
    if pairs and all(change.seeds == 0 for change in changes):
        raise BadInputError(f"No run has any of the scores to compare: {', '.join(margins)}.")
    identical = all(_rounded(old, name) == _rounded(new, name) for old, new in pairs for name in margins)
    newly_failing = [new.title for old, new in pairs if old.passed and not new.passed]
    return Comparison(len(pairs), identical, changes, failures, newly_failing, _differences(baseline, candidate))


def _no_result(side: str, run: Result | None) -> str:
    if run is None:
        return f"the {side} has no such run."
    return f"the {side}'s run has no result ({run.status}). {run.cause}".strip() if run.broken else ""


def _rounded(run: Result, measure: str) -> float | None:
    return round(run.scores[measure], DECIMALS) if measure in run.scores else None


def _paired(pairs: list[tuple[Result, Result]], measure: str) -> tuple[dict[str, list[Pair]], list[str]]:
    """By case, and a failure for each score that only the baseline has."""
    values, lost = defaultdict(list), []
    for old, new in pairs:
        was, now = _rounded(old, measure), _rounded(new, measure)
        if was is not None and now is not None:
            values[old.case].append((old.seed, was, now))
        elif was is not None:
            lost.append(f"{new.title}: the candidate has no {measure}, and the baseline has.")
    if not values and any(measure in new.scores for _, new in pairs):
        raise BadInputError(
            f"The baseline does not hold {measure}. Add it to the suite's `margins` and store it again."
        )
    return values, lost


def _judge_measure(measure: str, margin: float, cases: dict[str, list[Pair]], measures: int) -> list[Change]:
    level = 1 - 2 * SUITE_ALARMS / measures
    changes = [_judge(measure, None, [pair for pairs in cases.values() for pair in pairs], margin, level)]
    if len(cases) < 2:
        return changes
    # A mean can hide one case that got worse among others that did not. A case alone is noisier by this root.
    level, allowed = 1 - 2 * CASE_ALARMS / measures / len(cases), margin * len(cases) ** 0.5
    for case, pairs in cases.items():
        change = _judge(measure, case, pairs, margin, level)
        if change.verdict == "regressed" or _gain(measure, change.difference or 0) < -allowed:
            changes.append(change)
    return changes


def _gain(measure: str, difference: float) -> float:
    return -difference if MEASURES[measure].better == "lower" else difference


def _judge(measure: str, case: str | None, pairs: list[Pair], margin: float, level: float) -> Change:
    """`level` is the confidence that it takes to claim a change."""
    if not pairs:
        return Change(measure, case, "unchanged", margin)
    differences = seed_means((seed, now - was) for seed, was, now in pairs)
    found = student(differences, LEVEL)
    old = fmean(seed_means((seed, was) for seed, was, _ in pairs))
    change = Change(
        measure, case, "unchanged", margin, found.seeds, old, old + found.mean, found.mean, found.low, found.high
    )
    if all(was == now for _, was, now in pairs):
        return replace(change, low=0.0, high=0.0)
    gain, spread = _gain(measure, found.mean), stdev(differences) if found.seeds > 1 else 0.0
    if verdict := _decide(gain, spread, found.seeds, margin, level):
        return replace(change, verdict=verdict)
    more = range(found.seeds + 1, MOST_SEEDS_ADVISED + 1)
    needed = next((count for count in more if _decide(gain, spread, count, margin, level)), None)
    return replace(change, verdict="too few seeds", seeds_needed=needed)


def _decide(gain: float, spread: float, seeds: int, margin: float, level: float) -> Verdict | None:
    if seeds < SEEDS_TO_FAIL:
        return None
    clear = abs(gain) >= margin and abs(gain) > half_width(spread, seeds, level)
    if clear and gain < 0:
        return "regressed"
    if seeds < SEEDS_TO_PASS or gain - half_width(spread, seeds, LEVEL) <= -margin:
        return None
    return "improved" if clear else "unchanged"


def _differences(baseline: SuiteRecord, candidate: SuiteRecord) -> list[Difference]:
    before = {case.name: baseline.conditions | case.conditions for case in baseline.cases}
    counts: dict[tuple[str, str, str], int] = defaultdict(int)
    for case in candidate.cases:
        if case.name in before:
            old, new = before[case.name], candidate.conditions | case.conditions
            for name in old | new:
                if old.get(name) != new.get(name):
                    counts[name, old.get(name, "not set"), new.get(name, "not set")] += 1
    return [Difference(*key, count) for key, count in sorted(counts.items(), key=lambda item: item[0][0][:4] == "ran.")]
