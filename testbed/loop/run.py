"""One scenario, flown and stored."""

import json
import platform
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from datetime import datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path

import cv2

from testbed.controllers.pilot import ask
from testbed.controllers.registry import describe_controller, make_controller
from testbed.controllers.types import Controller
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.loop.bench import Bench
from testbed.loop.latency import describe_latency
from testbed.loop.recorder import Recorder
from testbed.loop.simulation import Simulation
from testbed.loop.supervision import Watchdog
from testbed.reports.files import sole_use, write_text
from testbed.reports.rows import RunInfo
from testbed.scenario.loading import dump_scenario
from testbed.scenario.safety import SAFETY
from testbed.scenario.schema import Scenario
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Tracker
from testbed.world.build import WORLD_VERSION

Watcher = Callable[[Simulation], None]


def tracker_for(scenario: Scenario) -> Tracker | None:
    settings = scenario.tracker
    if settings.name != "truth":
        return make_tracker(settings.name, settings.options)
    if settings.options:
        raise BadInputError("The tracker 'truth' takes no options.")
    return None


def controller_for(simulation: Simulation) -> Controller:
    settings = simulation.scenario.controller
    return make_controller(settings.name, simulation.mission, settings.options)


def fly(simulation: Simulation, controller: Controller | None, watch: Watcher | None = None) -> None:
    """From a started simulation to its end. There is no `controller` here if it runs on a board."""
    name = simulation.scenario.controller.name
    while not simulation.ended:
        with simulation.stopwatch("controller"):
            setpoint = ask(controller, name, simulation.situation) if controller else None
        simulation.step(setpoint)
        if watch:
            watch(simulation)


@contextmanager
def _staying(who: str) -> Iterator[None]:
    """Research code often calls exit(), which would look like a pass."""
    try:
        yield
    except SystemExit as error:
        raise CouldNotFinishError(f"The {who} called exit({error.code!r}).") from error


@contextmanager
def _starting(who: str, watchdog: Watchdog | None) -> Iterator[None]:
    with watchdog.starting(who) if watchdog else nullcontext(), _staying(who):
        yield


def run_scenario(
    scenario: Scenario,
    out: Path | None = None,
    video: bool = True,
    watch: Watcher | None = None,
    pictures: bool = True,
    bench: Bench | None = None,
    watchdog: Watchdog | None = None,
) -> Path:
    """Returns the run's folder. How the flight ended is in its record, and is not raised.

    Without `pictures`, which only the `truth` tracker can do, the flight is the same and several times quicker.
    With a `bench`, the tracker runs on that agent.
    """
    _refuse_used(out)
    cv2.setNumThreads(1)  # more gain nothing at these sizes, and would compete with a tracker that is being timed
    names = {part: f"{part} '{getattr(scenario, part).name}'" for part in ("tracker", "controller")}
    with ExitStack() as stack:
        if bench:
            simulation, tracker = stack.enter_context(bench.open(scenario, pictures))
            del names["tracker"]  # the link to a board has time limits of its own
        else:
            with _starting(names["tracker"], watchdog):
                tracker = tracker_for(scenario)
            simulation = stack.enter_context(closing(Simulation(scenario, tracker, pictures or tracker is not None)))
        if bench and bench.placement == "onboard":
            controller = None
            del names["controller"]
        else:
            with _starting(names["controller"], watchdog):
                controller = controller_for(simulation)
        info = _describe(simulation, tracker, controller)
        info.command += bench.arguments(scenario) if bench else []
        folder = out or _new_folder(scenario.name)
        stack.enter_context(sole_use(folder))
        _refuse_used(folder)  # another command may have come and gone while this one was starting
        write_text(folder / "scenario.yaml", dump_scenario(scenario))
        if watchdog:
            watchdog.flying(folder, names)
            simulation.stopwatch.on_stage = watchdog.enter
        with closing(Recorder(folder, info, video)) as recorder:
            _fly_and_note(simulation, controller, watch, recorder, info, folder)
    return folder


def _refuse_used(out: Path | None) -> None:
    if out is not None and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInputError(f"{out} is not an empty folder, and a run never overwrites anything. Choose another --out.")


def _fly_and_note(
    simulation: Simulation,
    controller: Controller | None,
    watch: Watcher | None,
    recorder: Recorder,
    info: RunInfo,
    folder: Path,
) -> None:
    began = time.perf_counter()
    try:
        simulation.start(recorder)
        began = time.perf_counter()
        simulation.stopwatch.seconds.clear()
        fly(simulation, controller, watch)
        simulation.finish()
        info.status = "completed" if simulation.ended == "completed" else "collision"
        if simulation.collision:
            info.cause = simulation.collision.sentence()
    except KeyboardInterrupt:
        info.status, info.cause = "interrupted", "Stopped with Ctrl-C, or told to end."
    except CouldNotFinishError as error:
        info.status, info.cause = "failed", str(error)
    except Exception as error:
        info.status, info.cause = "failed", str(error) if isinstance(error, BadInputError) else repr(error)
        raise
    finally:
        info.wall_s, info.stage_wall_s = time.perf_counter() - began, dict(simulation.stopwatch.seconds)
        simulation.account(info, folder)


def _new_folder(name: str) -> Path:
    stem = re.sub(r"[^\w-]+", "_", name)[:60] + datetime.now().strftime("-%Y%m%d-%H%M%S")
    for number in count(1):
        folder = Path("runs") / (stem if number == 1 else f"{stem}-{number}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return folder


def _describe(simulation: Simulation, tracker: Tracker | None, follower: Controller | None) -> RunInfo:
    scenario = simulation.scenario
    camera, controller = scenario.camera, scenario.controller
    parts = {
        "world": {"name": scenario.world.kind, "version": str(WORLD_VERSION)},
        "renderer": simulation.camera.renderer.describe(),
        "tracker": (tracker.describe() if tracker else {"name": "truth"}) | describe_latency(scenario),
        "controller": describe_controller(follower)
        | {"name": controller.name, "compensate": str(controller.compensate).lower()},
        "autopilot": simulation.autopilot.describe(),
        "machine": {
            "name": platform.platform(),
            "python": platform.python_version(),
            "testbed": version("uav-testbed"),
        },
    }
    return RunInfo(
        name=scenario.name,
        description=scenario.description,
        seed=scenario.seed,
        duration_s=scenario.duration_s,
        fps=camera.fps,
        control_hz=controller.rate_hz,
        width=camera.width,
        height=camera.height,
        distance_m=scenario.follow.distance_m,
        height_m=scenario.follow.height_m,
        camera_latency_ms=camera.latency_ms,
        link_latency_ms=controller.latency_ms,
        checks={name: check.model_dump(exclude_none=True) for name, check in scenario.all_checks().items()},
        safety=[name for name in scenario.all_checks() if name in SAFETY],
        command=_repeating_command(scenario, parts["controller"].get("policy")),
        parts=parts,
        events=[{"t_s": fault.at_s, "text": f"fault: {fault.kind}"} for fault in scenario.faults],
        map=simulation.world.outlines(),
    )


def _repeating_command(scenario: Scenario, policy: str | None) -> list[str]:
    """A scenario file may not name code, so the command names it again. Setting the same name keeps the section."""
    command = ["testbed", "run", "scenario.yaml"]
    for part, spec in (("tracker", scenario.tracker.name), ("controller", scenario.controller.name)):
        if part == "controller" and policy and spec.endswith(".onnx"):  # by its whole path, for any working folder
            command += ["--set", f"{part}.name={json.dumps(policy)}"]
        elif ":" in spec:
            command += ["--set", f"{part}.name={json.dumps(spec)}"]
    if scenario.autopilot.model_dump().get("executable"):
        command.append("--allow-executable")
    return command
