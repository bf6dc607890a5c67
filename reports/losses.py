"""When the tracker or the follower lost the target, and what the record suggests as the cause."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from statistics import mode
from typing import Literal

import numpy as np
import pandas as pd

from testbed.reports.boxes import Floats, Mask, latest
from testbed.reports.following import Station
from testbed.reports.links import Break, Chain
from testbed.reports.record import Run
from testbed.reports.sight import OCCLUDED_BELOW, Sight, spans

SHORTEST_S = 0.3  # a shorter slip is a dip on the timeline
JOINED_WITHIN_S = 0.5
BEFORE_S, AFTER_S = 0.7, 0.3  # the evidence is read from this window around the start of a loss
LOOK_ALIKE_IOU = 0.3
BLURRED_SHARE = 0.25  # of the target's shorter side
DARK_BRIGHTNESS = 40.0
KNOCK_ON_S = 1.0  # a follow loss that starts this soon after a tracking loss ends still belongs to it
TRACED = 9  # moments, each of which stands for an equal share of a mean error
OF_FOLLOWING = ("follow.following", "follow.success", "follow.in_view", "follow.longest_gap_s")
GAPS = {
    "follow.least_clearance_m": "clearance_m",
    "follow.least_target_distance_m": "target_gap_m",
    "follow.least_person_distance_m": "person_gap_m",
}

Finding = tuple[str, str]  # a cause, and the evidence for it


@dataclass(frozen=True)
class Loss:
    kind: Literal["tracking", "following"]
    symptom: str
    start_s: float
    end_s: float
    recovered: bool
    frame: int  # the one that shows it best
    cause: str
    evidence: list[str]  # for the cause first, then whatever else was against it
    first_break: Break | None


def find_losses(run: Run, sight: Sight, station: Station) -> list[Loss]:
    """In order of time. Hidden frames neither start nor end a tracking loss."""
    fps, control_hz = run.info.fps, run.info.control_hz
    missed = (sight.counted & ~sight.on_target)[: len(run.frames)]
    lost = missed[latest(sight.counted)[: len(run.frames)]]
    chain = None if run.frames.empty or run.flight.empty else Chain(run, sight, station)
    tracking = []
    for start, stop in _episodes(lost, missed, fps):
        first_misses = start + np.flatnonzero(missed[start:stop])[: 1 + round(fps)]
        symptom = "box off the target" if sight.answered[first_misses].mean() > 0.5 else "no box"
        findings = _tracking_findings(run, start, stop)
        broke = chain.of_tracking(start / fps) if chain else None
        tracking.append(_loss(run, "tracking", symptom, start / fps, stop / fps, stop < len(lost), findings, broke))
    following = []
    astray = ~station.following[: len(run.flight)]
    for start, stop in _episodes(astray, astray, control_hz):
        start_s, end_s = start / control_hz, stop / control_hz
        findings = [
            ("tracker lost", f"The tracker had been off the target since {loss.start_s:.1f} s.")
            for loss in tracking
            if loss.start_s + SHORTEST_S < start_s <= loss.end_s + KNOCK_ON_S
        ] + _following_findings(run, sight, station, start)
        recovered, broke = stop < len(run.flight), chain.of_following(start_s) if chain else None
        following.append(_loss(run, "following", "not following", start_s, end_s, recovered, findings, broke))
    return sorted(tracking + following, key=lambda loss: loss.start_s)


def first_break(run: Run, sight: Sight, station: Station, losses: list[Loss], failed: Collection[str]) -> Break | None:
    """Behind a run's failure, which need not have a loss. `failed` names the checks that it missed."""
    if run.frames.empty or run.flight.empty or run.status not in ("completed", "collision"):
        return None
    chain = Chain(run, sight, station)
    following, tracking = ([each for each in losses if each.kind == kind] for kind in ("following", "tracking"))
    if run.status == "collision":
        return next((each.first_break for each in following if not each.recovered), None) or chain.of_collision()
    for among, names in ((following, OF_FOLLOWING), (tracking, ("tracking.", "occlusion."))):
        if among and any(name.startswith(names) for name in failed):
            return max(among, key=lambda each: each.end_s - each.start_s).first_break
    for name, errors_m, trace in (
        ("follow.range_rmse_m", station.range_error_m, chain.of_range),
        ("follow.height_rmse_m", station.height_error_m, chain.of_height),
    ):
        if name in failed:
            return _most_to_blame(np.nan_to_num(errors_m) ** 2, trace, run.info.control_hz)
    for name, column in GAPS.items():
        if name in failed and run.flight[column].notna().any():
            return chain.of_near_miss(run.flight[column].to_numpy())
    return None


def _most_to_blame(harm: Floats, trace: Callable[[float], Break], rate_hz: float) -> Break:
    """Of a mean error. Its peak is often a moment's lag, on top of a steady error that does most of the harm."""
    ticks = np.searchsorted(harm.cumsum(), (np.arange(TRACED) + 0.5) / TRACED * harm.sum())
    breaks = [trace(int(tick) / rate_hz) for tick in sorted(ticks, key=lambda tick: -harm[tick])]
    link = mode(each.link for each in breaks)
    return next(each for each in breaks if each.link == link)


def _episodes(lost: Mask, missed: Mask, rate_hz: float) -> list[tuple[int, int]]:
    """The stretches of `lost` that hold enough `missed` rows."""
    joined: list[tuple[int, int]] = []
    for start, stop in spans(lost):
        near = joined and start - joined[-1][1] < JOINED_WITHIN_S * rate_hz
        joined.append((joined.pop()[0] if near else start, stop))
    return [(start, stop) for start, stop in joined if missed[start:stop].sum() >= SHORTEST_S * rate_hz]


def _loss(
    run: Run,
    kind: Literal["tracking", "following"],
    symptom: str,
    start_s: float,
    end_s: float,
    recovered: bool,
    findings: list[Finding],
    first_break: Break | None,
) -> Loss:
    frame = max(0, min(round((start_s + SHORTEST_S / 2) * run.info.fps), len(run.frames) - 1))
    cause = findings[0][0] if findings else "unexplained"
    evidence = [text for _, text in findings] or ["Nothing in the record stands out at that moment."]
    return Loss(kind, symptom, start_s, end_s, recovered, frame, cause, evidence, first_break)


def _around(row: int, rate_hz: float) -> slice:
    return slice(max(0, row - round(BEFORE_S * rate_hz)), row + 1 + round(AFTER_S * rate_hz))


def _tracking_findings(run: Run, start: int, stop: int) -> list[Finding]:
    """The most telling first: what happened at that moment goes before what holds for the whole scene."""
    near = run.frames.iloc[_around(start, run.info.fps)]
    first_second = run.frames.iloc[start : min(stop, start + 1 + round(run.info.fps))]
    in_picture = near[near["truth_width"] > 0]
    searching = run.info.start == "search" and start == 0
    found = [("not found", "There was no first box, and the target had not been found.")] * searching
    if (~(first_second["truth_width"] > 0)).iloc[: 1 + round(SHORTEST_S * run.info.fps)].mean() > 0.5:
        found += _at_limit(run, start / run.info.fps)
        found.append(("left the picture", "The target was outside the picture."))
    elif not first_second["tracked"].any():
        dropped = first_second["dropped"].mean() > 0.5
        found.append(("no frames", "The camera dropped the frames.") if dropped else ("no result", "No result came."))
    if (first_second["other_iou"] > LOOK_ALIKE_IOU).sum() > first_second["tracked"].sum() / 2:
        found.append(("look-alike", f"The box was on another actor (overlap {first_second['other_iou'].max():.2f})."))
    if (least := in_picture["visible_share"].min()) < OCCLUDED_BELOW:
        how = "wholly hidden" if least == 0 else f"as little as {least:.0%} visible"
        found.append(("occlusion", f"The target was {how}."))
    return found + _picture_findings(in_picture)


def _picture_findings(near: pd.DataFrame) -> list[Finding]:
    found = []
    side_px = near[["truth_width", "truth_height"]].min(axis=1).median()
    if (blur_px := near["blur_px"].max()) > BLURRED_SHARE * side_px:
        found.append(("blur", f"Motion blur reached {blur_px:.0f} px on a target {side_px:.0f} px across."))
    for attribute, cause, text in (
        ("fast_motion", "fast motion", "The target moved fast in the picture."),
        ("low_resolution", "small target", f"The target was {side_px:.0f} px across."),
        ("illumination_variation", "light change", "The light on the target changed."),
        ("viewpoint_change", "viewpoint change", "The target turned against the camera."),
    ):
        if near[attribute].mean() > 0.3:
            found.append((cause, text))
    if near["low_light"].mean() > 0.5 or near["brightness"].mean() < DARK_BRIGHTNESS:
        found.append(("dark", f"The picture's mean brightness was {near['brightness'].mean():.0f} of 255."))
    return found


def _at_limit(run: Run, t_s: float) -> list[Finding]:
    tick = round(t_s * run.info.control_hz)
    share = run.flight["limited"].iloc[_around(tick, run.info.control_hz)].mean()
    text = f"The drone was at a speed, acceleration or tilt limit for {share:.0%} of that second."
    return [("controller at its limit", text)] if share > 0.5 else []


def _following_findings(run: Run, sight: Sight, station: Station, tick: int) -> list[Finding]:
    info, t_s = run.info, tick / run.info.control_hz
    found = []
    if (mode := run.flight["mode"].iloc[tick]) != "offboard":
        found.append(("autopilot took over", f"The autopilot was in {mode} mode."))
    if sight.hidden[_around(round(t_s * info.fps), info.fps)].any():
        found.append(("occlusion", "The target was wholly hidden."))
    found += _at_limit(run, t_s)
    if not station.in_view[tick]:
        found.append(("left the picture", "The target's centre was outside the picture."))
    for name, error_m, wanted_m, words in (
        ("range", station.range_error_m[tick], info.distance_m, ("too close", "too far")),
        ("height", station.height_error_m[tick], info.height_m, ("too low", "too high")),
    ):
        if np.abs(error_m) > abs(wanted_m) / 2:
            text = f"The {name} passed {wanted_m + error_m:.1f} m, where {wanted_m:g} m is wanted."
            found.append((words[bool(error_m > 0)], text))
    return found
