"""A process for code that may crash or hang, supervised from outside. It serves `run`, `suite` and `eval`.

Code that hangs may hold Python's lock or swallow every exception, so the process only notes in shared memory who is at
work. Its parent does the waiting.
"""

import ctypes
import faulthandler
import fcntl
import math
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.stacks.outside.launch_parent import descendants, send_signal

POLL_S = 0.1
CHILDREN_EVERY = 10  # polls
LEAVING_S = 10.0  # for a user's `atexit` and open files
Answer = TypeVar("Answer")


class LostError(Exception):
    """The worker was taken away, which says nothing about its job."""


class HungError(CouldNotFinishError):
    pass


class CrashedError(CouldNotFinishError):
    pass


class Limits(NamedTuple):
    call_s: float  # for one call of a tracker or controller
    start_s: float  # for one of those to start
    other_s: float = math.inf  # for any one stage of the testbed's own


class _Shared(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_double) for name in ("changes", "allowed_s", "share")),
        *((name, ctypes.c_char * 4096) for name in ("who", "deed", "folder")),
    )


class Watchdog:
    """How the inside of a worker says who is at work, and how far it has come."""

    def __init__(self, shared: _Shared, limits: Limits) -> None:
        self._shared, self._limits = shared, limits
        self._parts: Mapping[str, str] = {}

    def _note(self, who: str, deed: bytes, seconds: float) -> None:
        shared = self._shared
        shared.changes += 1
        shared.who, shared.deed, shared.allowed_s = os.fsencode(who[:1000]), deed, seconds

    @contextmanager
    def _during(self, who: str, deed: bytes, seconds: float) -> Iterator[None]:
        self._note(who, deed, seconds)
        try:
            yield
        finally:
            self.enter("")

    def starting(self, who: str) -> AbstractContextManager[None]:
        return self._during(who, b"start", self._limits.start_s)

    def calling(self, who: str) -> AbstractContextManager[None]:
        return self._during(who, b"answer", self._limits.call_s)

    def flying(self, folder: Path, parts: Mapping[str, str]) -> None:
        """`parts` says who is at work in each stage that is not the testbed's own."""
        self._shared.folder, self._parts = os.fsencode(folder.resolve()), parts

    def enter(self, stage: str) -> None:
        if stage in self._parts:
            self._note(self._parts[stage], b"answer", self._limits.call_s)
        else:
            self._note("worker", b"go on", self._limits.other_s)

    def progress(self, share: float) -> None:
        self._shared.share = share


class Worker:
    """Its process starts with the first call, and again after one that ended it.

    It is forked from a server that has imported `preload`. Without that it is a fork of this process, which is quicker
    for a single call, and safe only before this process has threads.
    """

    def __init__(self, preload: str | None = None) -> None:
        self._context: Any = multiprocessing.get_context("forkserver" if preload else "fork")
        if preload:
            self._context.set_forkserver_preload([preload])
        self._shared = self._context.RawValue(_Shared)
        self._process: Any = None
        self._children: list[int] = []
        self._busy, self.closed, self._lock = False, threading.Event(), threading.Lock()

    @property
    def folder(self) -> Path | None:
        """Of the run that the last call was recording."""
        return Path(os.fsdecode(self._shared.folder)) if self._shared.folder else None

    def ready(self) -> bool:
        return True

    def call(
        self, work: Callable[[Watchdog], Answer], limits: Limits, progress: Callable[[float], None] = lambda _: None
    ) -> Answer:
        """Returns or raises what `work` does. It counts polls and reads no clock, so Ctrl-Z is not taken for a hang."""
        with self._lock:
            if self.closed.is_set():
                raise LostError("it was stopped")
            shared, self._busy = self._shared, True
            shared.folder, shared.share = b"", 0
            Watchdog(shared, limits).enter("")
            process, connection = self._process or self._start(), self._connection
        changes, polls, all_polls = 0, 0, count(1)
        with suppress(EOFError, ConnectionError):
            connection.send((work, limits))
            while not connection.poll(POLL_S) and process.is_alive() and polls * POLL_S <= shared.allowed_s:
                changes, polls = shared.changes, polls + 1 if shared.changes == changes else 0
                progress(shared.share)
                if next(all_polls) % CHILDREN_EVERY == 0:
                    self._note_children(process)
            if connection.poll():
                answer, self._busy = connection.recv(), False
        if self._busy:
            raise self._post_mortem(process, hung=polls * POLL_S > shared.allowed_s)
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def _start(self) -> Any:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        self._connection, theirs = self._context.Pipe()
        with theirs:
            process = self._context.Process(target=_serve, args=(theirs, self._shared, dict(os.environ)))
            process.start()
        self._process = process
        return process

    def _note_children(self, process: Any) -> None:
        """What a user's code has started, which cannot be found once its parent has crashed.

        What the testbed starts has a session of its own, and ends by itself.
        """
        found = descendants(process.pid)
        if process.is_alive():
            self._children = [pid for pid, session in found.items() if session == os.getsid(0)]

    def _post_mortem(self, process: Any, hung: bool) -> Exception:
        if hung:
            self._note_children(process)
            self.send_signal(signal.SIGUSR1)
        if self.closed.wait(1):  # a signal that stops the command may reach its workers first
            return LostError("it was stopped")
        self.end()
        who, deed, status = os.fsdecode(self._shared.who), self._shared.deed.decode(), process.exitcode
        if hung:
            limit = f"within {self._shared.allowed_s:g} s. If it needs longer, raise --timeout-s"
            return HungError(f"The {who} hung: it did not {deed} {limit}.")
        how = f"by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"with status {status}"
        why = ", as happens when memory runs out" * (status == -signal.SIGKILL)
        return CrashedError(f"The {who} crashed: its process ended {how}{why}.")

    def send_signal(self, number: int) -> None:
        if (process := self._process) and process.is_alive():
            os.kill(process.pid, number)

    def end(self) -> None:
        """Of the present process. A call in flight is lost."""
        with self._lock:
            if process := self._process:
                self._note_children(process)
                with suppress(OSError):
                    if not self._busy:
                        self._connection.send(None)
                        process.join(LEAVING_S)
                process.kill()
                process.join()
                send_signal(self._children, signal.SIGKILL)
            self._process, self._children = None, []

    def close(self) -> None:
        """For good, and from any thread."""
        self.closed.set()
        self.end()


def _serve(connection: Connection, shared: _Shared, environment: dict[str, str]) -> None:
    os.environ.clear()  # the server that forked this process may have started long ago
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C
    faulthandler.enable(2)  # these two print where it crashed or hung
    faulthandler.register(signal.SIGUSR1, 2, all_threads=False, chain=True)
    parent: Any = multiprocessing.parent_process()
    fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)  # when the parent is killed, SIGIO ends this process too
    while parent.is_alive() and (request := connection.recv()):
        work, limits = request
        try:
            answer = work(Watchdog(shared, limits))
        except (BadInputError, CouldNotFinishError, OSError, KeyboardInterrupt) as error:
            answer = error
        connection.send(answer)
    ctypes.pythonapi.Py_Exit(0)  # multiprocessing's own exit would drop what a user's code has not flushed
