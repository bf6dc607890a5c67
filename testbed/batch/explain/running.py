"""`testbed explain`: fly the inquiry, and add its answer to the run's folder and report."""

import json
import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from testbed.batch.explain.causes import Inquiry
from testbed.batch.explain.easings import easings_of
from testbed.batch.explain.telling import explanation_of
from testbed.batch.flights import Flights, open_flights
from testbed.batch.suite.plan import check_source
from testbed.batch.suite.running import Options, Watcher
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.explanation import EXPLANATION_NAME, FLIGHTS_FOLDER, Explanation, read_explanation
from testbed.reports.files import sole_use, write_json
from testbed.reports.links import Break
from testbed.reports.margins import failed_checks
from testbed.reports.measures import look_up
from testbed.reports.metrics import score
from testbed.reports.publish import publish
from testbed.reports.record import Run, load_run
from testbed.scenario.changing import changed, without_checks
from testbed.scenario.documents import read_document
from testbed.scenario.loading import load_scenario
from testbed.scenario.rig import rigged
from testbed.scenario.schema import Scenario
from testbed.world.build import WORLD_VERSION

USUAL_FLIGHTS = 30
UNDER_WAY = ".explaining"  # an earlier explanation stays whole until there is a new one
REPEATED = ("follow.flown_share", "follow.following", "follow.range_rmse_m", "follow.height_rmse_m")


@dataclass(frozen=True)
class Naming:
    """What the command line says of the stack. A stored run's own words for it are shown, and never run."""

    tracker: str | None = None
    controller: str | None = None
    settings: Sequence[str] = ()
    allow_executable: bool = False


def explain_run(folder: Path, naming: Naming, options: Options, most: int, watcher: Watcher) -> Explanation:
    """Ctrl-C is not raised: what was found by then is stored."""
    run = load_run(folder)
    with sole_use(folder):
        metrics = score(run)
        _require_a_failure(run, metrics)
        scenario = _scenario_of(run, naming, options)
        _require_ours(folder / FLIGHTS_FOLDER)
        shutil.rmtree(under_way := folder / UNDER_WAY, ignore_errors=True)
        try:
            with open_flights(under_way, options, [scenario], watcher) as flights:
                watcher.begun(most, 0)
                found, stop = explain(scenario, metrics, flights, most, FLIGHTS_FOLDER, _notes(run, naming))
            if not found.controls:
                raise CouldNotFinishError(str(stop) or "It was stopped before a flight had landed.") from stop
            if stop and (earlier := read_explanation(folder)) and earlier.finished:
                raise CouldNotFinishError(f"{found.notes[-1]} The run's earlier explanation is kept.") from stop
            shutil.rmtree(folder / FLIGHTS_FOLDER, ignore_errors=True)
            under_way.rename(folder / FLIGHTS_FOLDER)
        finally:
            shutil.rmtree(under_way, ignore_errors=True)
        store(folder, found)
    return found


def explain(
    scenario: Scenario, metrics: dict[str, Any], flights: Flights, most: int, place: str, notes: list[str]
) -> tuple[Explanation, BaseException | None]:
    """Also returns what stopped it early, if anything did. `place` leads from the run's folder to `flights.out`."""
    scenario, before = rigged(without_checks(scenario, "scene.")), len(flights)
    broke = Break(**metrics["first_break"]) if metrics.get("first_break") else None
    tracker_ms, link = look_up(metrics, "timing.tracker_ms_median") or 0, broke.link if broke else None
    inquiry = Inquiry(scenario, easings_of(scenario, flights.options.stack, tracker_ms, link), flights, most)
    stop: BaseException | None = None
    try:
        inquiry.run(broke_off=metrics["status"] == "failed")
    except (KeyboardInterrupt, CouldNotFinishError, OSError) as error:
        stop = error
    if inquiry.controls:
        notes = notes + _doubts(metrics, inquiry.controls[0].result.scores, flights.timed(scenario))
    notes = notes + [f"It could not go on. {stop}" if str(stop) else "It was stopped."] * bool(stop)
    found = explanation_of(scenario, inquiry, place, broke, len(flights) - before, notes, whole=not stop)
    return found, stop


def store(folder: Path, explanation: Explanation) -> None:
    write_json(folder / EXPLANATION_NAME, explanation.model_dump(mode="json"))
    publish(folder)


def _require_a_failure(run: Run, metrics: dict[str, Any]) -> None:
    if metrics["passed"]:
        raise BadInputError(f"{run.folder} passed, so there is no failure to explain.")
    if run.status in ("interrupted", "incomplete"):
        raise BadInputError(f"{run.folder} was not flown to its end, so it has no failure to explain. {run.cause}")
    if run.status == "completed" and not failed_checks(metrics):
        missed = ", ".join(each["name"] for each in metrics["checks"] if not each["passed"])
        why = f"only {missed}, which says nothing of its stack" if missed else "only because standing still would pass"
        raise BadInputError(f"{run.folder} failed {why}. Change the scenario.")


def _require_ours(place: Path) -> None:
    if place.is_symlink() or (place.exists() and not place.with_name(EXPLANATION_NAME).exists()):
        raise BadInputError(f"{place} is in the way, and is not an earlier explanation's. Move it.")


def _scenario_of(run: Run, naming: Naming, options: Options) -> Scenario:
    path, theirs = run.folder / "scenario.yaml", run.info.parts.get("stack")
    if theirs and not options.stack:
        launch = " and --launch with its command" * ("launch" in theirs)
        raise BadInputError(
            f"{run.folder} flew a stack of your own. Name it again: --stack {theirs.get('name')}{launch}"
        )
    if options.stack and not theirs:
        raise BadInputError(f"{run.folder} flew the testbed's own stack, so leave out --stack.")
    if theirs and options.stack:
        _require_the_same(run, "stack", theirs.get("name", ""), options.stack.name)
    if not path.is_file():
        raise BadInputError(f"{run.folder} has no scenario.yaml, so it cannot be flown again.")
    data, same, moved = read_document(path)[0], [], {}
    for part, given in (("tracker", naming.tracker), ("controller", naming.controller)):
        section = data.get(part) if isinstance(data, dict) else None
        if given and isinstance(section, dict) and isinstance(stored := section.get("name"), str):
            _require_the_same(run, part, stored, given)
            same.append(f"{part}.name={json.dumps(stored)}")  # so that its options and its time are kept
            moved[f"{part}.name"] = given
    scenario = load_scenario(path, settings=[*same, *naming.settings], allow_executable=naming.allow_executable)
    return changed(scenario, moved)


def _require_the_same(run: Run, part: str, stored: str, given: str) -> None:
    """Its file may be named from another folder."""
    if Path(stored.rpartition(":")[2]).name != Path(given.rpartition(":")[2]).name:
        raise BadInputError(f"{run.folder} flew the {part} '{stored}', and '{given}' would be another flight.")
    check_source(part, given)


def _notes(run: Run, naming: Naming) -> list[str]:
    parts, notes = run.info.parts, []
    if naming.settings:
        notes.append(f"Every flight had these changes: {', '.join(naming.settings)}.")
    if "agent" in parts:
        notes.append("The run was flown with a board, and these flights were not.")
    if parts.get("world", {}).get("version", "1") != str(WORLD_VERSION):
        notes.append("An earlier version made the run's world, so its seed gives another one now.")
    return notes


def _doubts(metrics: dict[str, Any], again: dict[str, float], timed: bool) -> list[str]:
    pairs = ((look_up(metrics, name), again.get(name)) for name in REPEATED)
    if all(then is None or now is None or math.isclose(then, now, abs_tol=1e-6) for then, now in pairs):
        return []
    why = (
        "Its stack is charged wall-clock time."
        if timed
        else "The stack, its files or the testbed have changed, or it is random."
    )
    return [f"Flown again unchanged, it did not repeat exactly, so this explains the flight as it is now. {why}"]
