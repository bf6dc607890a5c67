"""`testbed report`, and the score table that `testbed run` ends with too."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from testbed.cli.failures import report_hunt
from testbed.cli.replay import report_flight
from testbed.cli.suite import report_suite
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.measures import MEASURES, describe_check, look_up

HEADLINE = (
    "follow.following",
    "follow.visible",
    "follow.range_rmse_m",
    "tracking.on_target",
    "tracking.auc",
    "latency_aware.auc",
    "compensated.auc",
    "timing.end_to_end_ms_median",
    "timing.real_time_factor",
)


def report(
    run_dir: Annotated[Path, typer.Argument(help="A folder that `testbed run`, `suite`, `hunt` or `fly` wrote.")],
    mcap: Annotated[Path | None, typer.Option(help="Also write the run as an MCAP file, for Foxglove.")] = None,
) -> None:
    """Score and draw a stored run, suite or real flight again."""
    if (run_dir / "suite.json").is_file():
        if mcap is not None:
            raise BadInputError(f"{run_dir} is a suite's folder, and --mcap is for a single run.")
        return report_suite(run_dir)
    if (run_dir / "hunt.json").is_file():
        if mcap is not None:
            raise BadInputError(f"{run_dir} is a hunt's folder, and --mcap is for a single run.")
        return report_hunt(run_dir)
    if any((run_dir / name).is_file() for name in ("flight.json", "fly.csv")):
        if mcap is not None:
            raise BadInputError(f"{run_dir} is a real flight's folder, and --mcap is for a simulated run.")
        return report_flight(run_dir)
    from testbed.reports.files import sole_use
    from testbed.reports.record import load_run, require_run

    require_run(run_dir)
    with sole_use(run_dir):  # the scores of a run that is still going could overwrite its final ones
        metrics = publish_and_show(run_dir)
    if mcap is not None:
        from testbed.reports.viewer import export_mcap

        export_mcap(load_run(run_dir), metrics, mcap)
        typer.echo(f"MCAP: {mcap}")
    raise typer.Exit(exit_status(metrics))


def publish_and_show(folder: Path) -> dict[str, Any]:
    from testbed.reports.metrics import score
    from testbed.reports.publish import publish
    from testbed.reports.record import load_run
    from testbed.reports.verdict import verdict
    from testbed.tracker.tables import read_text

    try:
        metrics = publish(folder)
    except CouldNotFinishError:  # the disk is still full, or read-only
        typer.echo("  ".join(verdict(score(load_run(folder)))))
        raise
    parts = json.loads(read_text(folder / "run.json")).get("parts", {})
    if notes := parts.get("site", {}).get("notes"):
        typer.echo(f"The route and the site: {notes}")
    show_scores(folder, metrics)
    return metrics


def exit_status(metrics: dict[str, Any]) -> int:
    if metrics["passed"]:
        return 0
    return 1 if metrics["status"] in ("completed", "collision") else 3


def show_scores(folder: Path, metrics: dict[str, Any]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from testbed.reports.verdict import verdict

    right = [Column(title, justify="right") for title in ("value", "needs", "margin")]
    table = Table(Column("measure", overflow="fold"), *right, "", box=box.SIMPLE_HEAD)
    checks = {result["name"]: result for result in metrics["checks"]}
    for name, result in checks.items():
        words = describe_check(result)
        mark = Text("ok", "green") if result["passed"] else Text("FAILED", "bold red")
        table.add_row(name, words["value"], words["needs"], words["margin"], mark)
    for name in HEADLINE:
        if name not in checks:
            table.add_row(name, MEASURES[name].show(look_up(metrics, name)))
    console = Console(markup=False, emoji=False, highlight=False)
    word, reason = verdict(metrics)
    with console.capture() as shown:  # on a closed pipe rich would exit, and the run would be taken to have crashed
        console.print(table)
        if flown := _as_flown(metrics, dict.fromkeys([*checks, *HEADLINE])):
            console.print(f"The time after the early end counts as missed. As flown: {flown}.\n", soft_wrap=True)
        colour = "bold green" if metrics["passed"] else "bold red"
        console.print(Text.assemble((word, colour), f"  {reason}"), soft_wrap=True)
        if broke := metrics["first_break"]:
            console.print(f"First broken link: {broke['link']}. {broke['evidence']}", soft_wrap=True)
    typer.echo(shown.get(), nl=False, color=console.is_terminal)
    if exit_status(metrics) == 3:
        typer.echo(f"Could not finish: {metrics['cause']}", err=True)
    typer.echo(f"Report: {folder / 'report.html'}")


def _as_flown(metrics: dict[str, Any], names: Iterable[str]) -> str:
    """Those of the scores that differ without the penalty for what was not flown."""
    values = {name: look_up(metrics["flown"] or {}, name) for name in names}
    shown = {name: MEASURES[name].show(value) for name, value in values.items() if value is not None}
    return ", ".join(
        f"{name} {text}" for name, text in shown.items() if text != MEASURES[name].show(look_up(metrics, name))
    )
