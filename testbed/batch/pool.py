"""Hands jobs to workers, here or on a cluster, and to another when one is lost."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, nullcontext
from typing import Any

from testbed.batch.worker import LostError
from testbed.core.errors import CouldNotFinishError

DESERTED_S = 300.0  # with jobs waiting and no worker to be had


class UnfitError(CouldNotFinishError):
    """This worker or its board can do no job, though another may."""


def work_through(
    jobs: Sequence[Any],
    workers: Sequence[Any],
    work: Callable[[Any, Any], None],
    choose: Callable[[Any, Sequence[Any], Mapping[Any, Any]], int | None] = lambda *_: 0,
    keep_open: bool = False,
) -> None:
    """Calls `work(worker, job)` on a thread for each worker, and closes the workers. Its first error stops them all.

    `choose(worker, waiting, busy)` gives the index of the job that a worker may take now, if there is one. With
    `keep_open`, a worker is closed only if it is unfit or there is an error, and can otherwise be given more jobs.
    """
    waiting, busy, changed = list(jobs), dict[Any, Any](), threading.Condition()
    stopped, active_at = False, time.monotonic()

    def take(worker: Any) -> Any:
        """None once there is nothing left to do. While others work there may be, since they can be lost."""
        while True:
            ready = worker.ready()
            with changed:
                if stopped or not (waiting or busy):
                    return None
                if not ready:
                    if not busy and time.monotonic() - active_at > DESERTED_S:
                        raise CouldNotFinishError(f"No worker has been available for {DESERTED_S:g} s.")
                elif not waiting or (index := choose(worker, waiting, busy)) is None:
                    changed.wait()
                else:
                    busy[worker] = waiting.pop(index)
                    return busy[worker]

    def serve(worker: Any) -> None:
        nonlocal active_at
        with nullcontext() if keep_open else closing(worker):
            while job := take(worker):
                setback = None
                try:
                    work(worker, job)
                except (LostError, UnfitError) as error:
                    setback = error
                with changed:
                    del busy[worker]
                    waiting[:0] = [job] if setback else []
                    active_at = time.monotonic()
                    changed.notify_all()
                if isinstance(setback, UnfitError):
                    worker.close()
                    return

    to_close = workers
    with ThreadPoolExecutor(len(workers)) as threads:
        try:
            for shift in wait([threads.submit(serve, each) for each in workers], return_when=FIRST_EXCEPTION).done:
                shift.result()
            to_close = () if keep_open else workers
        finally:
            with changed:
                stopped = True
                changed.notify_all()
            for worker in to_close:
                worker.close()
    if waiting:
        raise CouldNotFinishError("No worker is left.")
