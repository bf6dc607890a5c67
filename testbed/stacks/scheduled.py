"""Our onboard stack on the simulated clock. What its tracker and controller cost is scheduled, and never slept."""

from pathlib import Path
from typing import Protocol

from testbed.controllers.envelope import CONTROLLER_SILENT_S, RATES_STALE_S
from testbed.controllers.stack import OnboardStack
from testbed.controllers.types import Cue, DepthFrame, RangeReading, Setpoint, Sighting, Situation, VehicleState
from testbed.core.stopwatch import Stopwatch
from testbed.flight.drone import STEP_US
from testbed.hil.profile import summarise
from testbed.reports.rows import RunInfo
from testbed.scenario.schema import Scenario
from testbed.stacks.latency import make_charge
from testbed.stacks.pipeline import Answer, Call, Pipeline, Tracked
from testbed.stacks.seam import Picture
from testbed.tracker.types import Box, Image, Wanted

STOPPED = Setpoint(phase="stop", envelope="controller")
Told = Wanted | VehicleState | DepthFrame | RangeReading | tuple[Sighting | Setpoint, float]


class Computer(Protocol):
    """Where the tracker and the controller really run."""

    failure: str
    reads_depth: bool

    def hear(self, news: Told) -> None:
        """What the onboard stack was just told: its target, a reading, or a sighting or a setpoint with its time."""

    def track(self, image: Image, cue: Cue) -> Call[Tracked]: ...

    def steer(self, now_s: float) -> Call[Setpoint]: ...

    def reach(self, now_us: int) -> None:
        """The simulated clock has come this far."""

    def account(self, info: RunInfo, folder: Path) -> None: ...


class ScheduledStack:
    """A controller that is still busy with one tick misses the next.

    Meanwhile its link does as a real one does: it repeats the last setpoint, and then stops the vehicle.
    """

    def __init__(
        self,
        scenario: Scenario,
        onboard: OnboardStack,
        computer: Computer,
        stopwatch: Stopwatch,
        compute_ms: float | str,
    ) -> None:
        self._onboard, self._computer, self._stopwatch = onboard, computer, stopwatch
        self._charge, self._compute_ms = make_charge(scenario), compute_ms
        self._answers: list[tuple[int, Answer | None]] = []
        self._steering: tuple[int, Call[Setpoint]] | None = None  # since when
        self._steered: tuple[Setpoint, int] | None = None  # what has come of that, and when it is due
        self._sent, self._sent_us = Setpoint(), 0
        self._steps_ms: list[float] = []
        hangs_s = [(f.at_s, f.at_s + f.lasts_s) for f in scenario.faults if f.kind == "tracker_hung"]
        self._pipeline = Pipeline(scenario.controller.latency_ms, self._begin, self._settle, self._deliver, hangs_s)

    @property
    def failure(self) -> str:
        return self._computer.failure

    @property
    def reads_depth(self) -> bool:
        return self._computer.reads_depth

    def designate(self, box: Box) -> None:
        self._onboard.designate(box)
        self._add_sighting(Sighting(0.0, box, 1.0), 0.0)

    def look_for(self, wanted: Wanted) -> None:
        self._onboard.look_for(wanted)
        self._computer.hear(wanted)

    def add_state(self, state: VehicleState) -> None:
        self._onboard.add_state(state)
        self._computer.hear(state)

    def add_picture(self, picture: Picture) -> None:
        self._pipeline.offer(picture.arrived_us, picture)

    def add_depth(self, frame: DepthFrame) -> None:
        with self._stopwatch("estimator"):
            self._onboard.add_depth(frame)
        self._computer.hear(frame)

    def add_range(self, reading: RangeReading) -> None:
        with self._stopwatch("estimator"):
            self._onboard.add_range(reading)
        self._computer.hear(reading)

    def tick(self, now_us: int) -> Setpoint | None:
        if not self._steering:
            with self._stopwatch("controller"):
                self._steering = now_us, self._computer.steer(now_us / 1e6)
            return self._setpoint_due(now_us)
        if self.failure:
            return None
        patience_s = RATES_STALE_S if self._sent.frame == "rates" else CONTROLLER_SILENT_S
        return self._sent if now_us - self._sent_us <= patience_s * 1e6 else STOPPED

    def advance(self, now_us: int) -> Setpoint | None:
        self._computer.reach(now_us)
        self._pipeline.advance(now_us)
        return self._setpoint_due(now_us)

    def _setpoint_due(self, now_us: int) -> Setpoint | None:
        """At the physics step that is nearest to the end of the controller's time."""
        if not self._steering:
            return None
        began_us, call = self._steering
        if not self._steered and (result := call(now_us - began_us)):
            took_us = result[1] if isinstance(self._compute_ms, str) else round(self._compute_ms * 1000)
            self._steps_ms.append(took_us / 1000)
            self._steered = result[0], began_us + took_us
        if not self._steered or now_us + STEP_US / 2 <= self._steered[1]:
            return None
        self._sent, self._sent_us, self._steering, self._steered = self._steered[0], now_us, None, None
        self._onboard.add_command(self._sent, now_us / 1e6)
        self._computer.hear((self._sent, now_us / 1e6))
        return self._sent

    def _begin(self, picture: Picture) -> Call[Tracked]:
        if oracle := picture.oracle:
            return lambda _: ((oracle, None), self._charge(0))
        assert picture.image is not None
        with self._stopwatch("tracker"):
            call = self._computer.track(picture.image, self._onboard.cue(picture.stamp_s))
        return lambda waited_us: (result[0], self._charge(result[1])) if (result := call(waited_us)) else None

    def _settle(self, picture: Picture, answer: Answer | None) -> None:
        self._answers.append((picture.number, answer))

    def _deliver(self, picture: Picture, answer: Answer) -> None:
        self._add_sighting(Sighting.of(answer.track, picture.stamp_s, answer.flow), answer.available_us / 1e6)

    def _add_sighting(self, sighting: Sighting, now_s: float) -> None:
        with self._stopwatch("estimator"):
            self._onboard.add_sighting(sighting, now_s)
        self._computer.hear((sighting, now_s))

    def finish(self, until_us: int) -> None:
        self._pipeline.advance(until_us)
        self._pipeline.abandon()

    def take_answers(self) -> list[tuple[int, Answer | None]]:
        answers, self._answers = self._answers, []
        return answers

    def expected_box(self, t_s: float) -> Box | None:
        hint = self._onboard.estimator.expect(t_s)
        return hint.box if hint else None

    def situation(self, now_s: float) -> Situation:
        return self._onboard.situation(now_s)

    def rig_errors(self) -> dict[str, tuple[float, float]]:
        return self._onboard.findings()

    def account(self, info: RunInfo, folder: Path) -> None:
        if isinstance(self._compute_ms, str) and self._steps_ms:
            info.parts["controller"]["compute"] = f"measured: {summarise(self._steps_ms)}"
        self._computer.account(info, folder)
