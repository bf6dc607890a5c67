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

from testbed.batch.evaluation.ingredients import Stamps
from testbed.batch.suite.job import Job, LostError, UnfitError
from testbed.batch.suite.store import Store
from testbed.core.errors import CouldNotFinishError
from testbed.loop.bench import Bench
from testbed.reports.suite_record import Result

ATTEMPTS = 3  # for a run whose worker is lost. One that crashes or hangs is never tried again
DESERTED_S = 300.0  # with runs waiting and no worker to be had


class Seat(Protocol):
    """Flies one run at a time."""

    machine: str

    def ready(self) -> bool:
        """Waits for a moment at most."""

    def unchanged(self, files: Stamps) -> bool: ...

    def fly(self, job: Job, folder: Path, flown: Callable[[float], None]) -> tuple[Result, Stamps | None]: ...

    def close(self) -> None: ...


class Dispatcher:
    def __init__(
        self,
        jobs: Sequence[Job],
        store: Store,
        finish: Callable[[Job, Result, Stamps | None, Path], None],
        flown: Callable[[Job, float], None],
    ) -> None:
        self._store, self._finish, self._flown = store, finish, flown
        self._waiting = list(jobs)
        self._flying: dict[Seat, Job] = {}
        self._setbacks: dict[tuple[str, int], list[str]] = defaultdict(list)
        self._changed = threading.Condition()
        self._stopped, self._active_at = False, time.monotonic()
        self.retired: list[str] = []  # why each worker that did so left

    def run(self, seats: Sequence[Seat], benches: Sequence[Bench | None]) -> None:
        """Each seat keeps to the board beside it."""
        with ThreadPoolExecutor(len(seats)) as threads:
            try:
                shifts = [threads.submit(self._work, *pair) for pair in zip(seats, benches, strict=True)]
                for shift in wait(shifts, return_when=FIRST_EXCEPTION).done:
                    shift.result()
            finally:
                with self._changed:
                    self._stopped = True
                    self._changed.notify_all()
                for seat in seats:
                    seat.close()
        if self._waiting:
            raise CouldNotFinishError("No worker is left.")

    def _work(self, seat: Seat, bench: Bench | None) -> None:
        while job := self._take(seat):
            again = None
            try:
                again = self._fly(seat, replace(job, bench=bench))
            except UnfitError as error:
                again = job
                self.retired.append(f"A worker left, and its run was handed on. {error}")
                return
            finally:
                with self._changed:
                    del self._flying[seat]
                    self._waiting[:0] = [job] if again else []
                    self._active_at = time.monotonic()
                    self._changed.notify_all()

    def _fly(self, seat: Seat, job: Job) -> Job | None:
        """Returns the job if it has to be flown again."""
        setbacks = self._setbacks[job.case, job.seed]
        with self._store.scratch() as folder:
            try:
                result, files = seat.fly(job, folder, partial(self._flown, job))
            except LostError as error:
                if self._stopped or len(setbacks) + 1 < ATTEMPTS:
                    setbacks.append(f"An attempt was lost: {error}.")
                    return job
                result, files = job.result("crashed", f"All {ATTEMPTS} attempts were lost: {error}."), None
            result.setbacks += setbacks
            self._finish(job, result, files, folder)
        return None

    def _take(self, seat: Seat) -> Job | None:
        """None once there is nothing left to do. While others fly there may be, since they can lose their workers."""
        while True:
            ready = seat.ready()
            with self._changed:
                if self._stopped or not (self._waiting or self._flying):
                    return None
                if not ready:
                    if not self._flying and time.monotonic() - self._active_at > DESERTED_S:
                        raise CouldNotFinishError(f"No worker has been available for {DESERTED_S:g} s.")
                elif (index := self._next_for(seat)) is None:
                    self._changed.wait()
                else:
                    self._flying[seat] = self._waiting.pop(index)
                    return self._flying[seat]

    def _next_for(self, seat: Seat) -> int | None:
        neighbours = [job for other, job in self._flying.items() if other.machine == seat.machine]
        if any(job.alone for job in neighbours):
            return None
        held = frozenset().union(*(job.outside for job in self._flying.values()))
        free = (n for n, job in enumerate(self._waiting) if not (neighbours and job.alone) and not job.outside & held)
        return next(free, None)
