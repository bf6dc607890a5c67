"""The report, plots and tables of `testbed eval`, drawn from its `metrics.json`."""

import csv
import io
from operator import itemgetter
from pathlib import Path
from typing import Any

from testbed.reports.charts import Line, line_chart, styles
from testbed.reports.evaluation_record import evaluation_verdict
from testbed.reports.files import as_cell, write_text
from testbed.reports.measures import MEASURES, describe_check, look_up
from testbed.reports.pages import render
from testbed.reports.standings import LOST_BELOW, conclusion, ranked, standings

# Each plot, and the score that its key gives.
PLOTS = {
    "success": "tracking.auc",
    "precision": "tracking.dp20",
    "normalised_precision": "tracking.ndp",
    "over_slack": "latency_aware.m_auc",
}
COLUMNS = {
    "tracking.auc": "auc",
    "tracking.dp20": "dp20",
    "tracking.ndp": "ndp",
    "tracking.on_target": "on_target",
    "latency_aware.auc": "late auc",
    "latency_aware.m_auc": "m_auc",
    "timing.tracker_ms_median": "a call",
}
TABLES = ("sequences", "attributes")
OUTPUTS = ("report.html", *(f"{table}.csv" for table in TABLES), *(f"{plot}.svg" for plot in PLOTS))


def leaderboard(metrics: dict[str, Any]) -> tuple[list[str], dict[str, list[str]]]:
    """Short column headings for the terminal, and each tracker's cells, best first."""
    names, rows = _scores(metrics)
    return [COLUMNS[name] for name in names], rows


def _scores(metrics: dict[str, Any]) -> tuple[list[str], dict[str, list[str]]]:
    trackers = ranked(metrics)
    names = [name for name in COLUMNS if any(look_up(scores, name) is not None for scores in trackers.values())]
    rows = {tracker: [MEASURES[n].show(look_up(scores, n)) for n in names] for tracker, scores in trackers.items()}
    return names, rows


def write_benchmark_report(folder: Path, metrics: dict[str, Any]) -> None:
    trackers = ranked(metrics)
    style, charts = styles(trackers), {}
    for plot, measure in PLOTS.items():
        lines = [
            Line(f"{MEASURES[measure].show(look_up(scores, measure))}  {name}", scores["curves"][plot], *style[name])
            for name, scores in trackers.items()
            if plot in scores["curves"]
        ]
        if lines:
            charts[plot] = line_chart(plot, lines)
    files = {f"{plot}.svg": str(chart) for plot, chart in charts.items()}
    files |= {f"{table}.csv": _table(metrics, table) for table in TABLES}
    names, rows = _scores(metrics)
    files["report.html"] = render(
        "benchmark.html",
        metrics=metrics,
        verdict=evaluation_verdict(metrics),
        checks=[each | describe_check(each) for each in sorted(metrics.get("checks", []), key=itemgetter("passed"))],
        trackers=trackers,
        charts=charts.values(),
        columns={name: MEASURES[name].title for name in names},
        rows=rows,
        standings=standings(metrics),
        conclusion=conclusion(metrics),
        lost_below=LOST_BELOW,
    )
    for name in OUTPUTS:
        if name in files:
            write_text(folder / name, files[name])
        else:
            (folder / name).unlink(missing_ok=True)


def _table(metrics: dict[str, Any], table: str) -> str:
    text, keys = io.StringIO(), ("frames", "auc", "dp20", "ndp", "on_target")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["tracker", table.removesuffix("s"), "protocol", *keys])
    for tracker, scores in metrics["trackers"].items():
        for name, row in scores[table].items():
            writer.writerow([as_cell(tracker), as_cell(name), metrics["protocol"], *(row[key] for key in keys)])
    return text.getvalue()
