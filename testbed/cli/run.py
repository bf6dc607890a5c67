"""`testbed run` and `testbed scenarios`."""

import gc
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli.hil import ClockOption, Jpeg, Key, MaxLag, PlacementOption, board_settings
from testbed.cli.options import Executable, Seed, Settings
from testbed.cli.own_stack import Launch, Port, Remaps, Remote, Stack, Timeout, refuse_ours, stack_settings, timeout_for
from testbed.cli.report import exit_status, publish_and_show
from testbed.reports.verdict import verdict

if TYPE_CHECKING:
    from testbed.batch.worker import Watchdog
    from testbed.scenario.schema import Scenario
    from testbed.stacks.board_settings import BoardSettings
    from testbed.stacks.outside.settings import StackSettings

Handler = Callable[[int, FrameType | None], object]
CODE_HELP = "a built-in name, an installed entry point, module:Class or file.py:Class."
STARTING_TIMES = 5  # a part may take this much longer to start, since it may have an engine to build


def run(
    scenario: Annotated[str, typer.Argument(help="A scenario file or a shipped name.")],
    seed: Seed = None,
    tracker: Annotated[str | None, typer.Option(help=f"Replaces the whole tracker section: {CODE_HELP}")] = None,
    controller: Annotated[str | None, typer.Option(help=f"Replaces the controller: policy.onnx, {CODE_HELP}")] = None,
    settings: Settings = None,
    out: Annotated[Path | None, typer.Option(help="A new or empty folder. Default: runs/NAME-TIME.")] = None,
    video: Annotated[bool, typer.Option(help="Write chase.mp4.")] = True,
    view: Annotated[bool, typer.Option("--view", help="Show the flight live in a browser, at real-time pace.")] = False,
    timeout_s: Timeout = None,
    stack_name: Stack = None,
    launch: Launch = None,
    remaps: Remaps = None,
    remote: Remote = None,
    port: Port = None,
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
    with ExitStack() as stack:
        stack.enter_context(_on_stop(signal.default_int_handler))
        gc.disable()  # starting makes a million objects that all stay, and searching them takes a tenth of its time
        stack.callback(gc.enable)
        from testbed.batch.worker import CrashedError, HungError, Limits, Worker
        from testbed.scenario.loading import load_scenario

        own = stack_settings(stack_name, launch, remaps, remote, port, clock, max_lag_ms, timeout_s)
        refuse_ours(own, settings, tracker=tracker, controller=controller, hil=hil)
        board = board_settings(hil, key, placement, None if own else clock, jpeg, None if own else max_lag_ms)
        load = partial(
            load_scenario,
            scenario,
            seed=seed,
            tracker=tracker,
            controller=controller,
            allow_executable=allow_executable,
        )
        loaded = load(settings=settings or ())
        if board and loaded.tracker.name != "truth":
            loaded = load(settings=["tracker.latency_ms=measured", *(settings or ())])
        worker = stack.enter_context(closing(Worker()))
        try:
            with _on_stop(lambda *_: worker.send_signal(signal.SIGTERM)):
                call_s = timeout_for(own, timeout_s)
                limits = Limits(call_s, call_s if own else STARTING_TIMES * call_s)
                status = worker.call(partial(_fly, loaded, out, video, view, board, own), limits)
        except (HungError, CrashedError) as error:
            from rich.console import Console

            from testbed.reports.record import mark_failed

            Console(stderr=True).show_cursor()  # the progress bar hid it
            if not (worker.folder and (worker.folder / "run.json").exists()):
                raise
            mark_failed(worker.folder, str(error))
            status = exit_status(publish_and_show(worker.folder))
    raise typer.Exit(status)


def _fly(
    scenario: "Scenario",
    out: Path | None,
    video: bool,
    view: bool,
    board: "BoardSettings | None",
    own: "StackSettings | None",
    watchdog: "Watchdog",
) -> int:
    """In the worker, which has the terminal: a user's prints and breakpoints work as in any program."""
    with suppress(OSError):
        sys.stdin = open(0, closefd=False)  # noqa: SIM115 - multiprocessing put /dev/null in its place
    with _on_stop(_interrupter()), ExitStack() as stack:
        from numba.core import event
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        from testbed.loop.run import run_scenario
        from testbed.loop.simulation import Simulation
        from testbed.render.context import draw_on_threads

        draw_on_threads()
        console, title, viewer = Console(stderr=True), escape(scenario.name), None
        if view:
            from testbed.live.viewer import Viewer

            viewer = stack.enter_context(Viewer(scenario.name))
            typer.echo(f"Live view: {viewer.url}", err=True)
        progress = Progress(console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal)
        task = progress.add_task(title, total=scenario.duration_s)

        class Compiling(event.Listener):
            def on_start(self, _: event.Event) -> None:
                progress.update(task, description="Compiling, for the first run only")

            def on_end(self, _: event.Event) -> None:
                pass

        def watch(simulation: Simulation) -> None:
            if not gc.isenabled():
                gc.freeze()
                gc.enable()
            progress.update(task, description=title, completed=simulation.t_us / 1e6)
            if viewer:
                viewer.show(simulation)

        with progress, event.install_listener("numba:compile", Compiling()):
            pictures = video or view or scenario.reads_pictures()
            folder = run_scenario(scenario, out, video, watch, pictures, board, watchdog, own)
        gc.unfreeze()
        metrics = publish_and_show(folder)
        if viewer:
            viewer.finish(*verdict(metrics), folder / "report.html")
    return exit_status(metrics)


def _interrupter() -> Handler:
    """Ends the flight with its record. One Ctrl-C arrives twice: from the terminal, and through the parent."""
    deaf_until = 0.0

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal deaf_until
        if frame and frame.f_globals.get("__name__") == "numba.core.serialize":
            # Compiled code calls this module to hand back an array, and does not survive an exception from it.
            threading.Timer(0.003, signal.raise_signal, [number]).start()
        elif time.monotonic() > deaf_until:
            deaf_until = time.monotonic() + 1
            raise KeyboardInterrupt

    return interrupt


@contextmanager
def _on_stop(handler: Handler) -> Iterator[None]:
    """For Ctrl-C, and the signal with which a CI server cancels a job."""
    before = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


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
