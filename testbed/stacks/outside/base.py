"""What all kinds of outside stack do alike. None has our envelope, and none tells what it estimates."""

import math
from abc import ABC, abstractmethod
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from testbed.controllers.types import (
    DepthFrame,
    Mission,
    RangeReading,
    Setpoint,
    Sighting,
    Situation,
    TargetEstimate,
    VehicleState,
)
from testbed.core.errors import CouldNotFinishError
from testbed.core.stopwatch import Stopwatch
from testbed.flight.drone import STEP_US
from testbed.hil.profile import summarise
from testbed.reports.rows import RunInfo
from testbed.scenario.schema import Scenario
from testbed.stacks.outside.boxes import ReportedBoxes
from testbed.stacks.outside.inputs import StackMission
from testbed.stacks.outside.settings import StackSettings
from testbed.stacks.pipeline import Answer
from testbed.stacks.seam import Picture
from testbed.tracker.types import Box, Wanted

LOG_NAME = "stack.log"
UNKNOWN = TargetEstimate(np.full(3, np.nan), np.full(3, np.nan), np.full(3, np.nan), math.nan, math.nan)


class OutsideStack(ABC):
    """It is started at the first `advance`, by when the target has been marked. `folder` must be set by then."""

    folder: Path
    reads_depth = True

    def __init__(self, settings: StackSettings, scenario: Scenario, mission: Mission, stopwatch: Stopwatch) -> None:
        self._settings, self._scenario, self._stopwatch = settings, scenario, stopwatch
        self._mission = StackMission(
            **{each.name: getattr(mission, each.name) for each in fields(mission)},
            target_kind=scenario.target.kind,
            fps=scenario.camera.fps,
            rate_hz=scenario.controller.rate_hz,
            camera_latency_s=scenario.camera.latency_ms / 1000,
        )
        self.failure, self._started, self._now_us = "", False, 0
        self._boxes, self._settle_by_us = ReportedBoxes(), 0.0
        self._took_ms: list[float] = []
        self._events: list[tuple[float, str]] = []

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _take_picture(self, picture: Picture) -> None: ...

    @abstractmethod
    def _work(self, now_us: int) -> Setpoint | None:
        """Do all that is due by then. What it raises is the stack's failure."""

    def designate(self, box: Box) -> None:
        self._mission = replace(self._mission, first_box=box)

    def look_for(self, wanted: Wanted) -> None:
        self._mission = replace(self._mission, target_kind=wanted.kind, target_picture=wanted.picture)

    def add_state(self, state: VehicleState) -> None:
        self._state = state

    @abstractmethod
    def add_depth(self, frame: DepthFrame) -> None: ...

    @abstractmethod
    def add_range(self, reading: RangeReading) -> None: ...

    def add_picture(self, picture: Picture) -> None:
        """Its tracker is out of our reach, so the fault `tracker_hung` keeps the pictures from it."""
        if picture.number >= 0:
            self._boxes.expect(picture.number, picture.arrived_us)
        hung = picture.number > 0 and self._scenario.suffers("tracker_hung", picture.arrived_us / 1e6)
        if not (hung or self.failure):
            self._take_picture(picture)

    def tick(self, now_us: int) -> Setpoint | None:
        return None

    def advance(self, now_us: int) -> Setpoint | None:
        self._start_once()
        self._now_us = self._settle_by_us = now_us
        try:
            return None if self.failure else self._work(now_us)
        except CouldNotFinishError as error:
            self._fail(error)
            return None

    def _start_once(self) -> None:
        if not self._started:
            self._started = True
            self._start()

    def _fail(self, error: CouldNotFinishError) -> None:
        self.failure = f"At {self._now_us / 1e6:.2f} s: {str(error).rstrip('.')}."
        self._events.append((self._now_us / 1e6, "stack lost"))

    def _charged_us(self, took_s: float) -> int:
        """In lockstep, for one answer."""
        set_ms = self._scenario.controller.compute_ms
        self._took_ms.append(took_s * 1000)
        return round((set_ms if isinstance(set_ms, int | float) else self._took_ms[-1]) * 1000)

    @staticmethod
    def _is_due(due_us: int, now_us: int) -> bool:
        """At the physics step that is nearest."""
        return now_us + STEP_US / 2 > due_us

    def finish(self, until_us: int) -> None:
        self._settle_by_us = math.inf

    def take_answers(self) -> list[tuple[int, Answer | None]]:
        return self._boxes.take(self._settle_by_us)

    def expected_box(self, t_s: float) -> Box | None:
        return None

    def situation(self, now_s: float) -> Situation:
        return Situation(now_s, 1 / self._mission.rate_hz, self._state, Sighting(0.0, None), UNKNOWN)

    def rig_errors(self) -> dict[str, tuple[float, float]]:
        return {}

    def describe(self) -> dict[str, str]:
        facts = {name.removeprefix("stack."): value for name, value in self._settings.conditions().items()}
        if self._took_ms:
            facts["compute"] = f"measured: {summarise(self._took_ms)}"
            if isinstance(set_ms := self._scenario.controller.compute_ms, int | float):
                facts["compute"] = f"{set_ms:g} ms, set by the scenario, in place of what was {facts['compute']}"
        return facts | self._boxes.describe() | {"envelope": "none"}

    def account(self, info: RunInfo, folder: Path) -> None:
        info.parts["stack"] = self.describe()
        info.parts.pop("rig as estimated", None)
        info.events += [{"t_s": t_s, "text": text} for t_s, text in self._events]

    def close(self) -> None:  # noqa: B027
        pass
