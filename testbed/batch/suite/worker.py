"""A worker process seen from outside. Whatever a run does to it, the suite and the other runs are safe."""

import multiprocessing
import os
import platform
import re
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from testbed.batch.suite.job import Job, LostError, UnfitError
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.suite_record import Result

LOG_NAME = "output.log"
STOPPING = "the suite is stopping"
GRACE_S = 60.0  # a worker that hangs ends itself. This is for one that cannot


def _serve(connection: Connection, environment: dict[str, str]) -> None:
    from testbed.batch.suite.flying import serve

    os.environ.clear()  # the server that forked this process may have started long ago
    os.environ.update(environment)
    serve(connection)


class LocalWorker:
    machine = platform.node()

    def __init__(self) -> None:
        self._running: tuple[BaseProcess, Connection] | None = None
        self._closed, self._lock = threading.Event(), threading.Lock()

    def ready(self) -> bool:
        return True

    def fly(self, job: Job, folder: Path, flown: Callable[[float], None]) -> Result:
        """Makes `folder`."""
        if job.foreign:  # a user's code may leave anything behind in its process
            self._end()
        process, connection = self._start()
        log = folder.with_name(LOG_NAME)
        log.touch()
        reply: Result | None = None
        with suppress(EOFError, OSError):
            connection.send((job, folder, log))
            while connection in wait([connection, process.sentinel], job.start_s + GRACE_S):
                if not isinstance(message := connection.recv(), float):
                    reply = message
                    break
                flown(message)
        if isinstance(reply, UnfitError):
            raise reply
        if reply is None:
            if self._closed.wait(1):  # a signal that stops the suite may reach its workers first
                raise LostError(STOPPING)
            status = process.exitcode
            self._end()
            reply = _post_mortem(job, status, log.read_text(errors="replace"))
        if job.foreign or reply.broken:
            self._end()
        _keep_evidence(reply, folder, log)
        return reply

    def _start(self) -> tuple[BaseProcess, Connection]:
        with self._lock:
            if self._closed.is_set():
                raise LostError(STOPPING)
            if not self._running:
                os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
                context = multiprocessing.get_context("forkserver")
                context.set_forkserver_preload(["testbed.batch.suite.flying"])
                ours, theirs = context.Pipe()
                with theirs:
                    process = context.Process(target=_serve, args=(theirs, dict(os.environ)))
                    process.start()
                self._running = process, ours
            return self._running

    def _end(self) -> None:
        with self._lock:
            if self._running:
                self._running[0].kill()
                self._running[0].join()
            self._running = None

    def close(self) -> None:
        """May be called from any thread. A run in flight is lost."""
        self._closed.set()
        self._end()


def _post_mortem(job: Job, status: int | None, log: str) -> Result:
    parts = f"the tracker '{job.scenario.tracker.name}' and the controller '{job.scenario.controller.name}'"
    frames = re.findall(r'most recent call first\):\n  File "(.*)", line (\d+) in (.*)', log)
    where = " It was in {2}, at line {1} of {0}.".format(*frames[-1]) if frames else ""  # the main thread comes last
    if status is None or re.search(r"(?m)^Timeout \(\d", log):
        return job.result("hung", f"The run made no step for over {job.timeout_s:g} s, with {parts}.{where}")
    how = f"by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"with status {status}"
    how += ", as happens when memory runs out" * (status == -signal.SIGKILL)
    where = where or "".join(f" Its last words: {line[:300]}" for line in log.strip().splitlines()[-1:])
    return job.result("crashed", f"The run's process ended {how}, with {parts}.{where}")


def _keep_evidence(result: Result, folder: Path, log: Path) -> None:
    folder.mkdir(exist_ok=True)
    if log.stat().st_size:
        log.replace(folder / LOG_NAME)
    if not (folder / "report.html").exists() and (folder / "run.json").exists():
        from testbed.reports.publish import publish
        from testbed.reports.record import mark_failed

        with suppress(BadInputError, CouldNotFinishError):
            mark_failed(folder, result.cause)
            publish(folder)
    result.has_report = (folder / "report.html").exists()
