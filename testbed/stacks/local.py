"""Our onboard stack, in this process."""

import time
from pathlib import Path

from testbed.controllers.stack import OnboardStack
from testbed.controllers.types import Controller, Cue, Mission, Setpoint
from testbed.core.errors import BadInputError
from testbed.core.stopwatch import Stopwatch
from testbed.reports.rows import RunInfo
from testbed.scenario.schema import Scenario
from testbed.stacks.pipeline import Call, Tracked
from testbed.stacks.scheduled import ScheduledStack
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Image, Tracker


def tracker_for(scenario: Scenario) -> Tracker | None:
    """None stands for `truth`."""
    settings = scenario.tracker
    if settings.name != "truth":
        return make_tracker(settings.name, settings.options, scenario.start == "search")
    if settings.options:
        raise BadInputError("The tracker 'truth' takes no options.")
    return None


def onboard_for(
    scenario: Scenario, mission: Mission, tracker: Tracker | None, controller: Controller | None
) -> OnboardStack:
    settings = scenario.controller
    return OnboardStack(mission, settings.period_us / 1e6, tracker, controller, settings.name, settings.compensate)


def local_stack(
    scenario: Scenario, mission: Mission, tracker: Tracker | None, controller: Controller, stopwatch: Stopwatch
) -> ScheduledStack:
    """Its controller costs no time, as suits an environment's agent or an export."""
    onboard = onboard_for(scenario, mission, tracker, controller)
    return ScheduledStack(scenario, onboard, ThisProcess(onboard), stopwatch, 0)


class ThisProcess:
    """Each call is made at once, and timed."""

    failure = ""

    def __init__(self, onboard: OnboardStack) -> None:
        self._onboard, self.reads_depth = onboard, onboard.reads_depth

    def track(self, image: Image, cue: Cue) -> Call[Tracked]:
        began, track = time.perf_counter(), self._onboard.track(image, cue)
        # A tracker on a board times itself, since the journey there is no part of a real flight.
        result = track, getattr(self._onboard.tracker, "compute_us", _since_us(began))
        return lambda _: result

    def steer(self, now_s: float) -> Call[Setpoint]:
        began = time.perf_counter()
        result = self._onboard.steer(self._onboard.situation(now_s)), _since_us(began)
        return lambda _: result

    def hear(self, news: object) -> None:
        pass

    def reach(self, now_us: int) -> None:
        pass

    def account(self, info: RunInfo, folder: Path) -> None:
        pass


def _since_us(began: float) -> int:
    return round((time.perf_counter() - began) * 1e6)
