"""`testbed hil profile`: fly a chase on a board, and keep how long each call of its tracker took."""

from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.hil.profile import MAX_CALLS, LatencyProfile
from testbed.loop.run import run_scenario
from testbed.reports.record import load_run, planned_rows
from testbed.scenario.schema import Scenario
from testbed.stacks.board_settings import BoardSettings


def record_profile(scenario: Scenario, board: BoardSettings) -> LatencyProfile:
    """A real chase, since what a tracker costs depends on what it sees: it learns, loses the target and searches."""
    if scenario.tracker.latency_ms != "measured" or any(fault.kind == "tracker_hung" for fault in scenario.faults):
        raise BadInputError("A profile is measured, so it takes no tracker.latency_ms and no tracker_hung fault.")
    if planned_rows(scenario.duration_s, scenario.camera.fps) > MAX_CALLS:
        raise BadInputError(f"A profile holds at most {MAX_CALLS} frames. Lower duration_s.")
    with TemporaryDirectory() as folder:
        run = load_run(run_scenario(scenario, Path(folder), video=False, board=board))
    if run.status == "interrupted":
        raise KeyboardInterrupt
    calls_ms = run.frames.tracker_ms.dropna().round(2).tolist()
    if run.status != "completed" or len(calls_ms) < 2:
        raise CouldNotFinishError(f"No profile was written. {run.cause or 'The tracker took fewer than two frames.'}")
    parts, camera = run.info.parts, scenario.camera
    recorded = parts["board"] | {f"tracker {key}": value for key, value in parts["tracker"].items() if key != "runs on"}
    recorded["scenario"] = f"{scenario.name}, seed {scenario.seed}, {camera.width}x{camera.height}, {board.clock}"
    name = scenario.tracker.name
    return LatencyProfile(format=1, tracker=name, init_ms=calls_ms[0], track_ms=tuple(calls_ms[1:]), recorded=recorded)
