"""Flights that are asked for a few at a time, each batch depending on the last. They go to a suite's workers."""

import hashlib
import json
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from testbed.batch.pool import UnfitError, work_through
from testbed.batch.resuming import code_digest
from testbed.batch.suite.job import Job
from testbed.batch.suite.running import Options, Watcher, attempt, check_options, job_for, next_for, open_workers
from testbed.batch.suite.store import PARTIAL, keep, scratch
from testbed.core.errors import CouldNotFinishError
from testbed.reports.links import Break
from testbed.reports.margins import failed_checks, least_margin, strain
from testbed.reports.suite_record import Result, read_result
from testbed.scenario.schema import Scenario


@dataclass(frozen=True)
class Order:
    label: str
    scenario: Scenario
    again: int = 0  # an order like an earlier one is flown anew only if this differs
    ours: bool = False  # the scenario's own tracker and controller fly, even if the user named a stack
    watch: Callable[[Any], None] | None = None


@dataclass(frozen=True)
class Flight:
    scenario: Scenario
    result: Result
    metrics: dict[str, Any]  # the parts of `metrics.json` that a search needs; empty if nothing was flown

    @property
    def failed(self) -> list[str]:
        return failed_checks(self.metrics)

    @property
    def outcome(self) -> Literal["pass", "fail", "idle", "refused"]:
        """A stack that crashed has failed. `idle` is a pass that standing still would have had too."""
        if self.result.status == "refused":
            return "refused"
        if self.result.status != "completed" or self.failed:
            return "fail"
        return "idle" if self.metrics["standing_still_passes"] else "pass"

    @property
    def margin(self) -> float:
        return self.margin_of(())

    def margin_of(self, checks: Collection[str]) -> float:
        return -1.0 if self.result.broken else least_margin(self.metrics, checks)

    @property
    def held(self) -> bool:
        """Every check held, whether or not standing still would have done."""
        return self.outcome in ("pass", "idle")

    @property
    def strain(self) -> float:
        return strain(self.metrics)

    @property
    def first_break(self) -> Break | None:
        return Break(**found) if (found := self.metrics.get("first_break")) else None


def flown(scenario: Scenario, result: Result, folder: Path) -> Flight:
    metrics = {} if result.broken else json.loads((folder / "metrics.json").read_bytes())
    needed = ("status", "checks", "collision", "first_break", "follow", "standing_still_passes")
    return Flight(scenario, result, {name: metrics[name] for name in needed if name in metrics})


class Flights:
    """Each flight is stored in `out` as a suite's is, and one that is there already is not flown again."""

    def __init__(self, workers: Sequence[Any], out: Path, options: Options, watcher: Watcher) -> None:
        self._workers, self.out, self.options, self.watcher = workers, out, options, watcher
        self._code, self.width = code_digest(), len(workers)
        self.known: dict[str, Flight] = {}  # by a digest of the order

    def __len__(self) -> int:
        return len(self.known)

    def timed(self, scenario: Scenario) -> bool:
        """Its flight is charged wall-clock time, so it may not repeat exactly."""
        return self._job("", Order("", scenario)).alone

    def new_among(self, orders: Sequence[Order]) -> int:
        return len(set(map(self._key, orders)) - self.known.keys())

    def landed(self, order: Order) -> Flight | None:
        return self.known.get(self._key(order))

    def forget(self) -> None:
        """Takes this call's flights out of the folder, for when the input turns out to be bad."""
        for flight in self.known.values():
            shutil.rmtree(self.out / flight.result.folder, ignore_errors=True)

    def fly(self, orders: Sequence[Order]) -> list[Flight]:
        keys, jobs = [self._key(order) for order in orders], {}
        for key, order in zip(keys, orders, strict=True):
            job = self._job(key, order)
            if key in self.known or key in jobs:
                continue
            if stored := read_result(self.out, job.result("missing", "")):
                self.known[key] = flown(order.scenario, stored, self.out / stored.folder)
            else:
                jobs[key] = job
        if jobs:
            self._fly(jobs)
        return [self.known[key] for key in keys]

    def _fly(self, jobs: dict[str, Job]) -> None:
        setbacks, unfit = {key: list[str]() for key in jobs}, list[str]()

        def work(worker: Any, job: Job) -> None:
            key = job.case.rpartition(" #")[2]
            with scratch(self.out) as folder:
                try:
                    result = attempt(worker, job, folder, self.watcher, setbacks[key])
                except UnfitError as error:
                    unfit.append(str(error))
                    raise
                keep(self.out, result, folder)
            self.known[key] = flown(job.scenario, result, self.out / result.folder)
            self.watcher.finished(result)

        workers = [worker for worker in self._workers if not worker.closed.is_set()]
        try:
            work_through(sorted(jobs.values(), key=lambda job: job.alone), workers, work, next_for, keep_open=True)
        except CouldNotFinishError as error:
            raise CouldNotFinishError(" ".join([str(error), *unfit[-1:]])) from error

    def _key(self, order: Order) -> str:
        text = f"{order.scenario.model_dump_json(exclude={'name', 'description'})} {order.again} {order.ours}"
        return hashlib.sha256(text.encode()).hexdigest()[:10]

    def _job(self, key: str, order: Order) -> Job:
        options = replace(self.options, stack=None) if order.ours else self.options
        return replace(job_for(f"{order.label} #{key}", order.scenario, options, self._code), watch=order.watch)


@contextmanager
def open_flights(out: Path, options: Options, scenarios: Collection[Scenario], watcher: Watcher) -> Iterator[Flights]:
    """Between them, `scenarios` name every file that a cluster will need."""
    check_options(options, [job_for("", scenario, options, "") for scenario in scenarios])
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, out / PARTIAL, ignore_errors=True)
        workers = [stack.enter_context(closing(worker)) for worker in open_workers(stack, scenarios, options)]
        yield Flights(workers, out, options, watcher)
