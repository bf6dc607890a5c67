"""From a suite's record to its report, JSON, CSV, JUnit XML, Markdown, LaTeX and baseline."""

import csv
import io
from dataclasses import asdict
from pathlib import Path
from typing import Any

from testbed.reports.aggregates import HEADLINE, Summary, summarise
from testbed.reports.files import as_cell, write_text
from testbed.reports.junit import Outcome, junit
from testbed.reports.measures import MEASURES, describe_check
from testbed.reports.paper_tables import latex_tables, markdown_tables
from testbed.reports.suite_page import suite_page
from testbed.reports.suite_record import (
    BASELINE_NAME,
    RECORD_NAME,
    SUITE_MEASURES,
    SuiteRecord,
    write_baseline,
    write_record,
)
from testbed.reports.tables import Block, listed, markdown

WORST_LISTED = 5


def publish_suite(folder: Path, record: SuiteRecord) -> Summary:
    summary = summarise(record)
    head = {"verdict": summary.verdict, "passed": summary.verdict == "PASS", "reason": summary.reason}
    scores = [
        {"case": case} | {measure: asdict(found) for measure, found in estimates.items()}
        for case, estimates in summary.scores.items()
    ]
    write_record(folder / RECORD_NAME, record, head | {"checks": summary.checks, "scores": scores})
    write_baseline(folder / BASELINE_NAME, record)
    write_text(folder / "runs.csv", _table(summary))
    write_text(folder / "junit.xml", junit(record.name, _outcomes(summary)))
    write_text(folder / "summary.md", markdown(f"{record.name}: {summary.verdict}", summary.reason, blocks(summary)))
    write_text(folder / "tables.md", markdown_tables(summary))
    write_text(folder / "tables.tex", latex_tables(summary))
    write_text(folder / "report.html", suite_page(summary))
    return summary


def blocks(summary: Summary) -> list[Block]:
    runs, rows = summary.record.by_case(), []
    for case, scores in summary.scores.items():
        means = [SUITE_MEASURES[name].show(scores[name].mean if name in scores else None) for name in HEADLINE[1:]]
        rows.append([case, f"{sum(run.passed for run in runs[case])}/{len(runs[case])}", *means])
    unfinished = summary.verdict == "INCOMPLETE"
    failed = [
        _check_cells(each)
        for each in summary.checks
        if not each["passed"] and (each["value"] is not None or not unfinished)
    ]
    worst = [run for run in summary.worst_first()[:WORST_LISTED] if not run.passed and run.status != "missing"]
    repeats = zip(worst, summary.commands(worst), strict=True)
    return [
        Block("Means", ("case", "pass", "following", "range error", "AUC", "delayed", "compensated"), rows),
        Block("Failed checks", ("check", "value", "needs"), failed),
        listed("Worst runs", (f"{run.title}: {run.cause} Repeat with: {command}" for run, command in repeats)),
        listed("Notes", summary.record.notes),
    ]


def _check_cells(result: dict[str, Any]) -> list[str]:
    words = describe_check(result)
    return [f"{result['of']} of {result['name']} in {result['case']}", words["value"], words["needs"]]


def _table(summary: Summary) -> str:
    record, text = summary.record, io.StringIO()
    cases, axes = {case.name: case for case in record.cases}, list(record.cases[0].varied)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["case", "scenario", "system", *axes, "seed", "status", "passed", *MEASURES, "cause", "folder"])
    for run in record.runs:
        case = cases[run.case]
        names = map(as_cell, (case.name, case.scenario, case.system, *(case.varied.get(axis, "") for axis in axes)))
        scores = map(run.scores.get, MEASURES)
        writer.writerow([*names, run.seed, run.status, int(run.passed), *scores, as_cell(run.cause), run.folder])
    return text.getvalue()


def _outcomes(summary: Summary) -> list[Outcome]:
    """A run that misses its own checks is no failure while the suite allows for it, so the file and the exit agree."""
    outcomes, runs = [], summary.record.runs
    for result in summary.checks:
        name, value, needs = _check_cells(result)
        outcomes.append(Outcome("checks", name, "" if result["passed"] else "failure", f"{value}, needs {needs}"))
    for run, command in zip(runs, summary.commands(runs), strict=True):
        problem = "error" if run.broken else "failure" * (not run.passed and summary.verdict == "FAIL")
        text = "\n".join([run.cause, *run.setbacks, command]).strip()
        outcomes.append(Outcome(run.case, f"seed {run.seed}", problem, text, run.cpu_s))
    return outcomes
