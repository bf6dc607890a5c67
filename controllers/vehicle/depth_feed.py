"""The newest frame of a depth camera, which a class of the user's reads."""

import inspect
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from testbed.controllers.types import DepthCamera
from testbed.controllers.vehicle.depth import Millimetres, Reducer
from testbed.controllers.vehicle.feed import STARTS_WITHIN_S
from testbed.controllers.vehicle.journal import Part
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.plugins import load_class

APART_S = 0.045  # a frame that comes sooner is skipped, which leaves 15 a second of 30 and 20 of 60
POLL_S = 0.003  # between the calls of a `read` that does not wait
OLDEST_S = 60.0


class DepthCapture(NamedTuple):
    millimetres: Millimetres
    exposed_s: float  # by time.monotonic


class DepthFeed:
    """The class is made, read and closed on one thread of its own, so it may block. Waits for its first frame."""

    camera: DepthCamera

    def __init__(self, part: Part, pitch_rad: float, latency_s: float) -> None:
        self.part, self._pitch_rad, self._latency_s = part, pitch_rad, latency_s
        self._who, self.count = f"The depth camera '{part.name}'", 0  # of the frames that were new
        kind = self._load(part)
        self._newest: DepthCapture | None = None
        self._error: Exception | None = None
        self._started, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, args=(lambda: kind(**part.options),), daemon=True)
        self._thread.start()
        try:
            if not self._started.wait(STARTS_WITHIN_S):
                raise CouldNotFinishError(f"{self._who} gave no frame within {STARTS_WITHIN_S:g} s.")
            self.newest()
        except BaseException:
            self.close()
            raise

    def _load(self, part: Part) -> Any:
        if ":" not in part.name:
            raise BadInputError(f"--depth names a class, as in file.py:Class or module:Class, and not '{part.name}'.")
        if not callable(getattr(kind := load_class(part.name, "", ()), "read", None)):
            raise BadInputError(f"{self._who} has no read method.")
        try:
            inspect.signature(kind).bind(**part.options)
        except TypeError as error:
            raise BadInputError(f"{self._who} does not fit --depth-option: {error}.") from error
        return kind

    def newest(self) -> DepthCapture:
        """It never waits. Raises once the class has failed."""
        if self._error:
            raise self._error
        assert self._newest
        return self._newest

    def _run(self, make: Callable[[], Any]) -> None:
        source = None
        try:
            self._read(source := make())
        except BadInputError as error:
            self._error = (CouldNotFinishError if self._newest else BadInputError)(f"{self._who} {error}.")
        except (Exception, SystemExit) as error:
            self._error = CouldNotFinishError(f"{self._who} raised {type(error).__name__}: {error}")
        finally:
            self._started.set()
            with suppress(Exception):  # the flight is over, or has the real cause
                getattr(source, "close", lambda: None)()

    def _read(self, source: Any) -> None:
        reducer, taken_s = None, -np.inf
        while not self._closed.is_set():
            given, now_s = source.read(), time.monotonic()
            if given is None or now_s - taken_s < APART_S:
                self._closed.wait(POLL_S)
                continue
            frame, age_s = given if isinstance(given, tuple) and len(given) == 2 else (given, self._latency_s)
            if not 0 <= age_s <= OLDEST_S:
                raise BadInputError(f"gave a frame's age as {age_s!r}, which should be from 0 to {OLDEST_S:g} seconds")
            reducer = reducer or Reducer(source, frame, self._pitch_rad)
            self.camera, taken_s = reducer.camera, now_s
            self._offer(DepthCapture(reducer.reduce(frame), now_s - float(age_s)))
            self._started.set()

    def _offer(self, capture: DepthCapture) -> None:
        """A camera that has frozen repeats its frame. Only open air looks the same twice."""
        if last := self._newest:
            repeated = capture.millimetres.any() and np.array_equal(capture.millimetres, last.millimetres)
            if repeated or capture.exposed_s <= last.exposed_s:
                return
        self._newest, self.count = capture, self.count + 1

    def close(self) -> None:
        self._closed.set()
        self._thread.join(1.0)  # a read from a dead camera may never return
