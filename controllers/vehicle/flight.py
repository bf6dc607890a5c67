"""One flight of `testbed fly`, from the connection to the hand-back, with its record."""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from testbed.controllers.envelope import accel_at_tilt_mps2
from testbed.controllers.registry import describe_controller
from testbed.controllers.types import Situation
from testbed.controllers.vehicle.authority import Authority, Consent, GaveWayError
from testbed.controllers.vehicle.clock import Clock
from testbed.controllers.vehicle.control_loop import PERIOD_S, ControlLoop, FlightPlan
from testbed.controllers.vehicle.feed import Capture, Feed
from testbed.controllers.vehicle.journal import Ended, Header, Part, Steered
from testbed.controllers.vehicle.link import MavsdkLink
from testbed.controllers.vehicle.preflight import inspect
from testbed.controllers.vehicle.recorder import Recorder, Say
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.machine import describe_machine
from testbed.tracker.types import Box, Image, Tracker

SAY_EVERY_S = 2.0
# What a scenario of the flight needs of the vehicle.
RECORDED = ("MPC_XY_VEL_MAX", "MPC_Z_VEL_MAX_UP", "MPC_Z_VEL_MAX_DN", "MPC_TILTMAX_AIR", "COM_OBL_RC_ACT")


class Progress:
    def __init__(self, say: Say) -> None:
        self._say, self._said_s = say, -math.inf

    def show(self, now: Situation, steered: Steered) -> None:
        if now.t_s - self._said_s >= SAY_EVERY_S:
            self._said_s, position = now.t_s, now.vehicle.position.tolist()
            acting = f", envelope: {names}" if (names := steered.setpoint.envelope) else ""
            self._say(
                f"{now.t_s:6.1f} s  {steered.mode}, {'flying' if steered.flown else 'not flying'}: "
                f"{steered.setpoint.phase}, range {math.dist(position[:2], steered.target[:2]):.1f} m, "
                f"height {-position[2]:.1f} m{acting}"
            )


def newest_picture(feed: Feed) -> Capture:
    if picture := feed.after():
        return picture
    raise BadInputError("The video has no frames.")


def _preflight(plan: FlightPlan, feed: Feed, link: MavsdkLink, consent: Consent, say: Say, clock: Clock) -> None:
    """Watching is never refused, so it shows on the bench what would be."""
    found = inspect(link, feed, plan.depth, clock, plan.demands, plan.mission.gimbal, consent == "take-off")
    problems = "".join(f"\n- {problem}" for problem in found.problems)
    if found.summary:
        say(found.summary)
    if problems and consent != "watch":
        raise CouldNotFinishError(f"Not taking control, and nothing on the vehicle was changed.{problems}")
    if problems:
        say(f"Watching only. It would refuse to take control:{problems}")


def _with_range_finder(plan: FlightPlan, link: MavsdkLink, say: Say) -> FlightPlan:
    if not (plan.range_finder and (found := link.monitor.range_finder)):
        return plan
    say(f"Using the vehicle's downward range finder, which reaches {found.range_m:g} m.")
    return replace(plan, mission=replace(plan.mission, range_finder=found))


def _within_its_tilt(plan: FlightPlan, link: MavsdkLink) -> FlightPlan:
    """Among obstacles it counts on its limit of acceleration to brake."""
    if not plan.depth or (tilt_deg := link.parameter("MPC_TILTMAX_AIR")) is None:
        return plan
    most_mps2 = min(plan.mission.max_accel_mps2, accel_at_tilt_mps2(tilt_deg))
    return replace(plan, mission=replace(plan.mission, max_accel_mps2=most_mps2))


def _header(plan: FlightPlan, link: MavsdkLink, consent: Consent) -> Header:
    return Header(
        mission=plan.mission,
        period_s=PERIOD_S,
        camera_latency_s=plan.camera_latency_s,
        tracker=plan.tracker,
        controller=Part(plan.controller, plan.options, describe_controller(plan.new_controller())),
        consent=consent,
        parameters={name: value for name in RECORDED if (value := link.parameter(name)) is not None},
        began=datetime.now().astimezone().isoformat(" ", "seconds"),
        depth=plan.depth.part if plan.depth else None,
        machine=describe_machine(),
    )


def fly_vehicle(
    plan: FlightPlan,
    feed: Feed,
    tracker: Tracker,
    designate: Callable[[Image], Box | None],  # None asks for another picture
    link: MavsdkLink,
    consent: Consent,
    folder: Path,
    say: Say,
    clock: Clock,
) -> None:
    """However it ends, the vehicle is handed back first. A pilot's or a failsafe's taking over is a normal end."""
    with ExitStack() as parts:
        link.find_vehicle(plan.mission.gimbal)
        link.request_rates(1 / PERIOD_S)
        link.start_monitor(1 / PERIOD_S)
        _preflight(plan, feed, link, consent, say, clock)
        link.measure_from_home()
        plan = _within_its_tilt(_with_range_finder(plan, link, say), link)
        header = _header(plan, link, consent)
        authority = Authority(link, consent, say, clock)
        recorder = parts.enter_context(closing(Recorder(folder, header, plan.video, say)))
        loop = parts.enter_context(closing(ControlLoop(plan, feed, tracker, link, clock, recorder)))
        ending, failed = "It broke off.", False
        try:
            authority.take_off(plan.mission.height_m)
            first = newest_picture(feed)
            while not (box := designate(first.image)):
                first = feed.after(first) or first
            loop.designate(first, box)
            if consent != "watch":
                parts.enter_context(clock.ending_if_frozen())
            loop.run(authority, Progress(say).show, say)
            ending = "The video has ended."
        except GaveWayError as mode:
            ending = f"Gave way to {mode} mode, and will not take over again."
        except KeyboardInterrupt:
            ending = "Stopped."
        except Exception as error:
            ending, failed = str(error), True
            raise
        finally:
            ended_s, left = loop.now_s(), authority.hand_back()
            with suppress(CouldNotFinishError):
                link.release_gimbal()
            say(left)
            recorder.note(Ended(ended_s, f"{ending} {left}", failed, loop.findings()))
    say(ending)
    say(loop.findings())
    if recorder.left_out:
        say(f"{recorder.left_out} pictures are not in the video, as this computer or its disk could not keep up.")
