"""`testbed replay`: play a record to a stack, judge what comes of it, and write the folder."""

import hashlib
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from testbed.controllers.vehicle.journal import CAMERA_NAME, DEPTH_NAME, Mapped, Steered, Taken
from testbed.core.errors import BadInputError
from testbed.core.plugins import nearest
from testbed.replay import departures, labelled
from testbed.replay.page import Replayed, flight_page
from testbed.replay.playing import RECORDED, Choice, make_player, play
from testbed.replay.record import Record
from testbed.replay.tables import BOX, TICK_COLUMNS, Tables, tables_of
from testbed.reports.evaluation_record import FORMAT, METRICS_NAME, evaluation_verdict
from testbed.reports.files import as_cell, plain, refuse_used, sole_use, write_json, write_text
from testbed.reports.measures import MEASURES, check
from testbed.tracker.labels import Boxes

CHECKABLE = departures.MEASURES | {name: MEASURES[name] for name in labelled.SCORES}


@dataclass(frozen=True)
class Request:
    record: Record
    out: Path
    choice: Choice = field(default_factory=Choice)
    labels: Boxes | None = None
    checks: dict[str, dict[str, float]] = field(default_factory=dict)


def replay(request: Request) -> dict[str, Any]:
    """Returns what `metrics.json` holds, which `testbed compare` reads as it does an evaluation's."""
    record, labels = request.record, request.labels
    _check_request(request)
    player, began_s = make_player(record, request.choice, labels), time.perf_counter()
    by_video = request.choice.tracker.name != RECORDED
    played = play(record.as_far_as(len(record.filmed if labels is None else labels)) if by_video else record, player)
    took_s, (end_s, until_s) = time.perf_counter() - began_s, (_end_s(each) for each in (record, played))
    unplayed = _first_unplayed(record, played)
    ends_early, (cut, name) = (
        unplayed is not None,
        ("depth", DEPTH_NAME) if unplayed is Mapped else ("video", CAMERA_NAME),
    )
    if ends_early and not played.each(Steered):
        raise BadInputError(f"{record.folder / name} is missing, cut or damaged before the flight's first command.")
    flown, replayed = tables_of(record), tables_of(played)
    found = departures.differences(flown, replayed, until_s if ends_early else end_s)
    extent = [f"The record is cut short at {end_s:.1f} s."] * (not record.ended)
    extent += [f"The replay ends with the {cut}, at {until_s:.1f} s of the flight's {end_s:.1f}."] * ends_early
    extent += [] if labels is None else [labelled.coverage(labels, replayed, end_s)]
    scores: dict[str, Any] = {"replay": found.scores()}
    scores |= {} if labels is None else labelled.label_scores(labels, replayed)
    scores, name = plain(scores), player.parts["tracker"].name
    checks = [check(scores, measure, bounds) | {"tracker": name} for measure, bounds in request.checks.items()]
    word, reason = evaluation_verdict({"checks": checks, "failures": {}})
    metrics = {
        **{
            "format": FORMAT,
            "verdict": word,
            "passed": word == "PASS",
            "reason": " ".join([reason.replace("evaluation", "replay"), *extent]),
        },
        **{"status": "completed", "checks": checks, "failures": {}, "bounds": request.checks},
        **{"benchmark": record.folder.resolve().name, "protocol": "replay", "latency_ms": None},
        "labels": None if labels is None else _digest(record, labels),
        "frames": len(replayed.frames) if labels is None else len(labels),
        **{"replayed_s": until_s, "flight_s": end_s, "cut_short": not record.ended},
        "real_time_factor": until_s / took_s,
        **{group: scores[group] for group in ("replay", "tracking") if group in scores},
        "flight": {} if labels is None else {"tracking": labelled.label_scores(labels, flown)["tracking"]},
        "departures": [asdict(each) for each in found.departures],
        "parts": {part: asdict(each) for part, each in player.parts.items()},
        "trackers": {name: scores | {"source": {"name": name, **player.parts["tracker"].options}}},
    }
    metrics = plain(metrics)
    with sole_use(request.out):
        refuse_used(request.out, "a replay")
        _write_tables(request.out, flown, replayed, found)
        _share_video(record, request.out)
        write_json(request.out / METRICS_NAME, metrics)
        page = flight_page(record, flown, Replayed(replayed, found, labels, metrics, CHECKABLE))
        write_text(request.out / "report.html", page)
    return dict(metrics)


def _first_unplayed(record: Record, played: Record) -> type | None:
    """The kind of the frame for want of which the replay ended early."""
    frames, done = ([type(each) for each in it.events if isinstance(each, Taken | Mapped)] for it in (record, played))
    return next(iter(frames[len(done) :]), None)


def _end_s(record: Record) -> float:
    return max((event.now_s for event in record.events if isinstance(event, Taken | Steered)), default=0.0)


def _check_request(request: Request) -> None:
    refuse_used(request.out, "a replay")
    if not request.record.each(Steered):
        ended = request.record.ended
        raise BadInputError(f"The flight ended before its first command. {ended.text if ended else ''}".strip())
    for name, bounds in request.checks.items():
        if not (scale := CHECKABLE.get(name)):
            raise BadInputError(f"--check: a replay has no score '{name}'. {nearest(name, CHECKABLE)}")
        if not scale.low <= bounds.get("min", scale.low) <= bounds.get("max", scale.high) <= scale.high:
            raise BadInputError(f"--check: {name} runs from {scale.low:g} to {scale.high:g}, with min below max.")
        if name in labelled.SCORES and request.labels is None:
            raise BadInputError(f"--check: {name} needs --labels.")


def _digest(record: Record, labels: Boxes) -> str:
    """Of the flight and its labels. Replays that differ in it did not take the same test."""
    stamps_s = [taken.stamp_s for taken in record.filmed]
    return hashlib.sha256(np.append(np.nan_to_num(labels), stamps_s).astype("<f8").tobytes()).hexdigest()[:16]


def _write_tables(out: Path, flown: Tables, replayed: Tables, found: departures.Differences) -> None:
    frames = replayed.frames[["t_s", "frame", *BOX, "confidence"]].join(flown.frames[BOX].add_prefix("flight_"))
    own = [name for name in TICK_COLUMNS if name.startswith(("t_s", "command", "gimbal", "target", "phase", "env"))]
    ticks = replayed.ticks[own].merge(flown.ticks[own].add_prefix("flight_"), left_on="t_s", right_on="flight_t_s")
    for name in ("phase", "envelope", "flight_phase", "flight_envelope"):
        ticks[name] = ticks[name].map(as_cell)
    for name, table in (("boxes", frames.assign(iou=found.iou)), ("commands", ticks.drop(columns="flight_t_s"))):
        write_text(out / f"{name}.csv", table.to_csv(index=False, float_format="%.4f", na_rep="nan"))


def _share_video(record: Record, out: Path) -> None:
    """So that the page finds it beside itself, without a copy. Failing that, the page shows the boxes alone."""
    for link in (os.link, os.symlink) if record.video else ():
        with suppress(OSError):
            return link((record.folder / CAMERA_NAME).resolve(), out / CAMERA_NAME)
    return None
