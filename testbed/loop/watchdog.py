"""Ends a run whose tracker or controller never returns.

Code that hangs may hold Python's lock, or swallow every exception. So the watching thread is compiled and needs no
lock, and it ends the hang by replacing the whole process with one that writes up the run.
"""

import ctypes
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from testbed.compiler import jit

POLL_US = 50_000
STARTING_TIMES = 5  # a part may take this much longer to start, since it may have an engine to build
TEXT_BYTES = 8192
CHANGES, ALLOWED_POLLS, CLOSED = range(3)  # what the two threads share

_usleep: Any = types.ExternalFunction("usleep", types.intc(types.uintc))
_execv: Any = types.ExternalFunction("execv", types.intc(types.uintp, types.uintp))


@jit(nogil=True)
def _watch(shared: NDArray[np.int64], program: int, arguments: int) -> None:
    """It counts its own polls and reads no clock, so a run that is suspended with Ctrl-Z has not hung."""
    changes, polls = 0, 0
    while not shared[CLOSED]:
        _usleep(POLL_US)
        changes, polls = shared[CHANGES], polls + 1 if shared[CHANGES] == changes else 0
        if 0 < shared[ALLOWED_POLLS] < polls:
            _execv(program, arguments)


class Watchdog:
    """After a hang, `command` runs with two more arguments: the cause, and the run's folder if it has one yet."""

    def __init__(self, timeout_s: float, command: list[str]) -> None:
        self._timeout_s, self._shared = timeout_s, np.array((0, 0, 1))
        self._watched: dict[str, tuple[bytes, int]] = {}
        self._words = [ctypes.create_string_buffer(os.fsencode(word)) for word in command]
        self._cause, self._folder = (ctypes.create_string_buffer(TEXT_BYTES) for _ in range(2))
        addresses = [ctypes.addressof(word) for word in (*self._words, self._cause, self._folder)]
        self._argv = np.array([*addresses, 0], np.uintp)
        arguments = self._shared, addresses[0], self._argv.ctypes.data
        _watch(*arguments)  # returns at once, compiled
        self._shared[CLOSED] = 0
        self._thread = threading.Thread(target=_watch, args=arguments, daemon=True)
        self._thread.start()

    def _limit(self, who: str, deed: str, seconds: float) -> tuple[bytes, int]:
        cause = f"The {who:.1000} hung: it did not {deed} within {seconds:g} s. If it needs longer, raise --timeout-s."
        return os.fsencode(cause), max(1, round(seconds * 1e6 / POLL_US))

    def _allow(self, cause: bytes, polls: int) -> None:
        self._shared[ALLOWED_POLLS] = 0
        self._shared[CHANGES] += 1
        self._cause.value = cause
        self._shared[ALLOWED_POLLS] = polls

    @contextmanager
    def starting(self, who: str) -> Iterator[None]:
        self._allow(*self._limit(who, "start", STARTING_TIMES * self._timeout_s))
        try:
            yield
        finally:
            self._allow(b"", 0)

    def flying(self, folder: Path, parts: Mapping[str, str]) -> None:
        """`parts` says who is at work in each stage that is to be watched."""
        self._folder.value = os.fsencode(folder.resolve())
        self._watched = {stage: self._limit(who, "answer", self._timeout_s) for stage, who in parts.items()}

    def enter(self, stage: str) -> None:
        if stage in self._watched or self._shared[ALLOWED_POLLS]:
            self._allow(*self._watched.get(stage, (b"", 0)))

    def close(self) -> None:
        self._shared[ALLOWED_POLLS], self._shared[CLOSED] = 0, 1
        self._thread.join()
