"""The onboard stack between a real camera and a real vehicle."""

import math
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace

from testbed.controllers.followers.learned import Policy
from testbed.controllers.registry import make_controller
from testbed.controllers.stack import OnboardStack
from testbed.controllers.types import Controller, Cue, Mission, RangeReading, Setpoint, Sighting, Situation
from testbed.controllers.vehicle.authority import Authority
from testbed.controllers.vehicle.clock import Clock
from testbed.controllers.vehicle.depth import depth_frame
from testbed.controllers.vehicle.depth_feed import DepthCapture, DepthFeed
from testbed.controllers.vehicle.feed import SILENCE_S, Capture, Feed
from testbed.controllers.vehicle.journal import Asked, HandedOver, Heard, Mapped, Part, Ranged, Seen, Steered, Taken
from testbed.controllers.vehicle.link import MavsdkLink
from testbed.controllers.vehicle.preflight import Demands
from testbed.controllers.vehicle.recorder import Recorder, Say
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.geometry import to_euler
from testbed.tracker.types import Box, Tracker

PERIOD_S = 0.02
FIND_WITHIN_S = 5.0
LINK_LOST_S = 3.0
# A report that is this much older than the attitude is not paired with it. The stack predicts between a gimbal's.
OUT_OF_STEP_S = {"position": 0.2, "gimbal": 0.5}
CLOCK_SAMPLES = 500
NO_RATES = "A real vehicle is flown by velocities only, since body rates and thrust pass by its speed and tilt limits."


@dataclass(frozen=True)
class FlightPlan:
    mission: Mission  # in a frame with its origin at home
    controller: str
    options: dict[str, bool | int | float | str]
    camera_latency_s: float
    demands: Demands
    tracker: Part = field(default_factory=lambda: Part("ossl"))  # for the record
    video: bool = True
    range_finder: bool = True  # whether to use one, if the vehicle has it
    depth: DepthFeed | None = None  # the mission's depth camera

    def __post_init__(self) -> None:
        """A controller that does not suit is refused here, before anything is armed."""
        if isinstance(policy := self.new_controller(), Policy):
            policy.check_rate(1 / PERIOD_S)
            if policy.interface.action == "rates":
                raise BadInputError(NO_RATES)

    def new_controller(self) -> Controller:
        return make_controller(self.controller, self.mission, self.options)


class ControlLoop:
    """Times are in seconds since `run`. The tracker works beside the loop, on the newest picture.

    Each call of the stack is noted under the lock that it is made under, so the journal has them in their real order.
    Depth frames are mapped by the loop itself, so the map never changes while the controller is being asked.
    """

    def __init__(
        self, plan: FlightPlan, feed: Feed, tracker: Tracker, link: MavsdkLink, clock: Clock, recorder: Recorder
    ) -> None:
        self._plan, self._feed, self._link, self._clock, self._recorder = plan, feed, link, clock, recorder
        self._stack = OnboardStack(plan.mission, PERIOD_S, tracker, plan.new_controller(), plan.controller)
        self._estimating = threading.Lock()
        self._offsets_s: deque[float] = deque(maxlen=CLOCK_SAMPLES)
        self._tracking: Future[None] | None = None
        self._stopping, self._began_s = False, clock.now()
        self._ranged: RangeReading | None = None
        self._mapped: DepthCapture | None = None

    def now_s(self) -> float:
        return self._clock.now() - self._began_s

    def _stamp_s(self, capture: Capture) -> float:
        return capture.arrived_s - self._began_s - self._plan.camera_latency_s

    def designate(self, first: Capture, box: Box) -> None:
        self._began_s = self._clock.now()
        self._stack.designate(box)
        self._stack.track(first.image, self._take(first))

    def _take(self, capture: Capture) -> Cue:
        self._last, cue = capture, self._stack.cue(self._stamp_s(capture))
        video_s = self._recorder.film(capture.image, capture.arrived_s - self._began_s)
        self._recorder.note(Taken(self.now_s(), cue.stamp_s, capture.number, cue.first, video_s))
        return cue

    def run(self, authority: Authority, show: Callable[[Situation, Steered], None], say: Say) -> None:
        """Returns when a video ends."""
        self._listen()
        self._tracking = tracking = self._clock.repeat(self._track_next)
        self._feed.play()
        stack, begun, flown, find_by_s = self._stack, False, False, self.now_s() + FIND_WITHIN_S
        warned = ""
        while not tracking.done():
            self._clock.sleep(PERIOD_S - self.now_s() % PERIOD_S)
            self._listen()
            if (warning := self._warning()) != warned:
                say(warned := warning)
            with self._estimating:
                now_s = self.now_s()
                now = stack.situation(now_s) if stack.estimator.target(now_s) else None
                self._recorder.note(Asked(now_s))
            if now is None:
                if now_s > find_by_s:
                    raise CouldNotFinishError("The tracker does not find the target. Check the box.")
            elif not begun:
                authority.begin(stack.breach())
                begun = True
            elif not flown and authority.may_follow(stack.breach()):
                self._link.take_gimbal()
                stack.hand_to(self._plan.new_controller())  # afresh, as what it planned until now was never flown
                self._recorder.note(HandedOver(now_s))
                flown = True
            else:
                if (setpoint := stack.steer(now)).frame == "rates":
                    raise CouldNotFinishError(NO_RATES)
                authority.send(setpoint if flown else Setpoint())
                steered = Steered(self.now_s(), setpoint, flown, self._link.mode, tuple(now.target.position.tolist()))
                with self._estimating:
                    if flown:
                        stack.add_command(setpoint, steered.now_s)
                    self._recorder.note(steered, now)
                show(now, steered)
        tracking.result()

    def _warning(self) -> str:
        if (metres := self._stack.carried.metres) is None:
            return ""
        return (
            f"The range finder went on reading {metres:.1f} m while the height changed, so it sees a part of the "
            "vehicle, a load or dirt. Those readings are ignored, and the floor may not be above the real ground."
        )

    def findings(self) -> str:
        """What the flight has shown of the rig, in the terms of the next one's options."""
        found, mission = self._stack.findings(), self._plan.mission
        (late_ms, sigma_ms), (error_deg, sigma_deg) = found["stamp_error_ms"], found["mount_pitch_deg"]
        pitch_deg = math.degrees(to_euler(mission.mount)[1]) - error_deg
        latency_ms = self._plan.camera_latency_s * 1000 + late_ms
        pitch = "a pitch on the gimbal of" if mission.gimbal else "--pitch-deg"
        latency = f"--camera-latency-ms {latency_ms:.0f} (± {sigma_ms:.0f})"
        (focal_error, focal_sigma), lens = found["focal_error_percent"], mission.camera
        focal_px = lens.focal_px / (1 + focal_error / 100)
        fov = f"--fov-deg {math.degrees(2 * math.atan(lens.width / 2 / focal_px)):.1f}"
        focal = f"a focal length of {focal_px:.0f} px (± {focal_px * focal_sigma / 100:.0f}), which is {fov}"
        estimated = f"Estimated in flight: {latency}, {pitch} {pitch_deg:.1f} (± {sigma_deg:.1f}), and {focal}."
        return f"{estimated} {self._warning()}".strip()

    def close(self) -> None:
        """A thread that is still in native code when Python ends can abort the process."""
        self._stopping = True
        wait([self._tracking] if self._tracking else [], LINK_LOST_S)

    def _listen(self) -> None:
        """Take in the newest telemetry, and then the depth that it places."""
        state, heard_s = self._link.state(), self._link.heard_at - self._began_s
        monitor = self._link.monitor
        report, oldest_at = min(monitor.heard_at.items(), key=lambda each: each[1])
        if self._clock.now() - oldest_at > LINK_LOST_S:
            raise CouldNotFinishError(f"No telemetry from the vehicle for {LINK_LOST_S:g} s: its {report} is missing.")
        behind_s = {report: self._link.heard_at - at for report, at in monitor.heard_at.items()}
        if self._offsets_s and any(behind_s.get(report, 0) > most_s for report, most_s in OUT_OF_STEP_S.items()):
            return  # MAVSDK goes on giving the last one, so the stack would not see it grow old
        # The message that was least delayed tells best how the autopilot's clock stands to ours.
        self._offsets_s.append(heard_s - state.t_s)
        offset_s, reading = min(self._offsets_s), monitor.range
        with self._estimating:
            self._stack.add_state(state := replace(state, t_s=state.t_s + offset_s))
            self._recorder.note(Heard.of(state, self.now_s(), bool(self._link.in_air)))
            if self._plan.mission.range_finder and reading and reading is not self._ranged:
                self._ranged, reading = reading, replace(reading, t_s=reading.t_s + offset_s)
                self._stack.add_range(reading)
                self._recorder.note(Ranged(self.now_s(), reading))
        if self._plan.depth:
            self._map(self._plan.depth.newest())

    def _map(self, capture: DepthCapture) -> None:
        stamp_s = capture.exposed_s - self._began_s
        if self.now_s() - stamp_s > SILENCE_S:
            raise CouldNotFinishError(f"No new frame from the depth camera for {SILENCE_S:g} s.")
        if capture is not self._mapped:
            self._mapped, frame = capture, depth_frame(stamp_s, capture.millimetres)
            with self._estimating:
                self._stack.add_depth(frame)
                self._recorder.note(Mapped(self.now_s(), stamp_s), capture.millimetres)

    def _track_next(self) -> bool:
        if self._stopping or not (capture := self._feed.after(self._last)):
            return False
        with self._estimating:
            cue = self._take(capture)
        track, flow = self._stack.track(capture.image, cue)
        with self._estimating:
            self._stack.add_sighting(Sighting.of(track, cue.stamp_s, flow), now_s := self.now_s())
            self._recorder.note(Seen(now_s, track, flow))
        return True
