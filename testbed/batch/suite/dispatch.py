"""Hands jobs to workers, so that none shares what it needs to itself."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from testbed.batch.suite.job import Job, LostError, UnfitError
from testbed.batch.suite.store import scratch
from testbed.core.errors import CouldNotFinishError
from testbed.loop.bench import Bench
from testbed.reports.suite_record import Result

ATTEMPTS = 3  # for a run whose machine is lost. One that crashes or hangs is never tried again
DESERTED_S = 300.0  # with runs waiting and no worker to be had


class Worker(Protocol):
    """Flies one run at a time."""

    machine: str

    def ready(self) -> bool:
        """Waits for a moment at most."""

    def fly(self, job: Job, folder: Path, flown: Callable[[float], None]) -> Result: ...

    def close(self) -> None: ...


class Dispatcher:
    def __init__(
        self,
        jobs: Sequence[Job],
        out: Path,
        finish: Callable[[Job, Result, Path], None],
        flown: Callable[[Job, float], None],
    ) -> None:
        self._out, self._finish, self._flown = out, finish, flown
        self._waiting = list(jobs)
        self._flying: dict[Worker, Job] = {}
        self._setbacks: dict[tuple[str, int], list[str]] = defaultdict(list)
        self._changed = threading.Condition()
        self._stopped, self._active_at = False, time.monotonic()
        self.retired: list[str] = []  # why each worker that did so left

    def run(self, workers: Sequence[Worker], benches: Sequence[Bench | None]) -> None:
        """Each worker keeps to the board beside it."""
        with ThreadPoolExecutor(len(workers)) as threads:
            try:
                shifts = [threads.submit(self._work, *pair) for pair in zip(workers, benches, strict=True)]
                for shift in wait(shifts, return_when=FIRST_EXCEPTION).done:
                    shift.result()
            finally:
                with self._changed:
                    self._stopped = True
                    self._changed.notify_all()
                for worker in workers:
                    worker.close()
        if self._waiting:
            raise CouldNotFinishError("No worker is left.")

    def _work(self, worker: Worker, bench: Bench | None) -> None:
        while job := self._take(worker):
            again = None
            try:
                again = self._fly(worker, replace(job, bench=bench))
            except UnfitError as error:
                again = job
                self.retired.append(f"A worker left, and its run was handed on. {error}")
                return
            finally:
                with self._changed:
                    del self._flying[worker]
                    self._waiting[:0] = [job] if again else []
                    self._active_at = time.monotonic()
                    self._changed.notify_all()

    def _fly(self, worker: Worker, job: Job) -> Job | None:
        """Returns the job if it has to be flown again."""
        setbacks = self._setbacks[job.case, job.seed]
        with scratch(self._out) as folder:
            try:
                result = worker.fly(job, folder, partial(self._flown, job))
            except LostError as error:
                if self._stopped or len(setbacks) + 1 < ATTEMPTS:
                    setbacks.append(f"An attempt was lost: {error}.")
                    return job
                result = job.result("crashed", f"All {ATTEMPTS} attempts were lost: {error}.")
            result.setbacks += setbacks
            self._finish(job, result, folder)
        return None

    def _take(self, worker: Worker) -> Job | None:
        """None once there is nothing left to do. While others fly there may be, since they can lose their workers."""
        while True:
            ready = worker.ready()
            with self._changed:
                if self._stopped or not (self._waiting or self._flying):
                    return None
                if not ready:
                    if not self._flying and time.monotonic() - self._active_at > DESERTED_S:
                        raise CouldNotFinishError(f"No worker has been available for {DESERTED_S:g} s.")
                elif (index := self._next_for(worker)) is None:
                    self._changed.wait()
                else:
                    self._flying[worker] = self._waiting.pop(index)
                    return self._flying[worker]

    def _next_for(self, worker: Worker) -> int | None:
        neighbours = [job for other, job in self._flying.items() if other.machine == worker.machine]
        if any(job.alone for job in neighbours):
            return None
        held = frozenset().union(*(job.outside for job in self._flying.values()))
        free = (n for n, job in enumerate(self._waiting) if not (neighbours and job.alone) and not job.outside & held)
        return next(free, None)
