"""The one stepping core. Runs, exports and environments all drive it.

world -> renderer -> camera -> [camera delay] -> tracker -> [link delay] -> estimator -> follower
  ^                                                                                        |
  +------- airframe <- motors <- autopilot <- MAVLink <- MAVSDK <- setpoint ---------------+
"""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from testbed.autopilot.seam import make_autopilot
from testbed.controllers.pilot import Guard, Senses
from testbed.controllers.types import Setpoint, Sighting, Situation, VehicleState
from testbed.core.errors import BadInputError
from testbed.core.geometry import Pose
from testbed.flight.drone import STEP_US, Drone
from testbed.flight.proximity import Gaps, Proximity
from testbed.loop.briefing import brief
from testbed.loop.latency import make_charge
from testbed.loop.pipeline import Answer, Call, Pipeline
from testbed.loop.stopwatch import Stopwatch
from testbed.loop.tick import Tick, measure_tick
from testbed.reports.record import planned_rows
from testbed.reports.rows import Collision, RunInfo
from testbed.scenario.schema import Scenario
from testbed.sensors.capture import Camera, Frame
from testbed.tracker.types import Box, Track, Tracker
from testbed.world.actors import Actor
from testbed.world.build import build_world

TRUTH_SEES_ABOVE = 0.1  # the `truth` tracker reports nothing when less of the target shows


@dataclass
class Exposure:
    number: int
    frame: Frame
    predicted: Box | None = None  # by the estimator, for this instant, from what it had by then


class Observer(Protocol):
    def on_frame(self, exposure: Exposure, answer: Answer | None) -> None: ...

    def on_tick(self, tick: Tick, now: Situation, setpoint: Setpoint, gaps: Gaps) -> None: ...


class Simulation:
    """`start`, then `step` with a setpoint for each `situation` until it has `ended`. No `tracker` means `truth`."""

    def __init__(self, scenario: Scenario, tracker: Tracker | None, pictures: bool = True) -> None:
        self.scenario, self._tracker = scenario, tracker
        self.world = world = build_world(scenario)
        self.mission = brief(scenario, (world.home[0], world.home[1]))
        self.stopwatch, self.t_us = Stopwatch(), 0
        self.ended: str | None = None  # completed or collision
        self.collision: Collision | None = None
        self._period_us = round(1e6 / scenario.controller.rate_hz)
        self._end_us = planned_rows(scenario.duration_s, scenario.controller.rate_hz) * self._period_us
        self._frames, self._planned_frames = 0, planned_rows(scenario.duration_s, scenario.camera.fps)
        self._senses = Senses(self.mission, self._period_us / 1e6, scenario.controller.compensate)
        self._guard = Guard(self.mission)
        self._settled: list[tuple[Exposure, Answer | None]] = []
        self._observer: Observer | None = None
        self._charge, delays_ms = make_charge(scenario), (scenario.camera.latency_ms, scenario.controller.latency_ms)
        hangs_s = [(f.at_s, f.at_s + f.lasts_s) for f in scenario.faults if f.kind == "tracker_hung"]
        self._pipeline = Pipeline(
            *delays_ms, self._begin, lambda *pair: self._settled.append(pair), self._deliver, hangs_s
        )
        with ExitStack() as parts:
            self.camera = parts.enter_context(closing(Camera(scenario, world, pictures)))
            self.drone = Drone(scenario, world.home, world.cast.route.yaw[0], world.scenery.obstacles)
            parts.callback(self.drone.body.close)
            self._proximity = Proximity(self.drone.body, world)
            self.autopilot = parts.enter_context(closing(make_autopilot(scenario, self.drone)))
            self._parts = parts.pop_all()

    def start(self, observer: Observer | None = None) -> None:
        """Take off. The chase's clock starts when the drone hovers behind the target, and the first box is given."""
        self._observer = observer
        self.autopilot.launch(self.scenario.follow.height_m + self.scenario.target.altitude_m)
        self._epoch_us = self.drone.t_us
        self._add_state(self.autopilot.telemetry())
        self._expose_until(0)
        self._observe(self._proximity.look(0.0))

    def step(self, wanted: Setpoint | None) -> None:
        """One control period."""
        setpoint = self._command(wanted)
        drone = self.drone
        with self.stopwatch("physics"):
            for _ in range(self._period_us // STEP_US):
                drone.step(self.autopilot.motors())
                self.t_us += STEP_US
                self._expose_until(self.t_us)
                if collision := self._proximity.after_step(self.t_us / 1e6):
                    self.ended, self.collision = "collision", collision
                    break
            target = self._proximity.look(self.t_us / 1e6)
        self._report_tick(setpoint)
        if not self.ended and self.t_us >= self._end_us:
            self.ended = "completed"
        with self.stopwatch("link"):
            self._add_state(self.autopilot.telemetry())
        self._observe(target)

    def _command(self, wanted: Setpoint | None) -> Setpoint:
        setpoint = self._guard.check(wanted, self.situation, self._senses.tracker_silent(self.situation.t_s))
        with self.stopwatch("link"):
            self.autopilot.command(setpoint)
        return setpoint

    def _add_state(self, state: VehicleState) -> None:
        self._senses.add_state(replace(state, t_s=(round(state.t_s * 1e6) - self._epoch_us) / 1e6))

    def _add_sighting(self, sighting: Sighting, now_s: float) -> None:
        with self.stopwatch("estimator"):
            self._senses.add_sighting(sighting, now_s)

    def _observe(self, target: Actor) -> None:
        with self.stopwatch("physics"):
            self.tick = measure_tick(self.t_us / 1e6, self.drone, target, self.camera.lens.real, self.autopilot)
        with self.stopwatch("estimator"):
            self.situation = self._senses.situation(self.t_us / 1e6)

    def _expose_until(self, now_us: int) -> None:
        fps = self.scenario.camera.fps
        while self._frames < self._planned_frames and (t_us := round(self._frames * 1e6 / fps)) <= now_us:
            position, attitude, velocity, turn_rate = self.drone.camera_at(self._epoch_us + t_us)
            with self.stopwatch("render"):
                frame = self.camera.capture(t_us / 1e6, Pose(position, attitude), velocity, turn_rate)
            self.newest = exposure = Exposure(self._frames, frame)
            if not self._frames:
                self._designate(frame)
            self._frames += 1
            self._pipeline.offer(t_us, exposure, frame.dropped)
            self._pipeline.advance(t_us)
            with self.stopwatch("estimator"):
                hint = self._senses.estimator.expect(t_us / 1e6)
            exposure.predicted = hint.box if hint else None
        self._pipeline.advance(now_us)
        self._report_frames()

    def _designate(self, first: Frame) -> None:
        if first.truth.box is None or first.truth.visible_share < TRUTH_SEES_ABOVE:
            raise BadInputError(
                "The target does not show in the first frame, so there is nothing to follow. "
                "Check camera.pitch_deg and camera.fov_deg against follow.distance_m and follow.height_m."
            )
        self._add_sighting(Sighting(0.0, first.truth.box, 1.0), 0.0)

    def _stamp_s(self, exposure: Exposure) -> float:
        return exposure.frame.shot.t_s + self.scenario.telemetry.clock_offset_ms / 1000

    def _begin(self, exposure: Exposure) -> Call:
        image, truth = exposure.frame.image, exposure.frame.truth
        if self._tracker is None or image is None:
            track, took_us = Track(truth.box, truth.visible_share, truth.visible_share >= TRUTH_SEES_ABOVE), 0
        else:
            with self.stopwatch("tracker"):
                began = time.perf_counter()
                if exposure.number == 0:
                    assert truth.box is not None
                    self._tracker.init(image, truth.box)
                    track = Track(truth.box, 1.0, True)
                else:
                    track = self._tracker.track(image, self._senses.estimator.expect(self._stamp_s(exposure)))
                # A tracker on a board times itself, since the journey there is no part of a real flight.
                took_us = getattr(self._tracker, "compute_us", round((time.perf_counter() - began) * 1e6))
        return lambda _: (track, self._charge(took_us))

    def _deliver(self, exposure: Exposure, answer: Answer) -> None:
        track = answer.track
        sighting = Sighting(self._stamp_s(exposure), track.box if track.visible else None, track.confidence)
        self._add_sighting(sighting, answer.available_us / 1e6)

    def _report_tick(self, setpoint: Setpoint) -> None:
        if self._observer:
            with self.stopwatch("record"):
                self._observer.on_tick(self.tick, self.situation, setpoint, self._proximity.take_least())

    def _report_frames(self) -> None:
        while self._settled:
            settled = self._settled.pop(0)
            if self._observer:
                with self.stopwatch("record"):
                    self._observer.on_frame(*settled)

    def finish(self) -> None:
        """Account for the frames that are still on their way."""
        if self.ended == "completed":  # the tracker gets the time to take them, though nothing flies on its answers
            self._pipeline.advance(self.t_us + round(self.scenario.camera.latency_ms * 1000))
        self._pipeline.abandon()
        self._report_frames()

    def account(self, info: RunInfo, folder: Path) -> None:
        """However the flight ended: add to the record what is known only now."""
        info.parts["autopilot"] = self.autopilot.describe()
        info.collision, info.map = self.collision, self.world.outlines(self.drone.history[-1].position[:2])
        self.autopilot.keep_logs(folder)

    def close(self) -> None:
        self._parts.close()
        self._pipeline.close()  # it refers back to us, which would keep a whole world alive until Python's rare sweep
