"""`testbed explain` and `hunt`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.hil import ClockOption, MaxLag
from testbed.cli.options import Executable, Resume, Settings
from testbed.cli.own_stack import Launch, Port, Remaps, Remote, Stack, Timeout, refuse_ours, stack_settings, timeout_for
from testbed.cli.suite import Jobs, Out, Ray, Send, prepare, show_verdict
from testbed.core.errors import BadInputError

if TYPE_CHECKING:
    from testbed.reports.hunt_record import HuntRecord

Again = Annotated[str | None, typer.Option(help="Names your own again, if the run flew one.")]


def explain(
    run_dir: Annotated[Path, typer.Argument(help="The folder of a run that failed.")],
    flights: Annotated[int, typer.Option(min=10, max=1000, help="The most that it flies.")] = 30,
    tracker: Again = None,
    controller: Again = None,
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
    clock: ClockOption = None,
    max_lag_ms: MaxLag = None,
    allow_executable: Executable = False,
) -> None:
    """Say why a run failed, by flying it again with one thing made easy at a time."""
    prepare(ray)
    from testbed.batch.explain.running import Naming, explain_run
    from testbed.batch.suite.running import Options
    from testbed.cli.search_progress import SearchProgress
    from testbed.reports.explanation import spelt
    from testbed.reports.tables import Block, listed

    own = stack_settings(stack_name, launch, remaps, remote, port, clock, max_lag_ms, timeout_s)
    refuse_ours(own, settings, tracker=tracker, controller=controller)
    _refuse_idle(own, clock, max_lag_ms)
    options = Options(jobs, (), ray, send or (), False, timeout_for(own, timeout_s), False, own)
    with SearchProgress(str(run_dir), "flights at most") as progress:
        naming = Naming(tracker, controller, settings or (), allow_executable)
        found = explain_run(run_dir, naming, options, flights, progress)
    trials = [
        (each.remedy, each.flights, each.verdict, each.note or spelt(each.settings))
        for each in found.causes + found.others
    ]
    rows = [
        (name, f"{sum(each.passed for each in flown)}/{len(flown)}", *rest)
        for name, flown, *rest in [("nothing eased", found.controls, "", ""), *trials]
    ]
    broke = [f"{each.link}. {each.evidence}" for each in [found.first_break] if each]
    blocks = [
        Block("Flown with", ("", "pass", "", ""), rows),
        listed("First broken link", broke),
        listed("Notes", found.notes),
    ]
    show_verdict(blocks, found.verdict.upper(), found.summary, bool(found.causes))
    typer.echo(f"Report: {run_dir / 'report.html'}")
    raise typer.Exit(0 if found.finished else 3)


def hunt(
    scenario: Annotated[str, typer.Argument(help="A scenario file or a shipped name.")],
    out: Out,
    runs: Annotated[int, typer.Option(min=1, max=20_000, help="Of the search. Each finding adds about 40.")] = 100,
    within: Annotated[Path | None, typer.Option(help="A file of ranges. Default: an ordinary day's flying.")] = None,
    findings: Annotated[int, typer.Option(min=0, max=99, help="The most that are shrunk and explained.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="Of the search. Another one flies other cases.")] = 0,
    tracker: Annotated[str | None, typer.Option(help="Replaces the tracker and its latency, as in `run`.")] = None,
    controller: Annotated[str | None, typer.Option(help="Replaces the controller, as in `run`.")] = None,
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
    clock: ClockOption = None,
    max_lag_ms: MaxLag = None,
    resume: Resume = False,
    allow_executable: Executable = False,
) -> None:
    """Search seeds and settings for failures, and shrink and explain each."""
    prepare(ray)
    from testbed.batch.hunt.ranges import make_space
    from testbed.batch.hunt.running import Aim, run_hunt
    from testbed.batch.suite.running import Options
    from testbed.cli.search_progress import SearchProgress
    from testbed.scenario.loading import load_scenario
    from testbed.scenario.schema import Scenario

    def load(more: Sequence[str]) -> Scenario:
        given = [*more, *(settings or ())]
        return load_scenario(
            scenario, tracker=tracker, controller=controller, settings=given, allow_executable=allow_executable
        )

    own = stack_settings(stack_name, launch, remaps, remote, port, clock, max_lag_ms, timeout_s)
    refuse_ours(own, settings, tracker=tracker, controller=controller)
    _refuse_idle(own, clock, max_lag_ms)
    options = Options(jobs, (), ray, send or (), False, timeout_for(own, timeout_s), resume, own)
    space, aim = make_space(load, within, settings or (), own), Aim(runs, findings, seed, within.name if within else "")
    progress = SearchProgress(str(out), "runs of the search")
    with progress:
        record = run_hunt(space, aim, out, options, progress, progress.hunted)
    _conclude(record, out)


def report_hunt(folder: Path) -> None:
    from testbed.reports.files import sole_use
    from testbed.reports.hunt_page import publish_hunt
    from testbed.reports.hunt_record import load_hunt

    with sole_use(folder):
        publish_hunt(folder, record := load_hunt(folder))
    _conclude(record, folder)


def _refuse_idle(own: object, *given: object) -> None:
    if not own and any(given):
        raise BadInputError("--clock and --max-lag-ms need --stack.")


def _conclude(record: "HuntRecord", out: Path) -> None:
    from testbed.batch.hunt.findings import suite_command
    from testbed.reports.explanation import spelt
    from testbed.reports.hunt_record import FOUND, SUITE_NAME
    from testbed.reports.tables import Block, listed

    ranges = [(each.key, (", " if each.choices else " to ").join(map(str, each.ends))[:80]) for each in record.ranges]
    found = (
        f"{out / FOUND / each.name}.yaml: {spelt(each.needs | {'seed': each.seed})}. {each.explanation or each.cause}"
        for each in record.findings
    )
    blocks = [Block("Within", ("setting", "range"), ranges), listed("Found", found), listed("Notes", record.notes)]
    show_verdict(blocks, *record.verdict, record.exit_status == 0)
    if record.findings:
        typer.echo(f"To fly them again: {suite_command(out / SUITE_NAME, record.findings)}")
    typer.echo(f"Report: {out / 'report.html'}")
    raise typer.Exit(record.exit_status)
