"""The onboard stack between a real camera and a real vehicle."""

import math
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace

from testbed.controllers.followers.learned import Policy
from testbed.controllers.registry import make_controller
from testbed.controllers.stack import OnboardStack
from testbed.controllers.types import Controller, Mission, Setpoint, Sighting, Situation
from testbed.controllers.vehicle.authority import Authority
from testbed.controllers.vehicle.clock import Clock
from testbed.controllers.vehicle.feed import Capture, Feed
from testbed.controllers.vehicle.link import MavsdkLink
from testbed.controllers.vehicle.preflight import Demands
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.geometry import to_euler
from testbed.tracker.types import Box, Tracker

PERIOD_S = 0.02
FIND_WITHIN_S = 5.0
LINK_LOST_S = 3.0
OUT_OF_STEP_S = 0.2  # a position or a gimbal's report that is this much older than the attitude is not paired with it
CLOCK_SAMPLES = 500
NO_RATES = "A real vehicle is flown by velocities only, since body rates and thrust pass by its speed and tilt limits."


@dataclass(frozen=True)
class FlightPlan:
    mission: Mission  # in a frame with its origin at home
    controller: str
    options: dict[str, bool | int | float | str]
    camera_latency_s: float
    demands: Demands

    def __post_init__(self) -> None:
        """A controller that does not suit is refused here, before anything is armed."""
        if isinstance(policy := self.new_controller(), Policy):
            policy.check_rate(1 / PERIOD_S)
            if policy.interface.action == "rates":
                raise BadInputError(NO_RATES)

    def new_controller(self) -> Controller:
        return make_controller(self.controller, self.mission, self.options)


@dataclass(frozen=True)
class Step:
    """One control period, for the record."""

    now: Situation
    setpoint: Setpoint  # what the stack asks for
    flown: bool  # whether the vehicle is following it
    mode: str


class ControlLoop:
    """Times are in seconds since `run`. The tracker works beside the loop, on the newest picture."""

    def __init__(self, plan: FlightPlan, feed: Feed, tracker: Tracker, link: MavsdkLink, clock: Clock) -> None:
        self._plan, self._feed, self._link, self._clock = plan, feed, link, clock
        self._stack = OnboardStack(plan.mission, PERIOD_S, tracker, plan.new_controller(), plan.controller)
        self._estimating = threading.Lock()
        self._offsets_s: deque[float] = deque(maxlen=CLOCK_SAMPLES)
        self._tracking: Future[None] | None = None
        self._stopping = False

    def _now_s(self) -> float:
        return self._clock.now() - self._began_s

    def _stamp_s(self, capture: Capture) -> float:
        return capture.arrived_s - self._began_s - self._plan.camera_latency_s

    def designate(self, first: Capture, box: Box) -> None:
        self._last, self._began_s = first, self._clock.now()
        self._stack.designate(box)
        self._stack.track(first.image, self._stack.cue(self._stamp_s(first)))

    def run(self, authority: Authority, record: Callable[[Step], None]) -> None:
        """Returns when a video ends."""
        self._listen()
        self._tracking = tracking = self._clock.repeat(self._track_next)
        self._feed.play()
        stack, begun, flown, find_by_s = self._stack, False, False, self._now_s() + FIND_WITHIN_S
        while not tracking.done():
            self._clock.sleep(PERIOD_S - self._now_s() % PERIOD_S)
            self._listen()
            with self._estimating:
                now_s = self._now_s()
                now = stack.situation(now_s) if stack.estimator.target(now_s) else None
            if now is None:
                if now_s > find_by_s:
                    raise CouldNotFinishError("The tracker does not find the target. Check the box.")
            elif not begun:
                authority.begin(stack.breach())
                begun = True
            elif not flown and authority.may_follow(stack.breach()):
                self._link.take_gimbal()
                stack.hand_to(self._plan.new_controller())  # afresh, as what it planned until now was never flown
                flown = True
            else:
                if (setpoint := stack.steer(now)).frame == "rates":
                    raise CouldNotFinishError(NO_RATES)
                authority.send(setpoint if flown else Setpoint())
                if flown:
                    stack.add_command(setpoint, self._now_s())
                record(Step(now, setpoint, flown, self._link.mode))
        tracking.result()

    def findings(self) -> str:
        """What the flight has shown of the rig, in the terms of the next one's options."""
        found, mission = self._stack.findings(), self._plan.mission
        (late_ms, sigma_ms), (error_deg, sigma_deg) = found["stamp_error_ms"], found["mount_pitch_deg"]
        pitch_deg = math.degrees(to_euler(mission.mount)[1]) - error_deg
        latency_ms = self._plan.camera_latency_s * 1000 + late_ms
        pitch = "a pitch on the gimbal of" if mission.gimbal else "--pitch-deg"
        latency = f"--camera-latency-ms {latency_ms:.0f} (± {sigma_ms:.0f})"
        return f"Estimated in flight: {latency}, {pitch} {pitch_deg:.1f} (± {sigma_deg:.1f})."

    def close(self) -> None:
        """A thread that is still in native code when Python ends can abort the process."""
        self._stopping = True
        wait([self._tracking] if self._tracking else [], LINK_LOST_S)

    def _listen(self) -> None:
        """Take in the newest telemetry."""
        state, heard_s = self._link.state(), self._link.heard_at - self._began_s
        report, oldest_at = min(self._link.monitor.heard_at.items(), key=lambda each: each[1])
        if self._clock.now() - oldest_at > LINK_LOST_S:
            raise CouldNotFinishError(f"No telemetry from the vehicle for {LINK_LOST_S:g} s: its {report} is missing.")
        if self._offsets_s and self._link.heard_at - oldest_at > OUT_OF_STEP_S:
            return  # MAVSDK goes on giving the last one, so the stack would not see it grow old
        # The message that was least delayed tells best how the autopilot's clock stands to ours.
        self._offsets_s.append(heard_s - state.t_s)
        with self._estimating:
            self._stack.add_state(replace(state, t_s=state.t_s + min(self._offsets_s)))

    def _track_next(self) -> bool:
        if self._stopping or not (capture := self._feed.after(self._last)):
            return False
        with self._estimating:
            self._last, cue = capture, self._stack.cue(self._stamp_s(capture))
        track, flow = self._stack.track(capture.image, cue)
        with self._estimating:
            self._stack.add_sighting(Sighting.of(track, cue.stamp_s, flow), self._now_s())
        return True
