"""`testbed suite`, `limit` and `compare`."""

import signal
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from testbed.cli.hil import ClockOption, Jpeg, Key, MaxLag, PlacementOption, board_settings
from testbed.cli.options import Executable, Resume, Settings
from testbed.cli.own_stack import Launch, Port, Remaps, Remote, Stack, Timeout, refuse_ours, stack_settings, timeout_for
from testbed.core.errors import BadInputError

if TYPE_CHECKING:
    from testbed.batch.suite.plan import SuitePlan
    from testbed.batch.suite.running import Options
    from testbed.reports.aggregates import Summary
    from testbed.reports.tables import Block

Names = list[str] | None
Out = Annotated[Path, typer.Option(help="A new or empty folder, or with --resume an earlier one.")]
Seeds = Annotated[str | None, typer.Option(help="A count, a range such as 11-20, or a list such as 3,8.")]
Trackers = Annotated[Names, typer.Option("--tracker", help="Replaces the tracker and its latency, as in `run`.")]
Controllers = Annotated[Names, typer.Option("--controller", help="Replaces the controller, as in `run`.")]
Jobs = Annotated[int | None, typer.Option(min=1, max=1024, help="Runs at a time. Default: one a core, or one a board.")]
Boards = Annotated[Names, typer.Option("--hil", metavar="HOST:PORT", help="A board's agent. Repeat it for several.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Fly on this Ray cluster, or on a `local` one.")]
Send = Annotated[list[Path] | None, typer.Option(help="Another file or folder that runs on the cluster need.")]


def suite(
    name: Annotated[str, typer.Argument(help="A suite file, or a shipped name such as smoke or preflight.")],
    out: Out,
    seeds: Seeds = None,
    trackers: Trackers = None,
    controllers: Controllers = None,
    settings: Settings = None,
    jobs: Jobs = None,
    ray: Ray = None,
    send: Send = None,
    video: Annotated[bool, typer.Option(help="Write each run's chase.mp4.")] = False,
    timeout_s: Timeout = None,
    stack_name: Stack = None,
    launch: Launch = None,
    remaps: Remaps = None,
    remote: Remote = None,
    port: Port = None,
    resume: Resume = False,
    allow_executable: Executable = False,
    addresses: Boards = None,
    key: Key = None,
    placement: PlacementOption = None,
    clock: ClockOption = None,
    jpeg: Jpeg = None,
    max_lag_ms: MaxLag = None,
) -> None:
    """Fly a matrix of scenarios, seeds and settings, and check the aggregates."""
    prepare(ray)
    from testbed.batch.suite.plan import Changes, load_plan
    from testbed.batch.suite.running import Options

    own = stack_settings(stack_name, launch, remaps, remote, port, clock, max_lag_ms, timeout_s)
    refuse_ours(own, settings, tracker=trackers, controller=controllers, hil=addresses)
    boards = _boards(addresses, key, placement, None if own else clock, jpeg, None if own else max_lag_ms)
    changes = Changes(trackers or (), controllers or (), settings or (), seeds, allow_executable, bool(boards), own)
    options = Options(jobs, boards, ray, send or (), video, timeout_for(own, timeout_s), resume, own)
    _conclude(_fly(load_plan(name, changes), out, options), out)


def limit(
    scenario: Annotated[str, typer.Argument(help="A scenario file or a shipped name.")],
    vary: Annotated[str, typer.Option(help="delay, speed, darkness, or the dotted name of any numeric setting.")],
    out: Out,
    start: Annotated[float | None, typer.Option("--from", help="The easiest value.")] = None,
    end: Annotated[float | None, typer.Option("--to", help="The hardest value.")] = None,
    step: Annotated[float | None, typer.Option(help="How finely to search.")] = None,
    share: Annotated[float, typer.Option(min=0.01, max=1, help="The share of the seeds that has to pass.")] = 1,
    seeds: Seeds = None,
    trackers: Trackers = None,
    controllers: Controllers = None,
    settings: Settings = None,
    jobs: Jobs = None,
    ray: Ray = None,
    send: Send = None,
    timeout_s: Timeout = None,
    stack_name: Stack = None,
    launch: Launch = None,
    remaps: Remaps = None,
    remote: Remote = None,
    port: Port = None,
    resume: Resume = False,
    allow_executable: Executable = False,
    addresses: Boards = None,
    key: Key = None,
    placement: PlacementOption = None,
    clock: ClockOption = None,
    max_lag_ms: MaxLag = None,
) -> None:
    """Find the most delay, speed or darkness at which a scenario still passes."""
    prepare(ray)
    from testbed.batch.suite.limit import find_limit
    from testbed.batch.suite.plan import Changes
    from testbed.batch.suite.running import Options
    from testbed.reports.tables import Block

    own = stack_settings(stack_name, launch, remaps, remote, port, clock, max_lag_ms, timeout_s)
    refuse_ours(own, settings, tracker=trackers, controller=controllers, hil=addresses)
    boards = _boards(addresses, key, placement, None if own else clock, None, None if own else max_lag_ms)
    changes = Changes(trackers or (), controllers or (), settings or (), seeds, allow_executable, bool(boards), own)
    options = Options(jobs, boards, ray, send or (), False, timeout_for(own, timeout_s), resume, own)
    found = find_limit(scenario, vary, (start, end, step), share, changes, out, options, _fly)
    rows = [
        (t.rung, t.met, f"{t.runs_passed}/{t.runs}", "pass" if t.passed else "too easy" if t.too_easy else "fail")
        for t in found.trials
    ]
    table = Block("Tried", ("at", "what the runs met", "runs that pass", ""), rows)
    show_verdict([table], "LIMIT" if found.passes else "FAIL", found.sentence(), bool(found.passes))
    raise typer.Exit(0 if found.passes else 1)


def compare(
    baseline: Annotated[Path, typer.Argument(help="A suite's or evaluation's folder, or its JSON file.")],
    candidate: Annotated[Path, typer.Argument(help="The same test, taken after the change.")],
    margin: Annotated[
        Names, typer.Option(metavar="SCORE=MARGIN", help="Replaces or adds a margin. `none` leaves the score out.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Also write comparison.json, .md and .xml in this folder.")] = None,
    other_test: Annotated[
        bool, typer.Option("--allow-other-test", help="Compare although the world, target, checks or the like differ.")
    ] = False,
) -> None:
    """Say whether a change made anything worse. It exits 0 only if every score is within its margin."""
    from testbed.reports import comparison
    from testbed.reports.comparison_text import blocks, conclusion, word, write_comparison
    from testbed.reports.evaluation_record import is_evaluation, load_evaluations
    from testbed.reports.suite_record import load_record

    changes = {}
    for text in margin or ():
        name, _, value = (part.strip() for part in text.partition("="))
        try:
            changes[name] = None if value.lower() in ("none", "null") else float(value)
            comparison.check_margin(name, changes[name])
        except ValueError as error:
            raise BadInputError(f"--margin {text}: {error if name in changes else 'give SCORE=NUMBER'}") from error
    if (evaluations := is_evaluation(baseline)) != is_evaluation(candidate):
        one, other = (baseline, candidate) if evaluations else (candidate, baseline)
        raise BadInputError(f"{one} is a finished evaluation, and {other} is not.")
    before, after = load_evaluations(baseline, candidate) if evaluations else map(load_record, (baseline, candidate))
    found = comparison.compare(before, after, comparison.with_margins(before.margins, changes), other_test)
    if (absent := [name for name in found.unjudged if name in changes]) and not found.failures:
        raise BadInputError(
            f"--margin: neither side holds {absent[0]}. A baseline.json has only its suite's `margins`."
        )
    if out:
        write_comparison(out, found)
    show_verdict(blocks(found), word(found, found.verdict).upper(), conclusion(found), found.passed)
    raise typer.Exit(0 if found.passed else 1)


def report_suite(folder: Path) -> None:
    from testbed.reports.files import sole_use
    from testbed.reports.suite_files import publish_suite
    from testbed.reports.suite_record import load_record

    with sole_use(folder):
        summary = publish_suite(folder, load_record(folder))
    _conclude(summary, folder)


def prepare(ray: str | None) -> None:
    if ray == "local":
        from testbed.batch.suite.own_network import enter_own_network

        enter_own_network()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # how a CI server cancels a job


def _boards(addresses: Names, *how: Any) -> list[Any]:
    if not addresses:
        board_settings(None, *how)  # refuses a board's options without a board
    return [board_settings(address, *how) for address in addresses or ()]


def _fly(plan: "SuitePlan", out: Path, options: "Options") -> "Summary":
    from testbed.batch.suite.running import run_suite
    from testbed.cli.suite_progress import SuiteProgress

    with SuiteProgress(str(out)) as progress:
        return run_suite(plan, out, options, progress)


def _conclude(summary: "Summary", out: Path) -> None:
    from testbed.reports.suite_files import blocks

    show_verdict(blocks(summary), summary.verdict, summary.reason, summary.exit_status == 0)
    typer.echo(f"Report: {out / 'report.html'}")
    if summary.verdict == "INCOMPLETE":
        first = summary.worst_first()[0]
        causes = [summary.reason, *[f"{first.title}: {first.cause}"] * first.broken, *summary.record.notes]
        typer.echo(f"Could not finish: {' '.join(causes)}", err=True)
    raise typer.Exit(summary.exit_status)


def show_verdict(blocks: Iterable["Block"], word: str, reason: str, good: bool) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200  # a log has no edge to fold at
    for block in (block for block in blocks if block.rows):
        console.print(f"\n{block.title}", style="bold")
        table = Table(*(Column(each, overflow="fold") for each in block.headings), box=box.SIMPLE_HEAD, show_edge=False)
        for row in block.shown():
            table.add_row(*row) if block.headings else console.print(f" {row[0]}", soft_wrap=True)
        if block.headings:
            console.print(table)
    console.print(Text.assemble("\n", (word, "bold green" if good else "bold red"), f"  {reason}"), soft_wrap=True)
