"""A run's scores in words for its page: what was flown, and apart from it what the checks were given."""

from dataclasses import dataclass, replace
from typing import Any

from testbed.reports.measures import MEASURES, describe_check, look_up
from testbed.reports.metrics import score
from testbed.reports.record import Run
from testbed.reports.rows import RUN_FORMAT

FIRST_LOSS = "follow.first_loss_s"
OF_AN_EARLY_END = ("follow.flown_share", "occlusion.not_flown")


@dataclass(frozen=True)
class ScoreRow:
    name: str
    title: str
    flown: str
    scored: str  # empty where it is the same


def as_flown(run: Run, metrics: dict[str, Any]) -> dict[str, Any]:
    """The scores without the penalty for an early end, and without the caps that format 1 put on errors."""
    if run.info.format < RUN_FORMAT:
        metrics = score(replace(run, info=replace(run.info, format=RUN_FORMAT)))
    return metrics | (metrics["flown"] or {})


def score_rows(flown: dict[str, Any], metrics: dict[str, Any]) -> dict[str, ScoreRow]:
    rows = {}
    for name, measure in MEASURES.items():
        if name in OF_AN_EARLY_END and (metrics["status"] == "completed" or look_up(metrics, name) is None):
            continue
        scored = _show(metrics, name)
        happened = "" if name in OF_AN_EARLY_END else _show(flown, name)
        rows[name] = ScoreRow(name, measure.title, happened, "" if scored in (happened, "n/a") else scored)
    return rows


def check_rows(metrics: dict[str, Any]) -> list[dict[str, Any]]:
    """Those that failed come first."""
    rows = [result | describe_check(result) for result in sorted(metrics["checks"], key=lambda each: each["passed"])]
    return [row | {"value": _show(metrics, FIRST_LOSS)} if row["name"] == FIRST_LOSS else row for row in rows]


def _show(metrics: dict[str, Any], name: str) -> str:
    if name == FIRST_LOSS and look_up(metrics, "follow.longest_gap_s") == 0:
        return "None"  # the score is then the duration, which would read as a loss at the very end
    return MEASURES[name].show(look_up(metrics, name))
