"""One flight of `testbed fly`, from the connection to the hand-back, with its log."""

import csv
import math
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from testbed.controllers.vehicle.authority import Authority, Consent, GaveWayError
from testbed.controllers.vehicle.clock import Clock
from testbed.controllers.vehicle.control_loop import PERIOD_S, ControlLoop, FlightPlan, Step
from testbed.controllers.vehicle.feed import Capture, Feed
from testbed.controllers.vehicle.link import MavsdkLink
from testbed.controllers.vehicle.preflight import inspect
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.types import Box, Image, Tracker

SAY_EVERY_S = 2.0
PLACE, BOX = ("north_m", "east_m", "down_m"), [f"box_{side}" for side in Box._fields]
TARGET, COMMAND = [f"target_{name}" for name in PLACE], [f"command_{axis}_mps" for axis in "xyz"]
COLUMNS = (
    *("t_s", "mode", "flown", "phase", *PLACE, "yaw_deg", *BOX, "confidence", "box_age_s"),
    *(*TARGET, "frame", *COMMAND, "envelope"),
)
Say = Callable[[str], None]


class Log:
    def __init__(self, path: Path, say: Say) -> None:
        self._file = path.open("x", newline="", encoding="utf-8", buffering=1)
        self._rows, self._say, self._said_s = csv.DictWriter(self._file, COLUMNS), say, -math.inf
        self._rows.writeheader()

    def add(self, step: Step) -> None:
        now, setpoint = step.now, step.setpoint
        seen, position, target = now.sighting, now.vehicle.position.tolist(), now.target.position.tolist()
        row: dict[str, object] = {"t_s": now.t_s, "mode": step.mode, "flown": int(step.flown), "phase": setpoint.phase}
        row |= {"yaw_deg": math.degrees(now.vehicle.yaw), "frame": setpoint.frame, "envelope": setpoint.envelope}
        row |= {"confidence": seen.confidence, "box_age_s": now.t_s - seen.t_s}
        groups = (PLACE, position), (BOX, seen.box or [math.nan] * 4), (TARGET, target), (COMMAND, setpoint.velocity)
        for names, values in groups:
            row.update(zip(names, values, strict=True))
        self._rows.writerow({name: f"{cell:.3f}" if isinstance(cell, float) else cell for name, cell in row.items()})
        if now.t_s - self._said_s >= SAY_EVERY_S:
            self._said_s = now.t_s
            self._say(
                f"{now.t_s:6.1f} s  {step.mode}, {'flying' if step.flown else 'not flying'}: {setpoint.phase}, "
                f"range {math.dist(position[:2], target[:2]):.1f} m, height {-position[2]:.1f} m"
            )

    def close(self) -> None:
        self._file.close()


def newest_picture(feed: Feed) -> Capture:
    if picture := feed.after():
        return picture
    raise BadInputError("The video has no frames.")


def _preflight(plan: FlightPlan, feed: Feed, link: MavsdkLink, consent: Consent, say: Say, clock: Clock) -> None:
    """Watching is never refused, so it shows on the bench what would be."""
    found = inspect(link, feed, clock, plan.demands, plan.mission.gimbal, consent == "take-off")
    problems = "".join(f"\n- {problem}" for problem in found.problems)
    if found.summary:
        say(found.summary)
    if problems and consent != "watch":
        raise CouldNotFinishError(f"Not taking control, and nothing on the vehicle was changed.{problems}")
    if problems:
        say(f"Watching only. It would refuse to take control:{problems}")


def fly_vehicle(
    plan: FlightPlan,
    feed: Feed,
    tracker: Tracker,
    designate: Callable[[Image], Box],
    link: MavsdkLink,
    consent: Consent,
    log_path: Path,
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
        authority = Authority(link, consent, say, clock)
        loop = parts.enter_context(closing(ControlLoop(plan, feed, tracker, link, clock)))
        log = parts.enter_context(closing(Log(log_path, say)))
        try:
            authority.take_off(plan.mission.height_m)
            first = newest_picture(feed)
            loop.designate(first, designate(first.image))
            if consent != "watch":
                parts.enter_context(clock.ending_if_frozen())
            loop.run(authority, log.add)
            ending = "The video has ended."
        except GaveWayError as mode:
            ending = f"Gave way to {mode} mode, and will not take over again."
        except KeyboardInterrupt:
            ending = "Stopped."
        finally:
            left = authority.hand_back()
            with suppress(CouldNotFinishError):
                link.release_gimbal()
            say(left)
    say(ending)
    say(loop.findings())
