"""`testbed run` and `testbed scenarios`."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli.hil import ClockOption, Jpeg, Key, MaxLag, PlacementOption, make_bench
from testbed.cli.options import Seed, Settings
from testbed.cli.report import exit_status, show_scores

CODE_HELP = "a built-in name, an installed entry point, module:Class or file.py:Class."


def run(
    scenario: Annotated[str, typer.Argument(help="A scenario file or a shipped name.")],
    seed: Seed = None,
    tracker: Annotated[str | None, typer.Option(help=f"Replaces the whole tracker section: {CODE_HELP}")] = None,
    controller: Annotated[str | None, typer.Option(help=f"Replaces the controller: {CODE_HELP}")] = None,
    settings: Settings = None,
    out: Annotated[Path | None, typer.Option(help="A new or empty folder. Default: runs/NAME-TIME.")] = None,
    video: Annotated[bool, typer.Option(help="Write chase.mp4.")] = True,
    view: Annotated[bool, typer.Option("--view", help="Show the flight live in a browser, at real-time pace.")] = False,
    allow_executable: Annotated[
        bool, typer.Option("--allow-executable", help="Run the program that the file's autopilot.executable names.")
    ] = False,
    hil: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Run the tracker on `testbed hil serve` there.")
    ] = None,
    key: Key = None,
    placement: PlacementOption = None,
    clock: ClockOption = None,
    jpeg: Jpeg = None,
    max_lag_ms: MaxLag = None,
) -> None:
    """Fly a scenario, score it and write a report."""
    from testbed.scenario.loading import load_scenario

    bench = make_bench(hil, key, placement, clock, jpeg, max_lag_ms)
    load = partial(
        load_scenario, scenario, seed=seed, tracker=tracker, controller=controller, allow_executable=allow_executable
    )
    loaded = load(settings=settings or ())
    if bench and loaded.tracker.name != "truth":
        loaded = load(settings=["tracker.latency_ms=measured", *(settings or ())])

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    from testbed.loop.run import run_scenario
    from testbed.loop.simulation import Simulation
    from testbed.reports.publish import publish

    os.environ.setdefault("LP_NUM_THREADS", str(min(os.cpu_count() or 1, 4)))  # for Mesa's CPU driver
    console = Console(stderr=True)
    with ExitStack() as stack:
        viewer = None
        if view:
            from testbed.live.viewer import Viewer

            viewer = stack.enter_context(Viewer(loaded.name))
            console.print(f"Live view: {viewer.url}", highlight=False)
        progress = Progress(console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal)
        task = stack.enter_context(progress).add_task(escape(loaded.name), total=loaded.duration_s)

        def watch(simulation: Simulation) -> None:
            progress.update(task, completed=simulation.t_us / 1e6)
            if viewer:
                viewer.show(simulation)

        folder = run_scenario(loaded, out, video, watch, bench=bench)
    metrics = publish(folder)
    show_scores(folder, metrics)
    raise typer.Exit(exit_status(metrics))


def scenarios() -> None:
    """List the shipped scenarios."""
    from rich.console import Console
    from rich.table import Table

    from testbed.scenario.loading import load_scenario, shipped

    table = Table("name", "seconds", "tests", box=None)
    for name, path in shipped().items():
        scenario = load_scenario(path)
        table.add_row(name, f"{scenario.duration_s:g}", scenario.description)
    Console(markup=False).print(table)
