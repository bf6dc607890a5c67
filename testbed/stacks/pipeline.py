"""A frame's way from its arrival to the controller. Delays are scheduled on the simulated clock, and never slept."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from testbed.controllers.types import Flow
from testbed.tracker.types import Track

Item = TypeVar("Item")
Result = TypeVar("Result")
# A call of the tracker or the controller. Told the microseconds since it began, it gives its result and the
# microseconds that it took, or None so far.
Call = Callable[[int], tuple[Result, int] | None]
Tracked = tuple[Track, Flow | None]


@dataclass(frozen=True)
class Answer:
    track: Track
    started_us: int
    took_us: int
    available_us: int
    flow: Flow | None = None


class Pipeline(Generic[Item]):
    """A free tracker takes the newest frame that has arrived, and waits if there is none. Nothing queues."""

    def __init__(
        self,
        link_ms: float,
        begin: Callable[[Item], Call[Tracked]],
        settle: Callable[[Item, Answer | None], None],  # hears of every frame, in order; None if it was skipped
        deliver: Callable[[Item, Answer], None],
        hangs_s: Iterable[tuple[float, float]] = (),  # a call made between a start and an end returns only at the end
    ) -> None:
        self._hangs_us = sorted((round(start * 1e6), round(end * 1e6)) for start, end in hangs_s)
        self._link_us = round(link_ms * 1000)
        self._begin, self._settle, self._deliver = begin, settle, deliver
        self._waiting: deque[tuple[int, Item]] = deque()  # with the time of arrival
        self._answers: deque[tuple[Item, Answer]] = deque()
        self._running: tuple[int, Call[Tracked]] | None = None  # on the first of the waiting frames, and since when
        self._free_us = 0
        self._idle_until_us: float = 0  # most calls of `advance` have nothing to do

    def offer(self, arrives_us: int, frame: Item) -> None:
        self._idle_until_us = 0
        self._waiting.append((arrives_us, frame))

    def advance(self, now_us: int) -> None:
        """Do, in order, all that is due by then."""
        while now_us >= self._idle_until_us:
            if self._running:
                self._collect(*self._running, now_us)
            arrival_us = self._waiting[0][0] if self._waiting else math.inf
            start_us = math.inf if self._running else max(arrival_us, self._free_us)
            if self._answers and self._answers[0][1].available_us <= min(start_us, now_us):
                self._deliver(*self._answers.popleft())
            elif start_us <= now_us:
                self._skip_to_newest(start_us)
                self._running = int(start_us), self._begin(self._waiting[0][1])
            else:
                if not self._running:  # so that a hung tracker does not keep every picture in memory
                    self._skip_to_newest(now_us)
                    due_us = self._answers[0][1].available_us if self._answers else math.inf
                    self._idle_until_us = min(start_us, due_us)
                return

    def _skip_to_newest(self, by_us: float) -> None:
        newest = max((place for place, (arrival_us, _) in enumerate(self._waiting) if arrival_us <= by_us), default=0)
        for _ in range(newest):
            self._settle(self._waiting.popleft()[1], None)

    def _collect(self, start_us: int, call: Call[Tracked], now_us: int) -> None:
        if not (result := call(now_us - start_us)):
            return
        ((track, flow), took_us), frame, self._running = result, self._waiting.popleft()[1], None
        for hang_us, until_us in self._hangs_us:
            if hang_us <= start_us + took_us < until_us:
                took_us = until_us - start_us
        self._free_us = start_us + took_us
        answer = Answer(track, start_us, took_us, self._free_us + self._link_us, flow)
        self._answers.append((frame, answer))
        self._settle(frame, answer)

    def abandon(self) -> None:
        """The run is over: the frames still on their way count as skipped."""
        self._running = None
        while self._waiting:
            self._settle(self._waiting.popleft()[1], None)
