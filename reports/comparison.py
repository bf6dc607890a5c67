"""Is the candidate worse than the baseline? Two suites are paired run by run, and two evaluations by sequence."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from testbed.core.errors import BadInputError
from testbed.core.plugins import nearest
from testbed.reports.changes import PASSING, WEIGHTIEST_FIRST, Change, Pair, Verdict, judge_score
from testbed.reports.suite_record import DECIMALS, SUITE_MEASURES, Result, SuiteRecord

# The conditions that describe the system under test. Any other is part of the test.
SYSTEM = (
    *("tracker.", "controller.", "stack.", "camera.", "telemetry.", "airframe.", "autopilot.", "ran."),
    *("depth.", "range_finder.", "follow.max_", "follow.min_", "renderer.airsim.host", "renderer.airsim.port"),
)
MOST_NAMED = 8


@dataclass(frozen=True)
class Difference:
    """In the conditions that the two sides ran under."""

    name: str
    baseline: str
    candidate: str
    cases: int

    @property
    def of_test(self) -> bool:
        told = self.name == "tracker.name" and "truth" in (self.baseline, self.candidate)
        return told or not self.name.startswith(SYSTEM)


@dataclass(frozen=True)
class Comparison:
    pairs: int
    unit: str  # what the intervals are over: seeds, or sequences
    identical: bool
    changes: list[Change]  # each score over the suite, followed by any case that is worse than that shows
    judged: list[str]
    unjudged: list[str]  # scores with a margin that no pair of runs has
    failures: list[str]  # new collisions, and runs without a result or a score
    newly_failing: list[str]  # runs that passed their own checks in the baseline only
    differences: list[Difference]

    @property
    def verdict(self) -> str:
        return "failed" if self.failures else min((each.verdict for each in self.changes), key=WEIGHTIEST_FIRST.index)

    @property
    def passed(self) -> bool:
        return self.verdict in PASSING


def check_margin(measure: str, margin: float | None) -> None:
    comparable = [name for name, each in SUITE_MEASURES.items() if each.better != "neither"]
    if measure not in comparable:
        raise ValueError(f"is not a score with a better and a worse side. {nearest(measure, comparable)}")
    if margin is not None and not 0 < margin < SUITE_MEASURES[measure].high - SUITE_MEASURES[measure].low:
        raise ValueError("needs a margin above 0, and smaller than the score's whole range")


def with_margins(margins: Mapping[str, float], changes: Mapping[str, float | None]) -> dict[str, float]:
    return {name: margin for name, margin in {**margins, **changes}.items() if margin is not None}


def compare(
    baseline: SuiteRecord, candidate: SuiteRecord, margins: Mapping[str, float] | None = None, other_test: bool = False
) -> Comparison:
    """The margins are the baseline's unless given, so that a change cannot loosen the gate that it has to pass."""
    margins = baseline.margins if margins is None else margins
    if not margins:
        raise BadInputError("There is no score to compare: every margin has been removed.")
    differences = _differences(baseline, candidate, margins)
    if not other_test:
        _refuse_another_test(differences)
    after = {(run.case, run.seed): run for run in candidate.runs}
    shared = [(old, after[old.case, old.seed]) for old in baseline.runs if (old.case, old.seed) in after]
    if not shared:
        raise BadInputError("The two sides have no run in common.")
    failures, pairs = [], []
    for old, new in shared:
        if problem := _no_result("candidate", new) or _no_result("baseline", old):
            failures.append(f"{new.title}: {problem}")
            continue
        pairs.append((old, new))
        if new.status == "collision" and old.status != "collision":
            failures.insert(0, f"{new.title}: a new collision. {new.cause}".strip())
    # A user's stack that has stopped reporting its boxes is still held to them.
    absent = {*baseline.absent, *(() if baseline.absent else candidate.absent)}
    values = {name: found for name in margins if name not in absent and (found := _paired(pairs, name, failures))}
    if not values and not failures:
        raise BadInputError(f"No run has any of the scores to compare: {', '.join(margins)}.")
    identical = [all(_rounded(old, name) == _rounded(new, name) for name in margins) for old, new in pairs]
    newly_failing = [f"{new.title}: {new.cause}" for old, new in pairs if old.passed and not new.passed]
    changes = [each for name in values for each in judge_score(name, margins[name], values[name], len(values))]
    if newly_failing:  # a single run may fail by chance, but not where most runs repeat exactly
        least: Verdict = "regressed" if 2 * sum(identical) > len(pairs) else "worse"
        changes = [_no_lighter(each, least) if each.measure == "passed" else each for each in changes]
    return Comparison(
        pairs=len(pairs),
        unit="sequences" if any(run.sequence for run in baseline.runs) else "seeds",
        identical=all(identical),
        changes=changes,
        judged=list(values),
        unjudged=[name for name in margins if name not in values],
        failures=list(dict.fromkeys(failures)),
        newly_failing=newly_failing,
        differences=differences,
    )


def _no_lighter(change: Change, least: Verdict) -> Change:
    return replace(change, verdict=min(change.verdict, least, key=WEIGHTIEST_FIRST.index))


def _refuse_another_test(differences: list[Difference]) -> None:
    if lines := [f"\n  {each.name}: {each.baseline}, then {each.candidate}" for each in differences if each.of_test]:
        more = f"\n  and {len(lines) - MOST_NAMED} more" * (len(lines) > MOST_NAMED)
        raise BadInputError(
            "The two sides did not take the same test, so their scores do not tell which system is better."
            f"{''.join(lines[:MOST_NAMED])}{more}\nMake the baseline again, or pass --allow-other-test."
        )


def _no_result(side: str, run: Result) -> str:
    return f"the {side}'s run has no result ({run.status}). {run.cause}".strip() if run.broken else ""


def _rounded(run: Result, measure: str) -> float | None:
    return None if (value := run.value(measure)) is None else round(value, DECIMALS)


def _paired(pairs: list[tuple[Result, Result]], measure: str, failures: list[str]) -> dict[str, list[Pair]]:
    """By case. It adds to `failures` each score that the candidate has lost, or that has become "never"."""
    if all(old.value(measure) is None for old, _ in pairs) and any(measure in new.scores for _, new in pairs):
        raise BadInputError(
            f"The baseline does not hold {measure}. Add it to the suite's `margins` and store it again."
        )
    values, worse = defaultdict(list), max if SUITE_MEASURES[measure].better == "lower" else min
    for old, new in pairs:
        was, now = _rounded(old, measure), _rounded(new, measure)
        if now is None and was is not None:
            failures.append(f"{new.title}: the candidate has no {measure}, and the baseline has.")
        elif now == math.inf != was:
            failures.append(f"{new.title}: {measure} has become never.")
        if was is not None and now is not None:
            # Part of a flight may look better than the whole, and must not gain by it.
            now = worse(was, now) if new.cut_short(measure) else now
            was = worse(was, now) if old.cut_short(measure) and not new.cut_short(measure) else was
            values[old.case].append(Pair(new.title, old.seed, was, now))
    return values


def _differences(baseline: SuiteRecord, candidate: SuiteRecord, margins: Mapping[str, float]) -> list[Difference]:
    before = {case.name: baseline.conditions | case.conditions for case in baseline.cases}
    sides = [_of_whole(one, other, margins) for one, other in ((baseline, candidate), (candidate, baseline))]
    counts = Counter(dict.fromkeys(_changed(*sides), len(candidate.cases)))
    for case in candidate.cases:
        if case.name in before:
            old, new = before[case.name], candidate.conditions | case.conditions
            counts.update(_changed(candidate.defaults | old, baseline.defaults | new))
    found = [Difference(*key, count) for key, count in counts.items()]
    return sorted(found, key=lambda each: (not each.of_test, each.name.startswith("ran.")))


def _of_whole(record: SuiteRecord, other: SuiteRecord, margins: Mapping[str, float]) -> dict[str, str]:
    """The conditions that belong to no one case."""
    names, seeds = {case.name for case in other.cases}, set(other.seeds)
    own = {
        "cases that only this side has": [case.name for case in record.cases if case.name not in names],
        "seeds that only this side has": [str(seed) for seed in record.seeds if seed not in seeds],
    }
    return {
        **{name: f"{'; '.join(items) or 'none':.200}" for name, items in own.items()},
        "the suite's checks": "; ".join(sorted(bound.words for bound in record.bounds)) or "none",
        **{f"version of {name}": str(record.versions.get(name, 1)) for name in ("world", *margins)},
    }


def _changed(old: Mapping[str, str], new: Mapping[str, str]) -> list[tuple[str, str, str]]:
    names = (name for name in {**old, **new} if old.get(name) != new.get(name))
    return [(name, old.get(name, "not set"), new.get(name, "not set")) for name in names]
