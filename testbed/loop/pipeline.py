"""A frame's way from exposure to the controller. Delays are scheduled on the simulated clock, and never slept."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from testbed.tracker.types import Track

Item = TypeVar("Item")


@dataclass(frozen=True)
class Answer:
    track: Track
    started_us: int
    took_us: int
    available_us: int


class Pipeline(Generic[Item]):
    """A free tracker takes the newest frame that has arrived, and waits if there is none. Nothing queues."""

    def __init__(
        self,
        delays_ms: tuple[float, float | None, float],  # camera, tracker (None to measure each call) and link
        track: Callable[[Item], Track],
        settle: Callable[[Item, Answer | None], None],  # hears of every frame, in order; None if it was skipped
        deliver: Callable[[Item, Answer], None],
        hangs_s: Iterable[tuple[float, float]] = (),  # a call made between a start and an end returns only at the end
    ) -> None:
        self._hangs_us = sorted((round(start * 1e6), round(end * 1e6)) for start, end in hangs_s)
        camera_ms, tracker_ms, link_ms = delays_ms
        self._camera_us, self._link_us = round(camera_ms * 1000), round(link_ms * 1000)
        self._tracker_us = None if tracker_ms is None else round(tracker_ms * 1000)
        self._track, self._settle, self._deliver = track, settle, deliver
        self._waiting: deque[tuple[float, Item]] = deque()  # with the time of arrival, which is never for a dropped one
        self._answers: deque[tuple[Item, Answer]] = deque()
        self._free_us = 0

    def offer(self, exposed_us: int, frame: Item, dropped: bool = False) -> None:
        self._waiting.append((math.inf if dropped else exposed_us + self._camera_us, frame))

    def advance(self, now_us: int) -> None:
        """Do, in order, all that is due by then."""
        while True:
            arrival_us = next((arrival for arrival, _ in self._waiting if arrival < math.inf), math.inf)
            start_us = max(arrival_us, self._free_us)
            if self._answers and self._answers[0][1].available_us <= min(start_us, now_us):
                self._deliver(*self._answers.popleft())
            elif start_us <= now_us:
                self._start(int(start_us))
            else:
                return

    def _start(self, start_us: int) -> None:
        newest = max(place for place, (arrival_us, _) in enumerate(self._waiting) if arrival_us <= start_us)
        for _ in range(newest):
            self._settle(self._waiting.popleft()[1], None)
        frame = self._waiting[0][1]
        began = time.perf_counter()
        track = self._track(frame)
        took_us = round((time.perf_counter() - began) * 1e6) if self._tracker_us is None else self._tracker_us
        self._waiting.popleft()
        for hang_us, until_us in self._hangs_us:
            if hang_us <= start_us + took_us < until_us:
                took_us = until_us - start_us
        self._free_us = start_us + took_us
        answer = Answer(track, start_us, took_us, self._free_us + self._link_us)
        self._answers.append((frame, answer))
        self._settle(frame, answer)

    def abandon(self) -> None:
        """The run is over: the frames still on their way count as skipped."""
        while self._waiting:
            self._settle(self._waiting.popleft()[1], None)
