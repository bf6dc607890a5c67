"""The tracker, the estimator and a follower on wall time, for a real camera and a real vehicle."""

import faulthandler
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from testbed.controllers.followers.learned import Policy
from testbed.controllers.pilot import Guard, Senses, ask
from testbed.controllers.registry import make_controller
from testbed.controllers.types import Mission, Setpoint, Sighting, Situation
from testbed.controllers.vehicle.authority import Authority
from testbed.controllers.vehicle.feed import Feed, Picture
from testbed.controllers.vehicle.link import WATCHDOG_S, MavsdkLink
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.types import Tracker

PERIOD_S = 0.02
FIND_WITHIN_S = 5.0
LINK_LOST_S = 3.0
FROZEN_S = 2.0
CLOCK_SAMPLES = 500
NO_RATES = "A real vehicle is flown by velocities only, since body rates and thrust pass by its speed and tilt limits."


@dataclass(frozen=True)
class Plan:
    mission: Mission  # in a frame with its origin at home
    controller: str
    options: dict[str, bool | int | float | str]
    camera_latency_s: float

    def __post_init__(self) -> None:
        """A policy that does not suit is refused here, before anything is armed."""
        if self.controller.endswith(".onnx"):
            policy = Policy(self.mission, Path(self.controller).expanduser())
            policy.check_rate(1 / PERIOD_S)
            if policy.interface.action == "rates":
                raise BadInputError(NO_RATES)


@dataclass(frozen=True)
class Step:
    """One control period, for the record."""

    now: Situation
    setpoint: Setpoint  # what the follower asks for
    flown: bool  # whether the vehicle is following it
    mode: str


@contextmanager
def ending_if_frozen() -> Iterator[None]:
    """End the process if Python stops running, as it does when a tracker hangs in native code with the GIL.

    No guard of ours could act then, while MAVSDK's own thread would go on repeating the last setpoint. Without the
    process the setpoints end, and the autopilot's failsafe takes over.
    """
    done = threading.Event()

    def postpone() -> None:
        while not done.is_set():
            faulthandler.dump_traceback_later(FROZEN_S, exit=True, file=2)
            done.wait(FROZEN_S / 10)
        faulthandler.cancel_dump_traceback_later()

    thread = threading.Thread(target=postpone, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class Follower:
    """Times are in seconds since it was made. The tracker runs beside the control loop, on the newest picture."""

    def __init__(self, plan: Plan, feed: Feed, tracker: Tracker, link: MavsdkLink) -> None:
        self._plan, self._feed, self._tracker, self._link = plan, feed, tracker, link
        self._began_s = time.monotonic()
        self._senses, self._sensing = Senses(plan.mission, PERIOD_S), threading.Lock()
        self._offsets_s: deque[float] = deque(maxlen=CLOCK_SAMPLES)
        self._stopping, self._stopped = threading.Event(), threading.Event()
        self._tracking: threading.Thread | None = None
        self._error: Exception | None = None

    def _now_s(self) -> float:
        return time.monotonic() - self._began_s

    def run(self, first: Picture, authority: Authority, record: Callable[[Step], None]) -> None:
        """The tracker has been given its box in `first`. Returns when a video ends."""
        self._listen()
        self._tracking = threading.Thread(target=self._track, args=(first,), daemon=True)
        self._tracking.start()
        self._feed.play()
        try:
            self._steer(authority, record)
        finally:
            self._stopping.set()
        if self._error:
            raise self._error

    def close(self) -> None:
        """A thread that is still in native code when Python ends can abort the process."""
        if self._tracking:
            self._tracking.join(LINK_LOST_S)

    def _steer(self, authority: Authority, record: Callable[[Step], None]) -> None:
        plan, guard, begun, flown = self._plan, Guard(self._plan.mission), False, False
        controller = make_controller(plan.controller, plan.mission, plan.options)
        last_s = self._now_s()
        while not self._stopped.wait(PERIOD_S - self._now_s() % PERIOD_S):
            stale_s = self._listen()
            if authority.in_control and not flown:  # afresh, as what it planned until now was never flown
                self._link.take_gimbal()
                controller, flown = make_controller(plan.controller, plan.mission, plan.options), True
            now_s = self._now_s()
            with self._sensing:
                found = self._senses.estimator.target(now_s) is not None
                now = replace(self._senses.situation(now_s), dt_s=max(now_s - last_s, 1e-3)) if found else None
                silent = self._senses.tracker_silent(now_s)
            last_s = now_s
            if now is None:
                if not begun and now_s > FIND_WITHIN_S:
                    raise CouldNotFinishError("The tracker does not find the target. Check the box.")
                authority.send(Setpoint())
            elif not begun:
                authority.begin()
                begun = True
            else:
                wanted = ask(controller, plan.controller, now)
                setpoint = guard.check(wanted and self._within_speed(wanted), now, silent or stale_s > WATCHDOG_S)
                authority.send(setpoint)
                record(Step(now, setpoint, flown, self._link.mode))

    def _within_speed(self, setpoint: Setpoint) -> Setpoint:
        """The built-in followers keep to the limit by themselves; another may not."""
        if setpoint.frame == "rates":
            raise CouldNotFinishError(NO_RATES)
        x, y, z = setpoint.velocity
        share = self._plan.mission.max_speed_mps / max(math.hypot(x, y), 1e-9)
        if share > 0.999:
            return setpoint
        return replace(setpoint, velocity=(x * share, y * share, z), acceleration=(0.0, 0.0, 0.0), limited=True)

    def _listen(self) -> float:
        """Take in the newest telemetry, and return how long ago it came."""
        state, heard_s = self._link.state(), self._link.heard_at - self._began_s
        if (stale_s := self._now_s() - heard_s) > LINK_LOST_S:
            raise CouldNotFinishError(f"No telemetry from the vehicle for {LINK_LOST_S:g} s.")
        # The message that was least delayed tells best how the autopilot's clock stands to ours.
        self._offsets_s.append(heard_s - state.t_s)
        with self._sensing:
            self._senses.add_state(replace(state, t_s=state.t_s + min(self._offsets_s)))
        return stale_s

    def _track(self, first: Picture) -> None:
        picture: Picture | None = first
        try:
            while not self._stopping.is_set() and (picture := self._feed.after(picture)):
                t_s = picture.arrived_s - self._began_s - self._plan.camera_latency_s
                with self._sensing:
                    hint = self._senses.estimator.expect(t_s)
                track = self._tracker.track(picture.image, hint)
                with self._sensing:
                    sighting = Sighting(t_s, track.box if track.visible else None, track.confidence)
                    self._senses.add_sighting(sighting, self._now_s())
        except Exception as error:  # raised again by `run`
            self._error = error
        finally:
            self._stopped.set()
