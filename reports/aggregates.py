"""A suite's scores for each case, its checks, and its verdict."""

import shlex
from collections import Counter
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

from testbed.reports.intervals import Estimate, counted, estimate
from testbed.reports.measures import OF_BOXES, check_value
from testbed.reports.suite_record import SUITE_MEASURES, Bound, Result, SuiteRecord
from testbed.reports.verdict import left_out, overruled

HEADLINE = ("passed", "follow.following", "follow.range_rmse_m", "tracking.auc", "latency_aware.auc", "compensated.auc")


@dataclass(frozen=True)
class Summary:
    record: SuiteRecord
    scores: dict[str, dict[str, Estimate]]  # by case, then by measure
    checks: list[dict[str, Any]]  # as `measures.check` gives them, with `of`, `case` and the `runs` counted
    verdict: str  # PASS, FAIL, INCOMPLETE, or MEASURED for a suite without checks
    reason: str

    @property
    def exit_status(self) -> int:
        if self.verdict == "INCOMPLETE":
            return 2 if {run.status for run in self.record.runs if run.broken} == {"refused"} else 3
        return int(self.verdict == "FAIL")

    def worst_first(self) -> list[Result]:
        def badness(run: Result) -> tuple[Any, ...]:
            scores = [run.scores.get(name, 0) for name in ("follow.following", "tracking.on_target", "tracking.auc")]
            return run.status == "missing", not run.broken, run.status != "collision", run.passed, *scores

        return sorted(self.record.runs, key=badness)

    def commands(self, runs: list[Result]) -> list[str]:
        cases = {case.name: case.command for case in self.record.cases}
        return [shlex.join([*cases[run.case], "--seed", str(run.seed), *run.board]) for run in runs]


def summarise(record: SuiteRecord) -> Summary:
    cases = record.by_case()
    scores = {
        case: {measure: found for measure in SUITE_MEASURES if (found := estimate(runs, measure))}
        for case, runs in cases.items()
    }
    absent, patchy = record.absent, any("none" in (record.boxes_of(case) or "") for case in record.cases)
    checks = [
        # The runs in which a stack happened to report its boxes do not speak for the others.
        _check(bound, case, [] if patchy and bound.measure.startswith(OF_BOXES) else runs)
        for bound in record.bounds
        if bound.measure not in absent
        for case, runs in (cases if bound.over == "case" else {"all cases": record.runs}).items()
    ]
    word, reason = _verdict(record, checks)
    if helped := sum(run.overruled for run in record.runs):
        reason += " " + overruled(f"in {helped} of {len(record.runs)} runs")
    unjudged = [name for name in absent if any(bound.measure == name for bound in record.bounds)]
    return Summary(
        record, scores, checks, word, f"{reason} {left_out('tracking.auc' not in absent, unjudged)}".rstrip()
    )


def _check(bound: Bound, case: str, runs: list[Result]) -> dict[str, Any]:
    """The mean of the runs that happened to finish would flatter, so one broken run leaves no value."""
    values = [value for _, value in counted(runs, bound.measure)]
    bounds = bound.model_dump(include={"min", "max"}, exclude_none=True)
    if not values or any(run.broken for run in runs):
        result = check_value(None, bound.measure, bounds)
    elif bound.of == "worst":
        ends = [check_value(end(values), bound.measure, bounds) for end in (min, max)]
        result = min(ends, key=lambda each: each["margin"])
    else:
        # Rounded, so that ten runs of 0.9 reach a bound of 0.9.
        result = check_value(round((fmean if bound.of == "mean" else median)(values), 12), bound.measure, bounds)
    return result | {"of": bound.of, "case": case, "runs": len(values)}


def _verdict(record: SuiteRecord, checks: list[dict[str, Any]]) -> tuple[str, str]:
    runs, problems = record.runs, []
    if broken := Counter(run.status for run in runs if run.broken):
        kinds = ", ".join(f"{count} {status}" for status, count in broken.items())
        return "INCOMPLETE", f"{broken.total()} of {len(runs)} runs gave no result: {kinds}."
    tally = f"{sum(run.passed for run in runs)} of {len(runs)} runs pass their own checks."
    collided = sum(run.status == "collision" for run in runs)
    if collided:
        tally += f" {collided} collided."
    if not checks:
        return "MEASURED", f"The suite has no checks, so it neither passes nor fails. {tally}"
    if failed := sum(not each["passed"] for each in checks):
        problems.append(f"{failed} of {len(checks)} checks failed.")
    if collided and all(bound.measure != "follow.collisions" for bound in record.bounds):
        problems.append("No check allows a collision.")
    if problems:
        return "FAIL", " ".join([*problems, tally])
    return "PASS", f"{'The one check holds' if len(checks) == 1 else f'All {len(checks)} checks hold'}. {tally}"
