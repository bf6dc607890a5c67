"""What must hold of a real vehicle before it is flown. Parameters are only ever read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from testbed.controllers.vehicle.clock import SLICE_S, Clock
from testbed.controllers.vehicle.depth import Millimetres
from testbed.controllers.vehicle.depth_feed import DepthFeed
from testbed.controllers.vehicle.feed import Feed
from testbed.controllers.vehicle.link import MavsdkLink

Read = Callable[[str], float | None]  # a parameter, or None if the vehicle has no such one
SETTLE_S, MEASURE_S = 0.5, 2.0
LEAST_HZ = {"attitude": 20.0, "position": 20.0, "gimbal": 5.0, "camera": 10.0, "depth": 8.0}
LEAST_SHARE = 0.8  # of the camera's rate, where one was chosen
LONGEST_LOSS_S = 2.0
OVERRIDE_AUTO, OVERRIDE_OFFBOARD = 1, 2  # bits of COM_RC_OVERRIDE
EXCEPT_OFFBOARD = 4  # a bit of COM_RCL_EXCEPT
STICKS_IGNORED = 4  # COM_RC_IN_MODE
# By COM_OBL_RC_ACT.
SAFE_FAILSAFES = {3: "return home", 4: "land", 5: "hold"}
UNSAFE_FAILSAFES = dict.fromkeys((0, 1, 2), "obey the sticks wherever they rest, the throttle too")
UNSAFE_FAILSAFES |= dict.fromkeys((6, 7), "stop its motors in the air")
FASTER_LINK = "Use a wired link of 921600 baud, with MAV_n_RATE 0 and MAV_n_MODE 2 (onboard) for its port."
FASTER = {
    "attitude": FASTER_LINK,
    "position": FASTER_LINK,
    "gimbal": "Raise it in the gimbal's own settings, and set MAV_n_FORWARD to 1 for its port and this computer's.",
    "camera": "Choose a --size and --fps that the camera has, and shorten its exposure if the light is dim.",
    "depth": "Run the depth camera at 15 Hz or more. A frame that repeats the last one is not counted.",
}


@dataclass(frozen=True)
class Demands:
    pilot: bool = True  # without one, as in SITL, the sticks are not checked
    camera_hz: float | None = None


@dataclass(frozen=True)
class Findings:
    summary: str
    problems: list[str]  # each with its fix


def inspect(
    link: MavsdkLink, feed: Feed, depth: DepthFeed | None, clock: Clock, demands: Demands, gimbal: bool, takes_off: bool
) -> Findings:
    """The rates must have been asked for."""
    if (action := link.parameter("COM_OBL_RC_ACT")) is None:
        return Findings("", ["The vehicle does not tell COM_OBL_RC_ACT. It must run PX4, on a two-way link."])
    problems = list(failsafe_problems(int(action), link.parameter))
    rates_hz = _measure(link, feed, depth, clock, gimbal)
    if demands.pilot:
        problems += pilot_problems(link.parameter, link.monitor.has_pilot, takes_off)
    problems += rate_problems(rates_hz, demands.camera_hz)
    rates = ", ".join(f"{report} {rate_hz:.0f} Hz" for report, rate_hz in rates_hz.items())
    failsafe = (SAFE_FAILSAFES | UNSAFE_FAILSAFES).get(int(action), "do what is not known")
    summary = f"Measured {rates}. If the setpoints stop, the vehicle will {failsafe}."
    if depth:
        summary += f" {_readings(frame := depth.newest().millimetres)}"
        if not (frame.any() or link.in_air):  # in the air it may have nothing to see
            problems.append(
                "The depth camera reads nothing on the ground. Uncover it, or put something within its range."
            )
    return Findings(summary, problems)


def _readings(frame: Millimetres) -> str:
    """So that the operator can hold them against what is there."""
    if not len(metres := frame[frame > 0] / 1000):
        return "The depth camera reads nothing within its range."
    extent = f"from {metres.min():.2f} m to {metres.max():.2f} m, with a median of {np.median(metres):.2f} m"
    return f"The depth camera reads {len(metres) / frame.size:.0%} of its frame, {extent}."


def _measure(link: MavsdkLink, feed: Feed, depth: DepthFeed | None, clock: Clock, gimbal: bool) -> dict[str, float]:
    def counts_after(seconds: float) -> tuple[float, dict[str, int]]:
        for _ in range(round(seconds / SLICE_S)):
            clock.sleep(SLICE_S)
        counts = {report: link.monitor.counts[report] for report in ("attitude", "position", *["gimbal"] * gimbal)}
        counts |= {"camera": feed.count} if feed.live else {}
        return clock.now(), counts | ({"depth": depth.count} if depth else {})

    (began_s, before), (ended_s, after) = counts_after(SETTLE_S), counts_after(MEASURE_S)
    return {report: (after[report] - before[report]) / (ended_s - began_s) for report in after}


def failsafe_problems(action: int, read: Read) -> Iterator[str]:
    if action not in SAFE_FAILSAFES:
        yield (
            f"COM_OBL_RC_ACT is {action}: if this computer failed, the vehicle would "
            f"{UNSAFE_FAILSAFES.get(action, 'do what is not known')}. Set it to 5 (hold), as the scenarios do."
        )
    if (loss_s := read("COM_OF_LOSS_T")) is None or not loss_s <= LONGEST_LOSS_S:
        yield (
            f"COM_OF_LOSS_T is {_shown(loss_s)}: if this computer failed, the vehicle would fly on for that many "
            f"seconds. Set it to 1, or at most {LONGEST_LOSS_S:g}."
        )


def pilot_problems(read: Read, has_pilot: bool, takes_off: bool) -> Iterator[str]:
    needed = OVERRIDE_OFFBOARD | OVERRIDE_AUTO * takes_off
    override = read("COM_RC_OVERRIDE")
    if override is None and (speed := read("MAN_OVERRIDE_SPD")) is not None:  # its successor, from PX4 1.18
        if speed < 0:
            yield f"MAN_OVERRIDE_SPD is {speed:g}, so moving the sticks would not take control back. Set it to 1."
    elif int(override or 0) & needed != needed:
        yield f"COM_RC_OVERRIDE is {_shown(override)}, so moving the sticks would not take control back. Set it to 3."
    if (exceptions := int(read("COM_RCL_EXCEPT") or 0)) & EXCEPT_OFFBOARD:
        yield (
            f"COM_RCL_EXCEPT is {exceptions}, so the vehicle would follow on beyond the transmitter's reach. "
            f"Set it to {exceptions - EXCEPT_OFFBOARD}."
        )
    if read("COM_RC_IN_MODE") == STICKS_IGNORED:
        yield f"COM_RC_IN_MODE is {STICKS_IGNORED}, so the vehicle ignores all sticks. Set it to 3."
    elif not has_pilot:
        yield "The vehicle hears no transmitter or joystick. Switch it on. With a simulated vehicle, give --no-pilot."


def rate_problems(rates_hz: dict[str, float], camera_hz: float | None) -> Iterator[str]:
    least_hz = LEAST_HZ | {"camera": max(LEAST_HZ["camera"], LEAST_SHARE * (camera_hz or 0))}
    for report, rate_hz in rates_hz.items():
        if rate_hz + 1 / MEASURE_S < least_hz[report] - 0.01:  # the count may be one short
            yield f"The {report} comes at {rate_hz:.1f} Hz, and {least_hz[report]:g} are needed. {FASTER[report]}"


def _shown(value: float | None) -> str:
    return "unknown" if value is None else f"{value:g}"
