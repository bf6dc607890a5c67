"""The inside of a worker process. Workers are forked from a server that has imported this, so they start quickly."""

import os
import sys
import time
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import pandas  # noqa: F401 - the record's reader would import it in every worker
from numba import njit

from testbed.batch.pool import UnfitError
from testbed.batch.resuming import code_digest
from testbed.batch.suite.job import Job
from testbed.batch.worker import Watchdog
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.hil.client import RemoteTracker
from testbed.loop.run import run_scenario
from testbed.loop.simulation import Simulation
from testbed.reports.measures import MEASURES, look_up
from testbed.reports.pages import compile_templates
from testbed.reports.publish import publish
from testbed.reports.record import load_run
from testbed.reports.suite_record import Result
from testbed.reports.verdict import verdict

LOADED_CODE = code_digest()
LIBRARIES = ("numpy", "numba", "opencv-contrib-python-headless", "onnxruntime", "pybullet", "mavsdk")
# Of what a run's record says about its parts, the facts that stay the same from run to run.
STEADY = {
    "renderer": ("name", "device", "dialect", "level"),
    "tracker": ("runtime", "frames"),
    "controller": ("sha256",),
    "stack": ("boxes", "middleware"),
    "autopilot": ("name", "version", "link"),
    "machine": ("name", "python", "testbed"),
    "agent": ("placement", "clock"),
    "board": ("name", "JetPack", "power mode", "clocks", "testbed"),
}

# A user's tracker gets a new worker for every run, and these two would cost each of them over a second.
njit(lambda: 0)()
compile_templates()


def fly(job: Job, folder: Path, log: Path, watchdog: Watchdog) -> Result:
    with log.open("ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    if job.code != LOADED_CODE:
        raise UnfitError(
            f"The testbed's code on a worker ({LOADED_CODE}) is not the suite's ({job.code}). "
            "It was changed while the suite ran, or that machine has another version."
        )
    scenario, began_s = job.scenario.model_copy(update={"seed": job.seed}), time.process_time()

    def watch(simulation: Simulation) -> None:
        watchdog.progress(simulation.t_us / 1e6 / scenario.duration_s)
        if job.watch:
            job.watch(simulation)

    try:
        run_scenario(scenario, folder, job.video, watch, job.pictures, job.board, watchdog, job.stack)
        result = _scored(job, folder)
    except (BadInputError, CouldNotFinishError) as error:
        result = job.result("refused" if isinstance(error, BadInputError) else "failed", str(error))
    sys.stdout.flush()  # the log is this run's only until it has answered
    result.cpu_s = round(time.process_time() - began_s, 2)
    if result.broken:
        _check_board(job)
    return result


def _scored(job: Job, folder: Path) -> Result:
    metrics = publish(folder)
    if metrics["status"] not in ("completed", "collision"):
        return job.result("failed", metrics["cause"])
    parts = load_run(folder).info.parts
    ran = {f"{part}.{key}": parts[part][key] for part in STEADY for key in STEADY[part] if key in parts.get(part, {})}
    if parts.get("board", {}).get("throttling", "").startswith("in "):
        ran["board.throttled"] = "yes"
    attributes = metrics["attributes"].items()
    return Result(
        case=job.case,
        seed=job.seed,
        status=metrics["status"],
        passed=metrics["passed"],
        too_easy=metrics["standing_still_passes"] and all(each["passed"] for each in metrics["checks"]),
        overruled=metrics["overruled_s"] > 0,
        cause="" if metrics["passed"] else verdict(metrics)[1],
        scores={name: float(value) for name in MEASURES if (value := look_up(metrics, name)) is not None},
        attributes={name: (each["frames"], each["auc"]) for name, each in attributes if each["frames"]},
        ran=ran | {"code": job.code} | _libraries(),
    )


@cache
def _libraries() -> dict[str, str]:
    found = {}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):  # a GPU build goes by another name
            found[name] = version(name)
    return found


def _check_board(job: Job) -> None:
    """A board that has gone would fail every run that is left, and more quickly than the others can fly them."""
    if job.board:
        try:
            RemoteTracker(job.board.address, None, key=job.board.key).close()
        except (BadInputError, CouldNotFinishError) as error:
            raise UnfitError(str(error)) from error
