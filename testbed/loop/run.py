"""One scenario, flown and stored."""

import json
import math
import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path

import cv2

from testbed.controllers.registry import describe_controller, make_controller
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.machine import describe_machine
from testbed.loop.ranging import describe_ranging
from testbed.loop.recorder import Recorder
from testbed.loop.simulation import Observer, Simulation
from testbed.loop.site_facts import describe_site
from testbed.loop.supervision import Watchdog
from testbed.reports.files import refuse_used, sole_use, write_text
from testbed.reports.rows import RunInfo
from testbed.scenario.loading import dump_scenario
from testbed.scenario.rig import drawn
from testbed.scenario.safety import SAFETY
from testbed.scenario.schema import Scenario
from testbed.stacks.board_settings import BoardSettings
from testbed.stacks.latency import describe_latency, is_timed_here
from testbed.stacks.local import ThisProcess, local_stack, onboard_for, tracker_for
from testbed.stacks.outside.base import OutsideStack
from testbed.stacks.outside.making import make_outside_stack
from testbed.stacks.outside.settings import StackSettings
from testbed.stacks.scheduled import Computer, ScheduledStack
from testbed.stacks.seam import Stack
from testbed.world.build import WORLD_VERSION
from testbed.world.events import as_done
from testbed.world.routes import TRAVELLED

Watcher = Callable[[Simulation], None]
HOLDING_MPS = 0.5
HOLD_AFTER_S = (2.0, 15.0)  # least and most that is flown once the stack has failed; the envelope acts within the first
HOLD_WALL_S = 12.0  # and the most wall-clock time spent on that


def start_with_own_controller(simulation: Simulation, observer: Observer | None = None) -> None:
    """With the scenario's controller and the tracker `truth`."""
    settings, mission = simulation.scenario.controller, simulation.mission
    controller = make_controller(settings.name, mission, settings.options)
    simulation.start(local_stack(simulation.scenario, mission, None, controller, simulation.stopwatch), observer)


def fly(simulation: Simulation, watch: Watcher | None = None, until: Callable[[], object] | None = None) -> None:
    """From a started simulation to its end, or `until` says so. That is by default when its stack fails."""
    while not (simulation.ended or (until() if until else simulation.stack.failure)):
        simulation.step()
        if watch:
            watch(simulation)


def _fly_until_it_holds(simulation: Simulation, watch: Watcher | None, info: RunInfo) -> str:
    """After its stack has failed. Says what became of the vehicle."""
    failed_s, deadline = simulation.tick.t_s, time.perf_counter() + HOLD_WALL_S

    def since_s() -> float:
        return simulation.tick.t_s - failed_s

    def holds() -> bool:
        return since_s() > HOLD_AFTER_S[0] and math.hypot(*simulation.tick.drone.velocity) < HOLDING_MPS

    fly(simulation, watch, lambda: holds() or since_s() > HOLD_AFTER_S[1] or time.perf_counter() > deadline)
    if simulation.collision:
        return simulation.collision.sentence()
    if not holds():
        return f"The vehicle had not come to a hold when the run ended, {since_s():.1f} s later."
    info.events.append({"t_s": simulation.tick.t_s, "text": "the vehicle holds"})
    return f"The vehicle came to a hold {since_s():.1f} s later."


def _starting(part: str, name: str, watchdog: Watchdog | None) -> AbstractContextManager[None]:
    return watchdog.starting(f"{part} '{name}'") if watchdog else nullcontext()


def _called_here(scenario: Scenario, board: BoardSettings | None, own: StackSettings | None) -> dict[str, str]:
    """Whose code this process runs, by stage. The links to a board and to a program have time limits of their own."""
    if own:
        return {} if own.is_program else {"stack": f"stack '{own.name}'"}
    here = {"tracker": ["controller"], "onboard": []}[board.placement] if board else ["tracker", "controller"]
    return {part: f"{part} '{getattr(scenario, part).name}'" for part in here}


def run_scenario(
    scenario: Scenario,
    out: Path | None = None,
    video: bool = True,
    watch: Watcher | None = None,
    pictures: bool = True,
    board: BoardSettings | None = None,
    watchdog: Watchdog | None = None,
    own: StackSettings | None = None,
) -> Path:
    """Returns the run's folder. How the flight ended is in its record, and is not raised.

    Without `pictures`, which only the `truth` tracker can do, the flight is the same and several times quicker.
    With a `board`, the tracker runs on that agent. With `own`, the user's stack flies in place of ours.
    """
    refuse_used(out, "a run")
    cv2.setNumThreads(1)  # more gain nothing at these sizes, and would compete with a tracker that is being timed
    with ExitStack() as parts:
        if own:
            simulation, stack, info = _assemble_outside(scenario, own, watchdog, parts)
        else:
            simulation, stack, info = _assemble(scenario, pictures, board, watchdog, parts)
        simulation.draws_ahead = not (board or is_timed_here(scenario, board, own))  # an agent may be on this machine
        folder = out or _new_folder(scenario.name)
        parts.enter_context(sole_use(folder))
        refuse_used(folder, "a run")  # another command may have come and gone while this one was starting
        write_text(folder / "scenario.yaml", dump_scenario(scenario))
        if isinstance(stack, OutsideStack):
            stack.folder = folder.resolve()
        if watchdog:
            watchdog.flying(folder, _called_here(scenario, board, own))
            simulation.stopwatch.on_stage = watchdog.enter
        with closing(Recorder(folder, info, video)) as recorder:
            _fly_and_note(simulation, stack, watch, recorder, info, folder)
    return folder


def _assemble_outside(
    scenario: Scenario, own: StackSettings, watchdog: Watchdog | None, parts: ExitStack
) -> tuple[Simulation, Stack, RunInfo]:
    simulation = parts.enter_context(closing(Simulation(scenario, offered=own.name == "mavlink")))
    starting = partial(_starting, "stack", own.name, watchdog)
    made = make_outside_stack(own, scenario, simulation.mission, simulation.autopilot, simulation.stopwatch, starting)
    stack = parts.enter_context(closing(made))
    info = _describe(scenario, simulation, {"stack": stack.describe()}, own.arguments())
    info.link_latency_ms = 0
    info.parts |= describe_ranging(scenario, stack.reads_depth)
    return simulation, stack, info


def _assemble(
    scenario: Scenario, pictures: bool, board: BoardSettings | None, watchdog: Watchdog | None, parts: ExitStack
) -> tuple[Simulation, Stack, RunInfo]:
    oracle, aboard = scenario.tracker.name == "truth", bool(board and board.placement == "onboard")
    if board:
        from testbed.stacks.board import BoardComputer, claim_board

        remote = parts.enter_context(claim_board(scenario, board))
    with _starting("tracker", scenario.tracker.name, watchdog):
        tracker = remote if board and not oracle else tracker_for(scenario)
        facts = {"tracker": (tracker.describe() if tracker else {"name": "truth"}) | describe_latency(scenario)}
    if aboard and scenario.autopilot.backend == "embedded":  # the board's MAVSDK takes the place of ours
        scenario = scenario.model_copy(update={"autopilot": scenario.autopilot.model_copy(update={"link": "direct"})})
    simulation = parts.enter_context(closing(Simulation(scenario, pictures or not oracle, oracle)))
    mission, stopwatch, settings = simulation.mission, simulation.stopwatch, scenario.controller
    with _starting("controller", settings.name, watchdog):
        controller = None if aboard else make_controller(settings.name, mission, settings.options)
        facts["controller"] = describe_controller(controller)
    facts["controller"] |= {"name": settings.name, "compensate": str(settings.compensate).lower()}
    info = _describe(scenario, simulation, facts, _naming_code(scenario, facts["controller"].get("policy")))
    onboard = onboard_for(scenario, mission, tracker, controller)
    computer: Computer = ThisProcess(onboard)
    compute_ms = settings.charged_ms
    if board:
        info.command += board.arguments(scenario)
        computer = parts.enter_context(closing(BoardComputer(scenario, onboard, remote, board, stopwatch)))
        timed = board.clock == "realtime" or scenario.tracker.latency_ms == "measured"
        if aboard and timed and settings.compute_ms is None:  # even a built-in controller takes the board's time
            compute_ms = "measured"
    info.parts |= describe_ranging(scenario, computer.reads_depth)
    return simulation, ScheduledStack(scenario, onboard, computer, stopwatch, compute_ms), info


def _fly_and_note(
    simulation: Simulation, stack: Stack, watch: Watcher | None, recorder: Recorder, info: RunInfo, folder: Path
) -> None:
    began = time.perf_counter()
    try:
        simulation.start(stack, recorder)
        began = time.perf_counter()
        simulation.stopwatch.seconds.clear()
        fly(simulation, watch)
        failure = stack.failure and f"{stack.failure} {_fly_until_it_holds(simulation, watch, info)}"
        simulation.finish()
        if failure or stack.failure:
            raise CouldNotFinishError(failure or stack.failure)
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


def _describe(
    scenario: Scenario, simulation: Simulation, facts: dict[str, dict[str, str]], naming: list[str]
) -> RunInfo:
    """`facts` is what the stack's parts say of themselves, and `naming` the arguments that choose them."""
    draw = {name: f"{value:g}" for values in drawn(scenario).values() for name, value in values.items()}
    camera, controller = scenario.camera, scenario.controller
    travelled_m = simulation.world.cast.journeys[:, 0, TRAVELLED]
    parts = {
        "world": {"name": scenario.world.kind, "version": str(WORLD_VERSION)},
        **describe_site(scenario, simulation.world, simulation.mission),
        "rig": {"name": scenario.rig} | draw,
        "renderer": simulation.camera.renderer.describe(),
        **facts,
        "autopilot": simulation.autopilot.describe(),
        "machine": describe_machine(),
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
        command=[
            "testbed",
            "run",
            "scenario.yaml",
            *naming,
            *["--allow-executable"] * bool(scenario.autopilot.executable),
        ],
        parts=parts,
        start=scenario.start,
        events=[
            *({"t_s": each.at_s, "text": f"fault: {each.kind}", "lasts_s": each.lasts_s} for each in scenario.faults),
            *({"t_s": t_s, "text": f"target: {text}"} for t_s, text in as_done(scenario.events, travelled_m)),
        ],
        map=simulation.world.outlines(),
    )


def _naming_code(scenario: Scenario, policy: str | None) -> list[str]:
    """A scenario file may not name code, so the command names it again. Setting the same name keeps the section."""
    command = []
    for part, spec in (("tracker", scenario.tracker.name), ("controller", scenario.controller.name)):
        if part == "controller" and policy and spec.endswith(".onnx"):  # by its whole path, for any working folder
            command += ["--set", f"{part}.name={json.dumps(policy)}"]
        elif ":" in spec:
            command += ["--set", f"{part}.name={json.dumps(spec)}"]
    return command
