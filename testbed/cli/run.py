"""`testbed run` and `testbed scenarios`."""

import faulthandler
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.hil import ClockOption, Jpeg, Key, MaxLag, PlacementOption, make_bench
from testbed.cli.options import Executable, Seed, Settings
from testbed.cli.report import exit_status, publish_and_show
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.verdict import verdict

if TYPE_CHECKING:
    from testbed.live.viewer import Viewer
    from testbed.loop.bench import Bench
    from testbed.scenario.schema import Scenario

CODE_HELP = "a built-in name, an installed entry point, module:Class or file.py:Class."
AFTER_HANG = "import sys; sys.path[:] = {!r}; from testbed.cli.run import after_hang; after_hang(*sys.argv[1:])"


def run(
    scenario: Annotated[str, typer.Argument(help="A scenario file or a shipped name.")],
    seed: Seed = None,
    tracker: Annotated[str | None, typer.Option(help=f"Replaces the whole tracker section: {CODE_HELP}")] = None,
    controller: Annotated[str | None, typer.Option(help=f"Replaces the controller: policy.onnx, {CODE_HELP}")] = None,
    settings: Settings = None,
    out: Annotated[Path | None, typer.Option(help="A new or empty folder. Default: runs/NAME-TIME.")] = None,
    video: Annotated[bool, typer.Option(help="Write chase.mp4.")] = True,
    view: Annotated[bool, typer.Option("--view", help="Show the flight live in a browser, at real-time pace.")] = False,
    timeout_s: Annotated[
        float, typer.Option(min=0.1, max=86_400, help="A tracker or controller hangs if one call takes this long.")
    ] = 120,
    allow_executable: Executable = False,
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
    with ExitStack() as live, ExitStack() as stack:
        stack.enter_context(_interruptible())
        gc.disable()  # starting makes a million objects that all stay, and searching them takes a tenth of its time
        stack.callback(gc.enable)
        stack.callback(gc.unfreeze)
        from testbed.scenario.loading import load_scenario

        bench = make_bench(hil, key, placement, clock, jpeg, max_lag_ms)
        load = partial(
            load_scenario,
            scenario,
            seed=seed,
            tracker=tracker,
            controller=controller,
            allow_executable=allow_executable,
        )
        loaded = load(settings=settings or ())
        if bench and loaded.tracker.name != "truth":
            loaded = load(settings=["tracker.latency_ms=measured", *(settings or ())])
        viewer = None
        if view:
            from testbed.live.viewer import Viewer

            viewer = live.enter_context(Viewer(loaded.name))
            typer.echo(f"Live view: {viewer.url}", err=True)
        folder = _fly(loaded, out, video, viewer, bench, timeout_s)
        stack.close()
        metrics = publish_and_show(folder)
        if viewer:
            viewer.finish(*verdict(metrics), folder / "report.html")
    raise typer.Exit(exit_status(metrics))


def _fly(
    scenario: "Scenario",
    out: Path | None,
    video: bool,
    viewer: "Viewer | None",
    bench: "Bench | None",
    timeout_s: float,
) -> Path:
    from numba.core import event
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    from testbed.live.moments import Moments
    from testbed.loop.run import run_scenario
    from testbed.loop.simulation import Simulation
    from testbed.loop.watchdog import Watchdog

    os.environ.setdefault("LP_NUM_THREADS", str(min(os.cpu_count() or 1, 4)))  # for Mesa's CPU driver
    faulthandler.enable(2)  # a crash in a tracker's compiled code then says whose it was
    console, moment_of = Console(stderr=True), Moments()
    with ExitStack() as stack:
        progress = Progress(console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal)
        title = escape(scenario.name)
        task = stack.enter_context(progress).add_task(title, total=scenario.duration_s)

        class Compiling(event.Listener):
            def on_start(self, _: event.Event) -> None:
                progress.update(task, description="Compiling, for the first run only")

            def on_end(self, _: event.Event) -> None:
                pass

        stack.enter_context(event.install_listener("numba:compile", Compiling()))

        def watch(simulation: Simulation) -> None:
            if not gc.isenabled():
                gc.freeze()
                gc.enable()
            progress.update(task, description=title, completed=simulation.t_us / 1e6)
            if viewer and (moment := moment_of(simulation)):
                viewer.show(moment)

        command = [sys.executable, "-c", AFTER_HANG.format(sys.path)]
        watchdog = stack.enter_context(closing(Watchdog(timeout_s, command)))
        return run_scenario(scenario, out, video, watch, bench=bench, watchdog=watchdog)


def after_hang(cause: str, folder: str) -> None:
    """What the watchdog puts in the place of a process that hung."""
    from rich.console import Console

    from testbed.reports.record import mark_failed

    Console(stderr=True).show_cursor()  # the progress bar hid it
    print(f"\nCould not finish: {cause}", file=sys.stderr)
    try:
        if folder:
            mark_failed(Path(folder), cause)
            publish_and_show(Path(folder))
    except (BadInputError, CouldNotFinishError) as error:
        print(error, file=sys.stderr)
    sys.exit(3)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ctrl-C, and the signal with which a CI server cancels a job, both end the flight with its record."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        if frame is None or frame.f_globals.get("__name__") != "numba.core.serialize":
            raise KeyboardInterrupt
        # Compiled code calls this module to hand back an array, and does not survive an exception from it.
        threading.Timer(0.003, signal.raise_signal, [number]).start()

    before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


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
