"""`testbed eval`."""

import math
import os
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from testbed.cli.track import TRACKER_HELP, parse_options
from testbed.core.errors import BadInputError, CouldNotFinishError


class ProtocolName(str, Enum):
    otb = "otb"
    visible = "visible"


def evaluate(
    dataset: Annotated[Path, typer.Argument(help="A benchmark's folder, its label folder, or one sequence.")],
    out: Annotated[Path, typer.Option(help="A new folder, or an earlier evaluation to resume.")],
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
    fps: Annotated[float | None, typer.Option(min=0.1, max=1000, help="The frame rate for --latency.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Processes that track. By default one a core.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse nothing that is stored in --out.")] = False,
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
        fresh=fresh,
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
    for name, scores in metrics["trackers"].items():
        if reused := scores.get("passes", {}).get("reused"):
            console.print(f"{name}: reused {reused} of {sum(scores['passes'].values())} passes", soft_wrap=True)
    console.print(f"Report: {out / 'report.html'}", soft_wrap=True)
