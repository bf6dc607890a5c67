"""A suite's `report.html`."""

import math
from collections import defaultdict
from pathlib import PurePosixPath
from typing import Any

from markupsafe import Markup

from testbed.reports.aggregates import HEADLINE, Summary
from testbed.reports.charts import Series, point_chart, styles
from testbed.reports.intervals import counted, estimate
from testbed.reports.measures import check_value, describe_check
from testbed.reports.pages import render
from testbed.reports.rows import ATTRIBUTES
from testbed.reports.suite_record import SUITE_MEASURES, Case, Result

DELAY = "timing.end_to_end_ms_median"
AGAINST_DELAY = ("follow.following", "latency_aware.auc", "compensated.auc")
MOST_RUNS, MOST_CHECKS, MOST_SERIES, MOST_SEEDS = 50, 40, 24, 100


def suite_page(summary: Summary) -> str:
    record, runs = summary.record, summary.record.by_case()
    grid: dict[str, dict[str, str]] = defaultdict(dict)  # row, then system, to the case's name
    by_system: dict[str, list[Result]] = defaultdict(list)
    for case in record.cases:
        grid[", ".join([case.scenario, *_settings(case.varied)])][case.system] = case.name
        by_system[case.system] += runs[case.name]
    worst_first, seeds = summary.worst_first(), defaultdict(list)
    for run in worst_first:
        seeds[run.case].append(run)
    worst, misses = worst_first[:MOST_RUNS], _misses(summary, runs)
    checks = sorted(summary.checks, key=lambda result: result["passed"])
    asked = (name for bound in record.bounds if (name := bound.measure) != "follow.collisions")
    return render(
        "suite.html",
        summary=summary,
        record=record,
        scales=SUITE_MEASURES,
        tabled=list(dict.fromkeys([*HEADLINE, *asked, *misses])),
        opened=next(iter(misses), "follow.following"),
        misses=misses,
        seeds=seeds,
        most_seeds=MOST_SEEDS,
        anchors={case: PurePosixPath(each[0].folder).parent.name for case, each in seeds.items()},
        grid=grid,
        broken={case: sum(run.broken for run in each) for case, each in runs.items()},
        colours={system: style[0] for system, style in styles(by_system).items()},
        overall={system: {name: estimate(each, name) for name in SUITE_MEASURES} for system, each in by_system.items()},
        attributes=_by_attribute(by_system),
        charts=_against_delay(record.cases, runs),
        checks=[result | describe_check(result) for result in checks[:MOST_CHECKS]],
        worst=list(zip(worst, summary.commands(worst), strict=True)),
    )


def _misses(summary: Summary, runs: dict[str, list[Result]]) -> dict[str, dict[str, list[str]]]:
    """What went wrong in words, by measure and then by case, with the measure that tells most first."""
    scored: dict[str, dict[str, list[str]]] = {}
    unscored: dict[str, dict[str, list[str]]] = {}
    for result in summary.checks:
        if result["passed"] or (name := result["name"]) == "passed":
            continue
        needs = describe_check(result)["needs"]
        by_case = (unscored if result["value"] is None else scored).setdefault(name, {})
        for case in [result["case"]] if result["case"] in runs else runs:
            values = [value for _, value in counted(runs[case], name)]
            if count := sum(not check_value(value, name, result)["passed"] for value in values):
                by_case.setdefault(case, []).append(f"{count} of {len(values)} miss {needs}")
    for case, each in runs.items():
        if count := sum(not run.passed for run in each):
            scored.setdefault("passed", {})[case] = [f"{count} of {len(each)} did not pass"]
    return scored | {name: by_case for name, by_case in unscored.items() if name not in scored}


def _settings(varied: dict[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in varied.items()]


def _by_attribute(by_system: dict[str, list[Result]]) -> dict[str, dict[str, Any]]:
    """The AUC over all frames with the attribute, and their number."""
    table: dict[str, dict[str, Any]] = defaultdict(dict)
    for name in ATTRIBUTES:
        for system, runs in by_system.items():
            parts = [run.attributes[name] for run in runs if name in run.attributes]
            if frames := sum(count for count, _ in parts):
                table[name][system] = sum(count * auc for count, auc in parts) / frames, frames
    return table


def _against_delay(cases: list[Case], runs: dict[str, list[Result]]) -> list[Markup]:
    """A series for each system, with a point for each latency that the matrix sets, over all scenarios."""
    points: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        others = {name: value for name, value in case.varied.items() if not name.endswith("latency_ms")}
        points[", ".join([case.system, *_settings(others)])][str(case.varied)] += runs[case.name]
    charts, shown = [], styles(list(points)[:MOST_SERIES])
    for measure in AGAINST_DELAY:
        series = []
        for label, style in shown.items():
            pairs = [(estimate(each, DELAY), estimate(each, measure)) for each in points[label].values()]
            if marks := [(x.mean, y.mean, y.low, y.high) for x, y in pairs if x and y and x.mean < math.inf]:
                series.append(Series(label, sorted(marks, key=lambda mark: mark[0]), *style))
        if series:
            charts.append(point_chart(SUITE_MEASURES[measure].title, "Exposure to controller (ms)", series))
    return charts
