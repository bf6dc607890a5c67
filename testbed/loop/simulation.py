"""The one stepping core. Runs, exports and environments all drive it, and it does not know which stack it flies.

world -> sensors and telemetry -> [delays] -> | the stack |
  ^                                           |           |
  +----- airframe <- motors <- autopilot <--- | setpoint  |
"""

from collections import deque
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Protocol

from testbed.autopilot.seam import make_autopilot
from testbed.controllers.types import Setpoint, Situation
from testbed.core.errors import BadInputError
from testbed.core.geometry import Pose
from testbed.core.stopwatch import Stopwatch
from testbed.flight.drone import STEP_US, Drone
from testbed.flight.proximity import Gaps, Proximity
from testbed.loop.briefing import brief, wanted_in
from testbed.loop.cameras import level_gap, open_camera
from testbed.loop.ranging import Ranging
from testbed.loop.site_facts import fall_m
from testbed.loop.tick import Tick, measure_tick
from testbed.reports.record import PORTRAIT_NAME, planned_rows
from testbed.reports.rows import Collision, RunInfo
from testbed.scenario.rig import rigged
from testbed.scenario.schema import Scenario
from testbed.sensors.capture import Exposed, Frame
from testbed.sensors.rig import Rig
from testbed.stacks.pipeline import Answer
from testbed.stacks.seam import Picture, Stack, Waiting
from testbed.tracker.pictures import write_picture
from testbed.tracker.types import Box, Track
from testbed.world.actors import Actor
from testbed.world.build import build_world
from testbed.world.solids import NOTHING, Nearby

TRUTH_SEES_ABOVE = 0.1  # the `truth` tracker reports nothing when less of the target shows


@dataclass
class Exposure:
    number: int
    exposed: Exposed
    predicted: Box | None = None  # by the stack, for this instant, from what it had by then

    @property
    def frame(self) -> Frame:
        return self.exposed.frame


class Observer(Protocol):
    def on_frame(self, exposure: Exposure, answer: Answer | None) -> None: ...

    def on_tick(self, tick: Tick, now: Situation, setpoint: Setpoint, gaps: Gaps) -> None: ...


class Simulation:
    """`start` it with a stack, `step` until it has `ended`, and `finish`. An `oracle` adds the true boxes.

    An `offered` autopilot is for a stack that speaks MAVLink to it. Set `draws_ahead`, and each picture is drawn while
    the flight goes on, until it is needed. The results are the same, but a stack that is being timed would be slowed.
    """

    draws_ahead = False

    def __init__(self, scenario: Scenario, pictures: bool = True, oracle: bool = False, offered: bool = False) -> None:
        self.scenario = scenario = rigged(scenario)
        self.rig, self._oracle = Rig(scenario), oracle
        world = build_world(scenario)
        self.mission = brief(scenario, (world.home[0], world.home[1]), fall_m(scenario, world))
        self.wanted = wanted_in(scenario, world, pictures)
        self.stopwatch, self.t_us = Stopwatch(), 0
        self.ended: str | None = None  # completed or collision
        self.collision: Collision | None = None
        self._end_us = planned_rows(scenario.duration_s, scenario.controller.rate_hz) * scenario.controller.period_us
        self._frames, self._planned_frames = 0, planned_rows(scenario.duration_s, scenario.camera.fps)
        self._on_their_way: deque[tuple[Picture, Exposed]] = deque()  # the picture is without its image
        self._unanswered: deque[Exposure] = deque()
        self._setpoint, self._marked = Setpoint(), False
        with ExitStack() as parts:
            self.camera = parts.enter_context(closing(open_camera(scenario, world, pictures)))
            self.world = world = self.camera.world
            solids = NOTHING if world.own_level else world.scenery.solids  # there, AirSim draws the covers its own way
            heading = world.cast.route.yaw[0] + scenario.first_place()[1]
            self.drone = Drone(scenario, world.home, heading, solids, world.ground, world.place)
            parts.callback(self.drone.body.close)
            self._proximity = Proximity(self.drone.body, world, level_gap(self.camera))
            self.autopilot = parts.enter_context(closing(make_autopilot(scenario, self.drone, offered)))
            self._parts = parts.pop_all()

    def start(self, stack: Stack, observer: Observer | None = None) -> None:
        """Take off. The chase's clock starts when the drone hovers behind the target, and any first box is given."""
        self.stack, self._observer = stack, observer
        if self.wanted:
            stack.look_for(self.wanted)
        height_m = self.scenario.follow.height_m + self.scenario.target.altitude_m
        lower_m = float(self.world.ground.down_m(self.world.cast.route.points[0]))  # the target's ground, than home
        waiting = stack if isinstance(stack, Waiting) and stack.waits else None
        self.autopilot.launch(max(height_m - lower_m, height_m / 2), chase=not waiting)
        self._epoch_us = self.drone.t_us
        Nearby.rehearse()
        self._ranging = Ranging(self.scenario, self.camera, self.rig, stack, self.stopwatch)
        if waiting:
            self._hover(waiting)
        self._send_telemetry(self.rig)
        self._ranging.step(self.t_us, self.drone)
        self._film()
        self._observe(self._proximity.look(0.0))

    def _hover(self, stack: Waiting) -> None:
        """It ends when a frame is due, so that the camera keeps its pace into the chase."""
        camera, rig, frames = self.scenario.camera, Rig(self.scenario), 0
        self._proximity.look(0.0)  # its first call is slow
        for now_us in count(0, STEP_US):
            frame_due = now_us >= frames * 1e6 / camera.fps
            if frame_due and frames and stack.ready():
                break
            if now_us % self.scenario.controller.period_us == 0:
                self._send_telemetry(rig)
            if frame_due:
                exposed, stamp_s = self._capture(0, self.drone.t_us), now_us / 1e6 + rig.stamp_error_s(0)
                arrives_us = now_us + round(camera.latency_ms * 1000)
                self._on_their_way.append((Picture(-1, stamp_s, arrives_us, None), exposed))
                self._ranging.read_still(stamp_s, self.drone)
                frames += 1
            self._advance(now_us)
            self.drone.step(self.autopilot.motors())
        self._on_their_way = deque(
            (replace(each, stamp_s=each.stamp_s - now_us / 1e6, arrived_us=each.arrived_us - now_us), exposed)
            for each, exposed in self._on_their_way
        )
        self._epoch_us = self.drone.t_us
        self.drone.start_chase()
        stack.begin_chase(now_us)

    def step(self) -> None:
        """One control period."""
        self._command(self.stack.tick(self.t_us))
        with self.stopwatch("physics"):
            for _ in range(self.scenario.controller.period_us // STEP_US):
                self.drone.step(self.autopilot.motors())
                self.t_us += STEP_US
                self._ranging.step(self.t_us, self.drone)
                self._film()
                if collision := self._proximity.after_step(self.t_us / 1e6):
                    self.ended, self.collision = "collision", collision
                    break
            target = self._proximity.look(self.t_us / 1e6)
        if self._observer:
            with self.stopwatch("record"):
                self._observer.on_tick(self.tick, self.situation, self._setpoint, self._proximity.take_least())
        if not self.ended and self.t_us >= self._end_us:
            self.ended = "completed"
        self._send_telemetry(self.rig)
        self._observe(target)

    def finish(self) -> None:
        """After a whole flight the stack gets the time to take the last frames, though nothing flies on its answers."""
        until_us = self.t_us + round(self.scenario.camera.latency_ms * 1000) * (self.ended == "completed")
        self._send_pictures(until_us)
        self.stack.finish(until_us)
        self._report_frames([*self.stack.take_answers(), (self._frames, None)])

    def _command(self, setpoint: Setpoint | None) -> None:
        if setpoint:
            self._setpoint = setpoint
            with self.stopwatch("link"):
                self.autopilot.command(setpoint)

    def _send_telemetry(self, rig: Rig) -> None:
        with self.stopwatch("link"):
            state = self.autopilot.telemetry()
            state = replace(state, t_s=(round(state.t_s * 1e6) - self._epoch_us) / 1e6)
            self.stack.add_state(rig.reported(state))

    def _observe(self, target: Actor) -> None:
        with self.stopwatch("physics"):
            self.tick = measure_tick(self.t_us / 1e6, self.drone, target, self.camera.lens.real, self.autopilot)
        with self.stopwatch("estimator"):
            self.situation = self.stack.situation(self.t_us / 1e6)

    def _film(self) -> None:
        """Expose the frames that fall within the last physics step, and let the stack work up to now."""
        fps = self.scenario.camera.fps
        while self._frames < self._planned_frames and (t_us := round(self._frames * 1e6 / fps)) <= self.t_us:
            self._expose(t_us)
            self._advance(t_us)
            with self.stopwatch("estimator"):
                self.newest.predicted = self.stack.expected_box(t_us / 1e6)
        self._advance(self.t_us)
        self._report_frames(self.stack.take_answers())

    def _capture(self, t_us: int, drone_us: int) -> Exposed:
        """The operator marks the target in the first picture."""
        position, attitude, velocity, turn_rate = self.drone.camera_at(drone_us)
        with self.stopwatch("render"):
            exposed = self.camera.expose(t_us / 1e6, Pose(position, attitude), velocity, turn_rate)
        if not self.draws_ahead:
            self._developed(exposed)
        box, share = exposed.shown.box, exposed.shown.visible_share
        if not (self._marked or self.wanted):
            if box is None or share < TRUTH_SEES_ABOVE:
                raise BadInputError(
                    "The target does not show in the first frame, so there is nothing to follow. "
                    "Check camera.pitch_deg and camera.fov_deg against follow.distance_m and follow.height_m."
                )
            self.stack.designate(self.rig.first_box(box))
            self._marked = True
        return exposed

    def _developed(self, exposed: Exposed) -> Frame:
        with self.stopwatch("render"):
            return exposed.frame

    def _expose(self, t_us: int) -> None:
        exposed = self._capture(t_us, self._epoch_us + t_us)
        box, share = exposed.shown.box, exposed.shown.visible_share
        if not exposed.dropped:
            stamp_s, arrives_us = self.rig.timing(t_us)
            oracle = Track(box, share, share >= TRUTH_SEES_ABOVE) if self._oracle else None
            self._on_their_way.append((Picture(self._frames, stamp_s, arrives_us, None, oracle), exposed))
        self.newest = Exposure(self._frames, exposed)
        self._unanswered.append(self.newest)
        self._frames += 1

    def _advance(self, now_us: int) -> None:
        self._send_pictures(now_us)
        self._command(self.stack.advance(now_us))

    def _send_pictures(self, now_us: int) -> None:
        while self._on_their_way and self._on_their_way[0][0].arrived_us <= now_us:
            picture, exposed = self._on_their_way.popleft()
            self.stack.add_picture(replace(picture, image=self._developed(exposed).image))

    def _report_frames(self, answers: list[tuple[int, Answer | None]]) -> None:
        """An answer also settles the frames before it, which the camera dropped."""
        for number, answer in answers:
            while self._unanswered and self._unanswered[0].number <= number:
                exposure = self._unanswered.popleft()
                if self._observer:
                    with self.stopwatch("record"):
                        self._observer.on_frame(exposure, answer if exposure.number == number else None)

    def account(self, info: RunInfo, folder: Path) -> None:
        """However the flight ended: add to the record what is known only now."""
        info.parts["autopilot"] = self.autopilot.describe()
        info.collision, info.map = self.collision, self.world.outlines(self.drone.history[-1].position[:2])
        self.autopilot.keep_logs(folder)
        if self.wanted and self.wanted.picture is not None:
            write_picture(folder / PORTRAIT_NAME, self.wanted.picture)
        info.parts["rig as estimated"] = self.rig.beside_the_truth(self.stack.rig_errors(), self.t_us / 1e6)
        self.stack.account(info, folder)
        info.events.sort(key=lambda event: event["t_s"])

    def close(self) -> None:
        self._parts.close()
        self._observer = None  # it may refer back to us, which would keep a whole world alive until Python's rare sweep
