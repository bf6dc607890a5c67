"""One run as it is handed to a worker, here or on another machine."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from testbed.batch.worker import Limits
from testbed.controllers.registry import BUILT_IN as BUILT_IN_CONTROLLERS
from testbed.reports.suite_record import Result
from testbed.scenario.schema import Scenario
from testbed.stacks.board_settings import BoardSettings
from testbed.stacks.latency import is_timed_here
from testbed.stacks.outside.settings import StackSettings
from testbed.tracker.registry import BUILT_IN as BUILT_IN_TRACKERS

START_S = 180.0  # on top of the time-out, for all else: a first run compiles, and a tracker loads its weights
POLICY = ".onnx"  # a controller may be named by its file


@dataclass(frozen=True)
class Job:
    case: str
    seed: int
    scenario: Scenario  # the case's, whatever its seed
    code: str  # `code_digest` where the suite was started
    timeout_s: float  # for one call of a tracker or controller
    video: bool = False
    pictures: bool = True
    board: BoardSettings | None = None
    watch: Callable[[Any], None] | None = None  # given the simulation after each step, in the worker
    stack: StackSettings | None = None  # the user's own, in place of the scenario's tracker and controller

    def result(self, status: str, cause: str) -> Result:
        return Result.model_validate({"case": self.case, "seed": self.seed, "status": status, "cause": cause})

    @property
    def limits(self) -> Limits:
        from testbed.hil import client

        longer_s = self.timeout_s + (client.START_S if self.board else START_S)
        return Limits(self.timeout_s, self.timeout_s if self.stack else longer_s, longer_s)

    @property
    def board_arguments(self) -> list[str]:
        """The arguments of `testbed run` that name its board."""
        return list(takewhile("--set".__ne__, self.board.arguments(self.scenario))) if self.board else []

    @property
    def foreign(self) -> bool:
        """It runs code that is not ours in the worker's process."""
        if self.stack:
            return not self.stack.is_program
        known = self.scenario.tracker.name in (*BUILT_IN_TRACKERS, "truth")
        return not (known and self.scenario.controller.name in BUILT_IN_CONTROLLERS)

    @property
    def alone(self) -> bool:
        """It is charged this machine's wall-clock time, which any other run would add to."""
        return is_timed_here(self.scenario, self.board, self.stack)

    @property
    def outside(self) -> frozenset[str]:
        """The systems that it has to have to itself, besides a board."""
        renderer, autopilot, held = self.scenario.renderer, self.scenario.autopilot, set()
        if renderer.backend == "airsim":
            held.add(f"AirSim on port {renderer.airsim.port}")  # one host can go by several names
        if autopilot.backend == "px4" and autopilot.start == "external":
            held.add(f"PX4 instance {autopilot.instance}")
        if self.stack and self.stack.remote:
            held.add(f"the host {self.stack.remote}")
        return frozenset(held)
