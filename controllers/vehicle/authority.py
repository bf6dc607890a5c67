"""Who flies a real vehicle. The operator's consent is needed to start, and a change of mode ends it for good."""

import math
from collections.abc import Callable
from typing import Literal

from testbed.controllers.types import Setpoint
from testbed.controllers.vehicle.clock import SLICE_S, Clock, patience
from testbed.controllers.vehicle.link import MavsdkLink
from testbed.core.errors import CouldNotFinishError

Consent = Literal["watch", "offer", "take-over", "take-off"]
STEADY_MODES = ("hold", "posctl", "altctl")  # any other may be a failsafe, a mission or a pilot's manoeuvre
USUALLY_SHORT_M = 0.8  # PX4 changes to hold mode NAV_MC_ALT_RAD below the height, and climbs the rest in that
CLIMBED_WITHIN_M = 0.5  # of that; a hold that comes sooner is the pilot's
CLIMB_WITHIN_S, SETTLE_WITHIN_S, SETTLED_MPS = 180.0, 10.0, 0.1
RESUMES_WITHIN_S = 2.0  # PX4 goes back to an offboard mode that it remembers as soon as it gets setpoints
BRAKE_S = 1.2  # longer than PX4's slowest heartbeat, so that a pilot who has just taken over is not overruled


class GaveWayError(Exception):
    """The pilot or a failsafe changed the mode."""


def _refuse(breach: str) -> None:
    if breach:
        raise CouldNotFinishError(f"Not taking over, as the vehicle is {breach}.")


class Authority:
    def __init__(self, link: MavsdkLink, consent: Consent, say: Callable[[str], None], clock: Clock) -> None:
        self._link, self._consent, self._say, self._sending = link, consent, say, False
        self._clock, self._invite_at_s = clock, math.inf
        link.wait_until(lambda: link.modes and link.in_air is not None, "the vehicle's mode and landed state")
        self._known = len(link.modes)
        if consent != "watch" and link.mode == "offboard":
            raise CouldNotFinishError("The vehicle is in offboard mode already, so something else may be flying it.")
        if consent == "take-off" and link.armed:
            raise CouldNotFinishError("--take-off needs a disarmed vehicle. For one in flight, use --take-over.")
        if consent == "take-over":
            self._check_steady()

    def _check_steady(self) -> None:
        link = self._link
        if not (link.armed and link.in_air):
            raise CouldNotFinishError("--take-over needs a vehicle in flight. To arm one, use --take-off.")
        if link.mode not in STEADY_MODES:
            raise CouldNotFinishError(f"Not taking over from {link.mode} mode. Use hold, position or altitude mode.")
        if link.monitor.failsafe:  # hold is also where a geofence stops it, and how most other failsafes begin
            raise CouldNotFinishError(
                f"Not taking over, as a failsafe has the vehicle in {link.mode} mode. Let the pilot clear it first."
            )

    def take_off(self, height_m: float) -> None:
        """Only with that consent. Returns when the vehicle holds at the height."""
        if self._consent != "take-off":
            return
        link = self._link
        short_m = link.parameter("NAV_MC_ALT_RAD") or USUALLY_SHORT_M
        link.wait_until(lambda: link.armable, "the vehicle to be armable")
        if link.armed or len(link.modes) > self._known:
            raise GaveWayError(link.mode)
        link.take_off(height_m)
        ground_m = self._own_height_m()
        link.wait_until(lambda: link.modes[self._known :] not in ([], ["hold"]), "the take-off")
        for _ in patience(CLIMB_WITHIN_S, self._clock.now):
            modes = link.modes[self._known :]
            since = modes[modes[0] == "hold" :]
            climbed = self._own_height_m() - ground_m > height_m - short_m - CLIMBED_WITHIN_M
            if since == ["takeoff", "hold"] and climbed and not link.monitor.failsafe:
                self._known += len(modes)
                self._settle()
                return
            if since != ["takeoff"]:
                raise GaveWayError(link.mode)
            self._clock.sleep(SLICE_S)
        raise CouldNotFinishError(f"The vehicle did not climb to {height_m:g} m.")

    def _settle(self) -> None:
        """The first picture must show the view that the vehicle still has when its box has been typed."""
        for _ in patience(SETTLE_WITHIN_S, self._clock.now):
            if abs(self._link.state().velocity[2]) < SETTLED_MPS or len(self._link.modes) > self._known:
                return
            self._clock.sleep(SLICE_S)

    def _own_height_m(self) -> float:
        """In the autopilot's frame, in which it climbs. Home may move meanwhile."""
        return float(-self._link.state().position[2] + self._link.origin[2])

    def begin(self, breach: str) -> None:
        """The target is being tracked: offer setpoints, or take over. `breach` says how it is outside the envelope."""
        if self._consent == "watch":
            return
        if self._consent != "offer":
            if len(self._link.modes) > self._known:
                raise GaveWayError(self._link.mode)
            self._check_steady()
            _refuse(breach)
        self._sending = True
        if self._consent == "offer":
            self._invite_at_s = self._clock.now() + RESUMES_WITHIN_S
        else:
            self._link.start_offboard()

    def _invite(self) -> None:
        """Only a switch that comes after the invitation is the pilot's consent."""
        if self.in_control:
            raise CouldNotFinishError(
                "The vehicle went into offboard mode before the pilot was asked, as PX4 does when it remembers that "
                "mode. Move the mode switch away from offboard, and start again."
            )
        if self._clock.now() > self._invite_at_s:
            self._invite_at_s = math.inf
            self._say("Switch the vehicle to offboard mode to follow, and to any other mode to end.")

    @property
    def in_control(self) -> bool:
        """Raises GaveWayError from the moment that offboard mode has been left, however briefly."""
        since = self._link.modes[self._known :]
        if not self._sending or "offboard" not in since:
            return False
        if later := since[since.index("offboard") + 1 :]:
            raise GaveWayError(later[0])
        return True

    def may_follow(self, breach: str) -> bool:
        """Whether the vehicle has been given to us in the air. It is refused if it is outside the envelope."""
        if given := self._invite_at_s == math.inf and self.in_control and bool(self._link.in_air):
            _refuse(breach)
        return given

    def send(self, setpoint: Setpoint) -> None:
        """Unless the vehicle is ours and in the air, all that it gets is a request to stand still."""
        if not self._sending:
            return
        if self._invite_at_s < math.inf:
            self._invite()
            setpoint = Setpoint()
        elif not (self.in_control and self._link.in_air):
            setpoint = Setpoint()
        self._link.send(setpoint)

    def hand_back(self) -> str:
        """Stop, and leave the vehicle in hold mode unless somebody else has it. Says how it was left."""
        link, self._invite_at_s = self._link, math.inf
        try:
            if not self.in_control:
                return f"The vehicle is in {link.mode} mode."
            for _ in patience(BRAKE_S, self._clock.now):
                self.send(Setpoint())
                self._clock.sleep(SLICE_S / 2)
            if self.in_control:
                link.hold()
            return "The vehicle is in hold mode."
        except GaveWayError:
            return f"The vehicle is in {link.mode} mode."
        except CouldNotFinishError as error:
            return f"Could not switch to hold mode, so the autopilot's failsafe for a lost link applies. {error}"
