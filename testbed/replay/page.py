"""The page of a real flight, or of a replay beside it. Everything on it is the stack's own estimate."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from testbed.controllers.vehicle.journal import CAMERA_NAME
from testbed.replay.departures import Differences
from testbed.replay.record import Record
from testbed.replay.tables import COMMAND, Tables
from testbed.reports.boxes import compare, latest
from testbed.reports.measures import Measure, describe_check, look_up
from testbed.reports.obstacles import in_words, prevented
from testbed.reports.pages import render
from testbed.reports.run_player import BOX_COLOURS, map_of, rounded
from testbed.reports.sight import padded, spans
from testbed.reports.space_player import space_of
from testbed.tracker.labels import Boxes, has_box

SHORTEST_LOSS_S, MOST_LISTED = 0.3, 200
FPS = (5, 60)  # between which the timeline steps at the tracker's rate


@dataclass(frozen=True)
class Replayed:
    tables: Tables
    differences: Differences
    labels: Boxes | None
    metrics: dict[str, Any]
    measures: dict[str, Measure]


def outcome(record: Record) -> tuple[str, str]:
    if not (ended := record.ended):
        return "CUT SHORT", "The record has no end: the power was cut, the process was killed, or it is still flying."
    return "BROKE OFF" if ended.failed else "RECORDED", ended.text


def figures(record: Record, tables: Tables) -> dict[str, str]:
    """What can be told without the truth."""
    frames, ticks, mission = tables.frames.iloc[1:].dropna(subset="answered_s"), tables.ticks, record.header.mission
    if len(frames) < 2 or len(ticks) < 2:
        return {}
    flown, took_ms = ticks[ticks["flown"]], 1000 * (frames["answered_s"] - frames["t_s"])
    range_error_m = math.sqrt(((_range_m(flown) - mission.distance_m) ** 2).mean()) if len(flown) else None
    return {
        "Flown by the stack": f"{np.ptp(flown['t_s']) if len(flown) else 0:.1f} s",
        "Time with a box": f"{_share_with_a_box(tables):.1%}",
        "Range error as estimated, RMS": "n/a" if range_error_m is None else f"{range_error_m:.2f} m",
        "The envelope acted": f"{(ticks['envelope'] != '').mean():.1%}",
        **({"Collision prevention acted": f"{prevented(flown).mean():.1%}"} if mission.depth and len(flown) else {}),
        "Tracker's time, median and worst": f"{took_ms.median():.0f}, {took_ms.max():.0f} ms",
        "Longest control period": f"{1000 * ticks['t_s'].diff().max():.0f} ms",
    }


def _share_with_a_box(tables: Tables) -> float:
    """An answer stands until the next, unless a pause follows it."""
    answered = tables.frames.dropna(subset="answered_s")
    t_s = answered["answered_s"].to_numpy()
    stands = answered["left"].notna() & ~np.isin(t_s, [start_s for start_s, _ in tables.unanswered])
    return float(np.average(stands, weights=np.diff(t_s, append=max(tables.ticks["t_s"].max(), t_s[-1]))))


def flight_page(record: Record, flown: Tables, replayed: Replayed | None = None) -> str:
    header, data = record.header, _timeline(record, flown, replayed) if len(flown.ticks) else None
    parts = {"tracker": asdict(header.tracker), "controller": asdict(header.controller)}
    parts |= {"depth camera": asdict(header.depth)} if header.depth else {}
    titles = [("tracked", "tracker in flight")]
    values: dict[str, Any] = {"verdict": outcome(record), "tiles": figures(record, flown), "checks": [], "scores": []}
    if replayed:
        metrics, measures = replayed.metrics, replayed.measures
        parts |= {f"replayed {part}": each for part, each in metrics["parts"].items()}
        titles += [("predicted", "replay"), *[("truth", "label")] * (replayed.labels is not None)]
        values["verdict"] = metrics["verdict"], metrics["reason"]
        values["checks"] = [result | describe_check(result, measures) for result in metrics["checks"]]
        values["scores"] = [
            (name, measure.title, measure.show(value), measure.show(look_up(metrics["flight"], name)))
            for name, measure in measures.items()
            if (value := look_up(metrics, name)) is not None
        ]
    return render(
        "flight.html",
        name=record.folder.resolve().name,
        header=header,
        is_replay=bool(replayed),
        ending=outcome(record)[1],
        findings=record.ended.findings if record.ended else "",
        left_out=int((flown.frames["frame"] < 0).sum()) if record.video else 0,
        parts=parts,
        data=data,
        most_listed=MOST_LISTED,
        map=map_of(flown.ticks, {}) if data else None,
        video=CAMERA_NAME if record.video else None,
        colours=BOX_COLOURS,
        box_titles=titles,
        **values,
    )


def _range_m(ticks: pd.DataFrame) -> Any:
    return np.asarray(np.hypot(ticks["target_north_m"] - ticks["north_m"], ticks["target_east_m"] - ticks["east_m"]))


def _timeline(record: Record, flown: Tables, replayed: Replayed | None) -> dict[str, Any]:
    """The player steps evenly, and the flight did not. Each step has the picture that the video then shows."""
    frames, ticks, mission = flown.frames, flown.ticks, record.header.mission
    fps = round(float(np.clip(np.nan_to_num(1 / max(frames["t_s"].diff().median(), 1e-3), nan=FPS[0]), *FPS)))
    count = math.ceil(ticks["t_s"].iloc[-1] * fps) + 1
    t_s = (np.arange(count) + 0.5) / fps
    shown_s = np.maximum.accumulate(frames["video_s"].fillna(frames["t_s"]).to_numpy())
    row = (np.searchsorted(shown_s, t_s, "right") - 1).clip(0)
    row = latest(frames["frame"].to_numpy() >= 0)[row] if record.video else row
    tick = (np.searchsorted(ticks["t_s"], t_s, "right") - 1).clip(0)

    def step_of(start_s: float, is_picture: bool) -> int:
        """The first that shows the picture which was taken then."""
        at_s = shown_s[np.searchsorted(frames["t_s"], start_s)] if is_picture else start_s
        return min(int(np.searchsorted(t_s, at_s)), count - 1)

    def of_ticks(values: Any, decimals: int = 1) -> list[Any]:
        return rounded(padded(values, len(ticks), np.nan)[tick], decimals)

    def of_frames(values: Any, decimals: int) -> list[Any]:
        return rounded(padded(values, len(frames), np.nan)[row].T, decimals)

    silent = np.any([t_s < 0, *((t_s > start_s) & (t_s < end_s) for start_s, end_s in flown.unanswered)], axis=0)
    states = ticks["mode"] + " · " + ticks["phase"] + (" · " + ticks["envelope"]).where(ticks["envelope"] != "", "")
    states, boxes = states.astype("category"), {"tracked": of_frames(flown.boxes, 0)}
    data = {
        **{"fps": fps, "frames": count, "planned": count, "bare": True, "colours": BOX_COLOURS, "boxes": boxes},
        "size": [mission.camera.width, mission.camera.height],
        "video_frame": frames["frame"].to_numpy()[row].tolist() if record.video else None,
        "confidence": rounded(np.where(silent, np.nan, frames["confidence"].to_numpy()[row]), 2),
        "range": of_ticks(_range_m(ticks)),
        "wanted_range_m": mission.distance_m,
        "height": of_ticks(-ticks["down_m"]),
        "beneath": of_ticks(ticks["beneath_m"]) if mission.range_finder else None,
        "speed": of_ticks(ticks["speed_mps"]),
        "asked": of_ticks(np.hypot(ticks[COMMAND[0]], ticks[COMMAND[1]])),
        "flown": of_ticks(ticks["flown"], 0),
        "limited": of_ticks(ticks["envelope"] != "", 0),
        "state": states.cat.codes.to_numpy()[tick].tolist(),
        "states": states.cat.categories.tolist(),
        "drone": [of_ticks(ticks["east_m"]), of_ticks(-ticks["north_m"])],
        "target": [of_ticks(ticks["target_east_m"]), of_ticks(-ticks["target_north_m"])],
        "events": in_words(_events(ticks)),
        **space_of(record.folder, ticks, tick),
    }
    losses = _without_a_box(flown)
    if replayed:
        found, own = replayed.differences, replayed.tables.boxes
        boxes["predicted"] = of_frames(own, 0)
        data |= {"agreement": of_frames(found.iou, 2), "difference": of_ticks(found.command_mps, 2)}
        if replayed.labels is not None:
            labels = padded(replayed.labels, len(frames) + 1, np.nan)[frames["frame"]]  # -1 is the row of NaN
            overlap = np.where(has_box(labels), compare(labels, padded(own, len(frames), np.nan)).iou, np.nan)
            boxes["truth"], data["overlap"] = of_frames(labels, 0), of_frames(overlap, 2)
        losses = [
            {**asdict(each), "symptom": f"the {each.what} departs", "cause": each.text} for each in found.departures
        ]
    for loss in losses:
        loss["step"] = step_of(loss["start_s"], loss["what"] == "box")
        loss["end_s"] = max(loss["end_s"], loss["start_s"] + 1 / fps)
    return data | {"losses": losses}


def _without_a_box(tables: Tables) -> list[dict[str, Any]]:
    frames, losses = tables.frames, []
    for first, stop in spans(~has_box(tables.boxes) & frames["answered_s"].notna().to_numpy()):
        start_s, end_s = frames["t_s"][first], frames["t_s"][stop] if stop < len(frames) else tables.ticks["t_s"].max()
        if end_s - start_s >= SHORTEST_LOSS_S:
            times = {"start_s": float(start_s), "end_s": float(end_s), "frame": int(frames["frame"][first])}
            losses.append({"what": "box", "symptom": "no box", "cause": "it saw no target", **times})
    for start_s, end_s in tables.unanswered:
        held = frames["t_s"].le((start_s + end_s) / 2) & ~frames["answered_s"].le(start_s)
        cause = "the tracker gave no answer" if held.any() else "no picture reached the tracker"
        times = {"start_s": start_s, "end_s": end_s, "frame": -1}
        losses.append({"what": "pause", "symptom": "no box", "cause": cause, **times})
    return sorted(losses, key=lambda loss: loss["start_s"])


def _events(ticks: pd.DataFrame) -> list[dict[str, Any]]:
    texts = {
        "autopilot": ticks["mode"],
        "controller": ticks["phase"].replace("coast", "follow"),
        "the stack": ticks["flown"].map({True: "flies", False: "watches"}),
    }
    events = [
        {"t_s": float(ticks["t_s"][row]), "text": f"{who}: {values[row]}"}
        for who, values in texts.items()
        for row in np.flatnonzero(values != values.shift())[1:]
    ]
    return sorted(events, key=lambda event: event["t_s"])
