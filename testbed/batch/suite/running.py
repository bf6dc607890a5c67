"""`testbed suite`: reuse what still holds, fly the rest, and write the report."""

import hashlib
import os
import platform
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from testbed.batch.evaluation.ingredients import Stamps
from testbed.batch.suite.dispatch import Dispatcher, Seat
from testbed.batch.suite.job import Job, code_digest
from testbed.batch.suite.plan import Plan
from testbed.batch.suite.store import Store, claim
from testbed.batch.suite.worker import Worker
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.loop.bench import Bench
from testbed.reports.aggregates import Summary
from testbed.reports.suite_files import OUTPUTS, publish_suite
from testbed.reports.suite_record import RECORD_NAME, Result, SuiteRecord, write_record

BRIGHTNESS = "scene.mean_brightness"
VARIABLES = ("TESTBED_MODELS", "PX4_BIN", "PYTHONPATH")  # each chooses which files a run loads
MOST_SETBACKS_NOTED = 10


@dataclass(frozen=True)
class Options:
    jobs: int | None = None  # every core
    benches: Sequence[Bench] = ()
    ray: str | None = None
    send: Sequence[Path] = ()  # to the cluster, beside the files that the settings name
    video: bool = False
    timeout_s: float = 120.0
    fresh: bool = False
    same_rig: bool = False  # the user's word that boards, AirSim and their own PX4 are as they were


class Watcher:
    """Hears how the suite is going, from several threads."""

    def begun(self, runs: int, reused: int) -> None:
        pass

    def flown(self, job: Job, share: float) -> None:
        pass

    def finished(self, result: Result) -> None:
        pass


def run_suite(plan: Plan, out: Path, options: Options, watcher: Watcher | None = None) -> Summary:
    """A run that breaks is in the summary, and so is Ctrl-C. Neither is raised."""
    watcher, record = watcher or Watcher(), plan.record.model_copy(deep=True)
    record.sitting = uuid.uuid4().hex
    record.fill([])
    cases = _jobs(plan, options)
    _check_boards(options, list(cases.values()))
    with ExitStack() as stack:
        stack.enter_context(claim(out, record.name))
        seats, sent = _seats(stack, plan, options)
        store = Store(out, lambda files: any(seat.unchanged(files) for seat in seats))
        keys = {name: _key(job, options, sent) for name, job in cases.items()}
        earlier = {(run.case, run.seed): found for run in record.runs if (found := store.stored(run))}
        earlier = {at: run for at, run in earlier.items() if run.key == keys[run.case] and not options.fresh}
        results = {at: run for at, run in earlier.items() if not run.broken and store.still_holds(run)}
        if not options.same_rig and (unseen := [run for run in results.values() if _on_rig(cases[run.case])]):
            raise BadInputError(
                f"{out} holds {len(unseen)} runs that used a board, AirSim or your own PX4, whose code cannot be seen "
                "from here. Pass --same-rig if none of it has changed, or --fresh to fly them again."
            )

        def finish(job: Job, result: Result, files: Stamps | None, folder: Path) -> None:
            result.key, result.sitting = keys[job.case], record.sitting
            if job.bench:
                result.board = list(takewhile("--set".__ne__, job.bench.arguments(job.scenario)))
            if (before := earlier.get((job.case, job.seed))) and before.status in ("failed", "crashed", "hung"):
                result.setbacks.append(f"An earlier attempt broke off: {before.cause}")
            store.keep(result, files, folder)
            results[job.case, job.seed] = result
            watcher.finished(result)

        _store_plan(out, record, list(results.values()))
        watcher.begun(len(record.runs), len(results))
        # Every case is tried early, so a mistake shows soon. The long ones go first, so no core idles at the end.
        order = sorted(cases.values(), key=lambda job: -job.scenario.duration_s)
        jobs = [replace(job, seed=seed) for seed in record.seeds for job in order if (job.case, seed) not in results]
        dispatcher = Dispatcher(sorted(jobs, key=lambda job: job.alone), store, finish, watcher.flown)
        try:
            dispatcher.run(seats, options.benches[: len(seats)] or [None] * len(seats))
        except KeyboardInterrupt:
            record.notes.append("The suite was stopped. The same command resumes it.")
        except (CouldNotFinishError, OSError) as error:
            record.notes.append(f"The suite could not go on. {error}")
        record.notes += dict.fromkeys(dispatcher.retired)
        record.fill(list(results.values()) if options.ray else _without_stale(list(results.values()), store))
        record.notes += [f"{run.title}: {text}" for run in record.runs for text in run.setbacks][:MOST_SETBACKS_NOTED]
        if unsure := sum(not (run.broken or run.ingredients) for run in record.runs):
            record.notes.append(f"{unsure} runs read a file that changed while they flew, so they will not be reused.")
        record.settle_conditions()
        return publish_suite(out, record)


def _jobs(plan: Plan, options: Options) -> dict[str, Job]:
    """One for each case, with no seed yet."""
    jobs, code, bench = {}, code_digest(), next(iter(options.benches), None)
    judged = {*plan.record.margins, *(bound.measure for bound in plan.record.bounds)}
    for name, scenario in plan.scenarios.items():
        # Only `truth` can fly without pictures. It flies the same, and several times more quickly.
        pictures = options.video or BRIGHTNESS in {*judged, *scenario.checks} or scenario.renderer.backend != "embedded"
        jobs[name] = Job(name, 0, scenario, code, options.timeout_s, options.video, pictures, bench)
    return jobs


def _on_rig(job: Job) -> bool:
    return bool(job.bench or job.outside)


def _key(job: Job, options: Options, sent: str) -> str:
    """All that a result depends on, besides its seed and the files that it turns out to read."""
    scenario, bench = job.scenario, job.bench and replace(job.bench, address="", key=None)
    place = [options.ray or platform.node(), *map(os.environ.get, VARIABLES)]
    if job.foreign or any(isinstance(value, str) for value in scenario.tracker.options.values()):
        place.append(str(Path.cwd()))  # where relative paths and a user's modules are found
    facts = [scenario.model_dump_json(), job.code, job.video, job.pictures, bench, sent, place]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _check_boards(options: Options, jobs: list[Job]) -> None:
    """Before anything is flown, since a board that was asked for and is missing is an error."""
    addresses = [bench.address for bench in options.benches]
    if len(set(addresses)) < len(addresses):
        raise BadInputError("--hil names a board twice, and a board flies one run at a time.")
    if options.ray and addresses:
        raise BadInputError("--hil and --ray do not go together: the boards are reached from this machine.")
    if options.ray == "local" and any(job.outside for job in jobs):
        raise BadInputError("--ray local has a network of its own, with no AirSim or external PX4 in it. Use --jobs.")
    if options.send and not options.ray:
        raise BadInputError("--send needs --ray.")
    for bench in options.benches:
        from testbed.hil.client import RemoteTracker

        RemoteTracker(bench.address, None, key=bench.key).close()


def _seats(stack: ExitStack, plan: Plan, options: Options) -> tuple[Sequence[Seat], str]:
    """And a digest of the files that were sent to them."""
    if options.ray:
        from testbed.batch.suite.cluster import open_cluster
        from testbed.batch.suite.parcel import pack

        parcel = pack(plan.scenarios.values(), options.send)
        return stack.enter_context(open_cluster(options.ray, options.jobs, parcel)), parcel.digest
    most = len(options.benches) or len(plan.record.cases) * len(plan.record.seeds)
    wanted = options.jobs or len(options.benches) or len(os.sched_getaffinity(0))
    return [Worker() for _ in range(min(wanted, most))], ""


def _store_plan(out: Path, record: SuiteRecord, reused: list[Result]) -> None:
    """If the suite is killed from here on, its folder says which runs are missing, and no old verdict stands."""
    for name in OUTPUTS:
        (out / name).unlink(missing_ok=True)
    record.fill(reused)
    write_record(out / RECORD_NAME, record, {"verdict": "INCOMPLETE", "passed": False})


def _without_stale(results: list[Result], store: Store) -> list[Result]:
    """An edit in mid-suite would leave a verdict on a mixture of two systems."""
    store.forget()
    cause = "A file that it depends on changed while the suite ran. The same command flies it again."
    return [
        Result(case=run.case, seed=run.seed, status="stale", cause=cause)
        if run.ingredients and not store.still_holds(run)
        else run
        for run in results
    ]
