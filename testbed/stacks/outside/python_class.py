"""A user's class as the whole stack: in this process, in lockstep, and charged its time."""

import copy
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

from testbed.controllers.registry import build, check_class, describe_controller
from testbed.controllers.stack import checked_step
from testbed.controllers.types import DepthFrame, Mission, RangeReading, Setpoint
from testbed.core.errors import CouldNotFinishError
from testbed.core.plugins import load_class
from testbed.core.stopwatch import Stopwatch
from testbed.reports.files import write_text
from testbed.scenario.schema import Scenario
from testbed.stacks.outside.base import LOG_NAME, OutsideStack
from testbed.stacks.outside.boxes import WAITS_US, as_track
from testbed.stacks.outside.inputs import Arrival, Frame, Inputs
from testbed.stacks.outside.settings import PROGRAMS, StackSettings
from testbed.stacks.seam import Picture
from testbed.tracker.types import Track

ENTRY_POINTS = "testbed.stacks"


def load_stack(spec: str, options: dict[str, Any]) -> Any:
    kind = load_class(spec, ENTRY_POINTS, PROGRAMS)
    check_class(kind, f"stack '{spec}'", options)
    return kind


class ClassStack(OutsideStack):
    """While it is busy with one step it misses the next, and the autopilot keeps to its last setpoint."""

    def __init__(
        self,
        settings: StackSettings,
        scenario: Scenario,
        mission: Mission,
        stopwatch: Stopwatch,
        starting: Callable[[], AbstractContextManager[None]],
    ) -> None:
        super().__init__(settings, scenario, mission, stopwatch)
        self._who, self._starting = f"stack '{settings.name}'", starting
        with starting():
            self._kind = load_stack(settings.name, scenario.controller.options)
        self.reads_depth = bool(getattr(self._kind, "reads_depth", True))
        self._facts: dict[str, str] = {}
        self._first: Arrival | None = None  # frame 0, until it has been handed over
        self._arrivals: list[Arrival] = []
        self._reports: list[tuple[int, Track, int]] = []  # each with its frame's number and time of arrival
        self._due: tuple[Setpoint | None, int] | None = None

    @contextmanager
    def _keeping_traceback(self) -> Iterator[None]:
        try:
            yield
        except CouldNotFinishError as error:
            if error.__cause__:
                write_text(self.folder / LOG_NAME, "".join(traceback.format_exception(error.__cause__)))
            raise

    def _start(self) -> None:
        with self._starting(), self._keeping_traceback():
            self._stack = build(self._kind, self._who, self._mission, self._scenario.controller.options)
            self._facts = describe_controller(self._stack)

    def _take_picture(self, picture: Picture) -> None:
        assert picture.image is not None
        report = partial(self._report, picture.number, picture.arrived_us)
        arrival = picture.arrived_us / 1e6, Frame(picture.stamp_s, picture.image.copy(), report)
        self._first = self._first if picture.number else arrival
        self._arrive(arrival)

    def _report(self, number: int, arrived_us: int, box: Any, confidence: float | None) -> None:
        self._reports.append((number, as_track(box, confidence), arrived_us))

    def add_depth(self, frame: DepthFrame) -> None:
        self._arrive((self._now_us / 1e6, DepthFrame(frame.t_s, frame.metres.copy())))

    def add_range(self, reading: RangeReading) -> None:
        self._arrive((self._now_us / 1e6, reading))

    def _arrive(self, arrival: Arrival) -> None:
        """A stack that is busy for long does not keep every picture in memory."""
        since_s = arrival[0] - WAITS_US / 1e6
        self._arrivals = [each for each in self._arrivals if each[0] >= since_s or each is self._first] + [arrival]

    def _take_arrivals(self) -> tuple[Arrival, ...]:
        """The first box belongs to frame 0, so no newer frame may hide that one."""
        count = self._arrivals.index(self._first) + 1 if self._first else len(self._arrivals)
        taken, self._arrivals, self._first = self._arrivals[:count], self._arrivals[count:], None
        return tuple(taken)

    def tick(self, now_us: int) -> Setpoint | None:
        if self._due or self.failure:
            return None
        inputs = Inputs(now_us / 1e6, copy.deepcopy(self._state), self._take_arrivals())
        try:
            with self._stopwatch("stack"), self._keeping_traceback():
                began = time.perf_counter()
                setpoint = checked_step(partial(self._stack.step, inputs), self._who)
                self._due = setpoint, now_us + self._charged_us(time.perf_counter() - began)
        except CouldNotFinishError as error:
            self._fail(error)
            return None
        while self._reports:
            self._boxes.add(*self._reports.pop(0), self._due[1])
        return self._work(now_us)

    def _work(self, now_us: int) -> Setpoint | None:
        if not (self._due and self._is_due(self._due[1], now_us)):
            return None
        (setpoint, _), self._due = self._due, None
        return setpoint

    def describe(self) -> dict[str, str]:
        return (ours := super().describe()) | self._facts | ours
