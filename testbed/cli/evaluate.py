"""`testbed eval`."""

import math
import os
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from testbed.cli.options import Resume
from testbed.cli.suite import show_verdict
from testbed.cli.track import TRACKER_HELP, parse_options
from testbed.core.errors import BadInputError, CouldNotFinishError


class ProtocolName(str, Enum):
    otb = "otb"
    visible = "visible"


def evaluate(
    dataset: Annotated[Path, typer.Argument(help="A benchmark's folder, its label folder, or one sequence.")],
    out: Annotated[Path, typer.Option(help="A new or empty folder, or with --resume an earlier one.")],
    tracker: Annotated[list[str] | None, typer.Option(help=f"{TRACKER_HELP} Repeat it to compare.")] = None,
    results: Annotated[
        list[Path] | None, typer.Option(help="A folder of SEQ.txt, or a folder of those. Repeat it to compare.")
    ] = None,
    option: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting of every --tracker.")] = None,
    protocol: Annotated[
        ProtocolName | None,
        typer.Option(case_sensitive=False, help="Which frames count. By default the dataset's own, or else otb."),
    ] = None,
    latency: Annotated[
        str | None, typer.Option(metavar="MS|measured", help="Add latency-aware scores, at this time a call.")
    ] = None,
    fps: Annotated[
        float | None, typer.Option(min=0.1, max=1000, help="The frame rate, in place of the footage's own.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Processes that track. By default one a core.")] = None,
    check: Annotated[
        list[str] | None, typer.Option(metavar="SCORE.min=NUMBER", help="A bound, as in tracking.auc.min=0.5, or .max.")
    ] = None,
    resume: Resume = False,
    timeout_s: Annotated[float, typer.Option(min=0.1, max=86400, help="The longest that one call may take.")] = 120,
) -> None:
    """Score trackers, or their stored results, on a benchmark."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    from testbed.batch.evaluation import benchmark

    if option and not tracker:
        raise BadInputError("--option needs --tracker.")
    options = parse_options(option or [])
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    request = benchmark.Request(
        dataset=dataset,
        out=out,
        trackers=[(spec, options) for spec in tracker or []],
        results=results or [],
        protocol=protocol.value if protocol else None,
        latency_ms=None if latency is None else _parse_latency(latency),
        fps=fps,
        jobs=jobs or cores,
        resume=resume,
        checks=parse_checks(check or []),
        timeout_s=timeout_s,
    )
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Reading", total=None)
        metrics = benchmark.evaluate(
            request, lambda name, done, total: bar.update(task, description=escape(name), completed=done, total=total)
        )
    _show(out, metrics)
    if metrics["failures"]:
        raise CouldNotFinishError("\n".join(metrics["failures"].values()))
    if metrics["verdict"] == "FAIL":
        raise typer.Exit(1)


def parse_checks(texts: list[str]) -> dict[str, dict[str, float]]:
    checks: dict[str, dict[str, float]] = {}
    for text in texts:
        key, _, value = text.partition("=")
        name, _, end = key.strip().rpartition(".")
        try:
            bound = float(value)
        except ValueError:
            bound = math.nan
        if end not in ("min", "max") or not math.isfinite(bound):
            raise BadInputError(f"--check takes a bound such as tracking.auc.min=0.5, and got '{text}'.")
        if checks.setdefault(name, {}).setdefault(end, bound) != bound:
            raise BadInputError(f"--check gives {key} twice.")
    return checks


def _parse_latency(text: str) -> float | Literal["measured"]:
    if text.lower() == "measured":
        return "measured"
    try:
        latency_ms = float(text)
    except ValueError:
        latency_ms = math.nan
    if not 0 <= latency_ms <= 60_000:
        raise BadInputError(f"--latency needs milliseconds from 0 to 60000 or 'measured', not '{text}'.")
    return latency_ms


def _show(out: Path, metrics: dict[str, Any]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from testbed.reports.benchmark_page import leaderboard
    from testbed.reports.measures import describe_check
    from testbed.reports.standings import conclusion
    from testbed.reports.tables import Block

    console = Console(markup=False, emoji=False, highlight=False)
    size = f"{metrics['sequences']} sequences, {metrics['frames']} frames"
    console.print(f"{metrics['benchmark']}: {size}, protocol {metrics['protocol']}", soft_wrap=True)
    columns, rows = leaderboard(metrics)
    table = Table(Column("tracker", overflow="fold"), box=box.SIMPLE_HEAD, collapse_padding=True)
    for column in columns:
        table.add_column(column, justify="right")
    for name, cells in rows.items():
        table.add_row(name, *cells)
    console.print(table)
    if standing := conclusion(metrics):
        console.print(standing, soft_wrap=True)
    for name, scores in metrics["trackers"].items():
        if reused := scores.get("passes", {}).get("reused"):
            console.print(f"{name}: reused {reused} of {sum(scores['passes'].values())} passes", soft_wrap=True)
    checks = [
        (each["tracker"], each["name"], words["value"], words["needs"], "ok" if each["passed"] else "FAILED")
        for each in metrics["checks"]
        for words in [describe_check(each)]
    ]
    block = Block("Checks", ("tracker", "measure", "value", "needs", ""), checks)
    show_verdict([block], metrics["verdict"], metrics["reason"], metrics["verdict"] in ("PASS", "MEASURED"))
    console.print(f"Report: {out / 'report.html'}", soft_wrap=True)
