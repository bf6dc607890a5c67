"""`testbed suite`: fly the runs that have no result yet, and write the report."""

import os
import shutil
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

from testbed.batch.pool import UnfitError, work_through
from testbed.batch.resuming import claim, code_digest
from testbed.batch.suite.job import Job
from testbed.batch.suite.local import LocalWorker
from testbed.batch.suite.plan import SuitePlan
from testbed.batch.suite.store import PARTIAL, keep, scratch
from testbed.batch.worker import LostError
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.aggregates import Summary
from testbed.reports.suite_files import publish_suite
from testbed.reports.suite_record import RECORD_NAME, Result, read_result, write_record
from testbed.scenario.schema import Scenario
from testbed.stacks.board_settings import BoardSettings
from testbed.stacks.outside.settings import StackSettings

MOST_SETBACKS_NOTED = 10
ATTEMPTS = 3  # for a run whose machine is lost. One that crashes or hangs is never tried again


@dataclass(frozen=True)
class Options:
    jobs: int | None = None  # every core
    boards: Sequence[BoardSettings] = ()
    ray: str | None = None
    send: Sequence[Path] = ()  # to the cluster, beside the files that the settings name
    video: bool = False
    timeout_s: float = 120.0
    resume: bool = False
    stack: StackSettings | None = None  # the user's own


class Watcher:
    """Hears how the suite is going, from several threads."""

    def begun(self, runs: int, reused: int) -> None:
        pass

    def flown(self, job: Job, share: float) -> None:
        pass

    def finished(self, result: Result) -> None:
        pass


def run_suite(plan: SuitePlan, out: Path, options: Options, watcher: Watcher | None = None) -> Summary:
    """A run that breaks is in the summary, and so is Ctrl-C. Neither is raised."""
    watcher, record = watcher or Watcher(), plan.record.model_copy(deep=True)
    record.fill([])
    cases = _jobs(plan, options)
    check_options(options, list(cases.values()))
    with claim(out, settings_of(plan, options), options.resume), ExitStack() as stack:
        stack.callback(shutil.rmtree, out / PARTIAL, ignore_errors=True)
        results = {(run.case, run.seed): found for run in record.runs if (found := read_result(out, run))}
        record.notes += [f"It was resumed, with {len(results)} runs from before."] * bool(results)
        # Every case is tried early, so a mistake shows soon. The long ones go first, so no core idles at the end.
        order = sorted(cases.values(), key=lambda job: -job.scenario.duration_s)
        left = {(run.case, run.seed) for run in record.runs} - results.keys()
        jobs = [replace(job, seed=seed) for seed in record.seeds for job in order if (job.case, seed) in left]
        cases_left, refused, flown, lock = {job.case for job in jobs}, dict[str, list[Result]](), set[str](), Lock()

        def finish(job: Job, result: Result, folder: Path) -> None:
            """Nothing is stored until a run has flown, so input that no case can fly leaves the folder as it was."""
            with lock:
                results[job.case, job.seed] = result
                if result.status == "refused" and not result.has_report:
                    refused.setdefault(job.case, []).append(result)
                    if refused.keys() == cases_left and not flown:
                        raise BadInputError(result.cause)
                else:
                    flown.add(job.case)
                    if not (out / RECORD_NAME).exists():  # if the suite is killed, this says which runs are missing
                        write_record(out / RECORD_NAME, record, {"verdict": "INCOMPLETE", "passed": False})
                    keep(out, result, folder)
                # A tracker that loads for one seed and not for another has crashed, and resuming must not forget it.
                for each in refused.pop(job.case, []) if job.case in flown else []:
                    with scratch(out) as empty:
                        keep(out, each, folder if each is result else empty)
            watcher.finished(result)

        def work(worker: Any, job: Job) -> None:
            with scratch(out) as folder:
                try:
                    result = attempt(worker, job, folder, watcher, setbacks.setdefault((job.case, job.seed), []))
                except UnfitError as error:
                    record.notes.append(f"A worker left, and its run was handed on. {error}")
                    raise
                finish(job, result, folder)

        setbacks: dict[tuple[str, int], list[str]] = {}
        workers = open_workers(stack, plan.scenarios.values(), options)
        watcher.begun(len(record.runs), len(results))
        try:
            work_through(sorted(jobs, key=lambda job: job.alone), workers, work, next_for)
        except KeyboardInterrupt:
            record.notes.append("The suite was stopped. The same command with --resume goes on from here.")
        except (CouldNotFinishError, OSError) as error:
            record.notes.append(f"The suite could not go on. {error}")
        record.notes = list(dict.fromkeys(record.notes))
        record.fill(list(results.values()))
        record.notes += [f"{run.title}: {text}" for run in record.runs for text in run.setbacks][:MOST_SETBACKS_NOTED]
        record.settle_conditions()
        return publish_suite(out, record)


def attempt(worker: Any, job: Job, folder: Path, watcher: Watcher, lost: list[str]) -> Result:
    """Raises `LostError` if another worker should try. `lost` is this job's, and gathers those attempts."""
    try:
        result = worker.fly(job, folder, partial(watcher.flown, job))
    except LostError as error:
        if len(lost) + 1 < ATTEMPTS or worker.closed.is_set():
            lost.append(f"An attempt was lost: {error}.")
            raise
        result = job.result("crashed", f"All {ATTEMPTS} attempts were lost: {error}.")
    result.setbacks = lost
    return result


def next_for(worker: Any, waiting: Sequence[Job], flying: Mapping[Any, Job]) -> int | None:
    """So that no run shares what it needs to itself."""
    neighbours = [job for other, job in flying.items() if other.machine == worker.machine]
    if any(job.alone for job in neighbours):
        return None
    held = frozenset().union(*(job.outside for job in flying.values()))
    return next((n for n, job in enumerate(waiting) if not (neighbours and job.alone) and not job.outside & held), None)


def settings_of(plan: SuitePlan, options: Options) -> dict[str, Any]:
    """What may not change when a suite is resumed. Where it runs may, and how long a run may take."""
    record = plan.record.model_copy(deep=True)
    record.settle_conditions()
    board = asdict(replace(options.boards[0], address="", key=None)) if options.boards else None
    return {
        **record.conditions,
        **{f"{name} in {case.name}": value for case in record.cases for name, value in case.conditions.items()},
        "the list of cases": list(plan.scenarios),
        **record.model_dump(include={"seeds", "margins"}),
        "checks": [bound.words for bound in record.bounds],
        "--video": options.video,
        "--hil": board,
    }


def _jobs(plan: SuitePlan, options: Options) -> dict[str, Job]:
    """One for each case."""
    judged, code = {*plan.record.margins, *(bound.measure for bound in plan.record.bounds)}, code_digest()
    return {name: job_for(name, scenario, options, code, judged) for name, scenario in plan.scenarios.items()}


def job_for(name: str, scenario: Scenario, options: Options, code: str, judged: Collection[str] = ()) -> Job:
    """On the scenario's own seed. `judged` are the scores that are needed besides those of its checks."""
    pictures = options.video or scenario.reads_pictures(judged)
    board = next(iter(options.boards), None)
    return Job(
        name, scenario.seed, scenario, code, options.timeout_s, options.video, pictures, board, stack=options.stack
    )


def check_options(options: Options, jobs: list[Job]) -> None:
    """Before anything is flown, since a board that was asked for and is missing is an error."""
    addresses = [board.address for board in options.boards]
    if len(set(addresses)) < len(addresses):
        raise BadInputError("--hil names a board twice, and a board flies one run at a time.")
    if options.ray and addresses:
        raise BadInputError("--hil and --ray do not go together: the boards are reached from this machine.")
    if options.ray == "local" and any(job.outside for job in jobs):
        raise BadInputError(
            "--ray local has a network of its own, with no AirSim, external PX4 or other host in it. Use --jobs."
        )
    if options.stack and options.stack.is_program and not options.stack.launch:
        raise BadInputError(f"Each run needs its stack started afresh, so --stack {options.stack.name} needs --launch.")
    if options.send and not options.ray:
        raise BadInputError("--send needs --ray.")
    for board in options.boards:
        from testbed.hil.client import RemoteTracker

        RemoteTracker(board.address, None, key=board.key).close()


def open_workers(stack: ExitStack, scenarios: Collection[Scenario], options: Options) -> Sequence[Any]:
    if options.ray:
        from testbed.batch.suite.cluster import open_cluster
        from testbed.batch.suite.user_files import pack

        files = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="testbed-suite-")))
        pack(scenarios, options.send, files, options.stack)
        return stack.enter_context(open_cluster(options.ray, options.jobs, files))
    if options.boards:
        return [LocalWorker(board) for board in options.boards[: options.jobs]]
    return [LocalWorker() for _ in range(options.jobs or len(os.sched_getaffinity(0)))]
