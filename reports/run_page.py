"""`report.html`: one offline page about a run, for an engineer deciding whether to fly."""

import math
import shlex
from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np
from markupsafe import Markup

from testbed.reports.boxes import latest
from testbed.reports.charts import PALETTE, Line, line_chart
from testbed.reports.explanation_page import explanation_view
from testbed.reports.files import plain
from testbed.reports.measures import MEASURES
from testbed.reports.obstacles import in_words
from testbed.reports.pages import render
from testbed.reports.record import VIDEO_NAME, Run
from testbed.reports.rows import Collision
from testbed.reports.run_player import BOX_COLOURS, map_of, timeline_of
from testbed.reports.run_scores import as_flown, check_rows, score_rows
from testbed.reports.sight import Sight, padded, sight_of
from testbed.reports.thumbnails import close_up, thumbnails
from testbed.reports.verdict import verdict
from testbed.tracker.labels import has_box

MAX_THUMBNAILS = 60  # each costs a seek; further losses show their boxes alone
VIEWS = {
    "tracking": ("Raw", PALETTE[0]),
    "latency_aware": ("Delayed", PALETTE[6]),
    "pvt": ("Pixel forecaster", PALETTE[3]),
    "compensated": ("Compensated", PALETTE[1]),
}


def run_page(run: Run, metrics: dict[str, Any]) -> str:
    sight, video = sight_of(run), run.folder / VIDEO_NAME
    has_video = video.is_file() and video.stat().st_size > 0
    causes: Counter[str] = Counter(loss["cause"] for loss in metrics["losses"])
    longest_first = sorted(metrics["losses"], key=lambda loss: loss["start_s"] - loss["end_s"])
    collision, flown = _collision(run), as_flown(run, metrics)
    events, miss = in_words(run.info.events), metrics["nearest_miss"]
    miss = miss and miss | {"title": _missed(miss), "crop": (0, 0, run.info.width, run.info.height)}
    return render(
        "run.html",
        info=run.info,
        flown_s=run.flown_s,
        metrics=metrics,
        verdict=verdict(metrics),
        checks=check_rows(metrics),
        explanation=explanation_view(run, metrics),
        flown=flown,
        scores=score_rows(flown, metrics),
        video=VIDEO_NAME if has_video else None,
        colours=BOX_COLOURS,
        views=VIEWS,
        palette=PALETTE,
        map=map_of(run.flight, run.info.map),
        events=events,
        miss=miss and _illustrated(run, sight, [miss], has_video)[0],
        losses=sorted(_illustrated(run, sight, longest_first, has_video), key=lambda loss: loss["start_s"]),
        collision=collision and _illustrated(run, sight, [collision], has_video)[0],
        causes=causes.most_common(),
        charts=_charts(metrics),
        delays=_delays(run),
        stages=_stages(run),
        command=shlex.join(run.info.command),
        data=timeline_of(run, sight)
        | plain({"losses": metrics["losses"], "events": events, "collision": collision, "miss": miss}),
    )


def _missed(miss: dict[str, Any]) -> str:
    return f"Nearest miss: {miss['clearance_m']:.2f} m from {miss['what'] or 'something'}"


def _collision(run: Run) -> dict[str, Any] | None:
    if run.status != "collision" or run.flight.empty or run.frames.empty:
        return None
    last = run.flight.iloc[-1]
    # Format 1 did not store what was hit, and its last tick is the nearest that it comes to where.
    hit = run.info.collision or Collision(what="something", **last[["t_s", "north_m", "east_m", "down_m"]])
    return {
        **asdict(hit),
        "title": f"Collision with {hit.what}",
        "frame": len(run.frames) - 1,
        "speed_mps": math.hypot(*last[["north_mps", "east_mps", "down_mps"]]),
        "crop": (0, 0, run.info.width, run.info.height),
    }


def _illustrated(run: Run, sight: Sight, cards: list[dict[str, Any]], has_video: bool) -> list[dict[str, Any]]:
    """Each card with the boxes of its frame and, for the first few, a picture. `crop` is a close-up unless given."""
    stands = latest(padded(run.frames["tracked"], run.planned_frames, False))
    shown = []
    for card in cards:
        boxes = {"truth": sight.truth[card["frame"]], "tracked": sight.boxes[stands[card["frame"]]]}
        crop = close_up(np.array(list(boxes.values())), run.info.width, run.info.height)
        shown.append({"crop": crop, **card, "boxes": {name: box for name, box in boxes.items() if has_box(box)}})
    crops = {card["frame"]: card["crop"] for card in shown[:MAX_THUMBNAILS]}
    pictures = thumbnails(run.folder / VIDEO_NAME, run.info.fps, crops) if has_video and crops else {}
    return [{**card, "picture": pictures.get(card["frame"])} for card in shown]


def _charts(metrics: dict[str, Any]) -> list[Markup]:
    def label(title: str, group: str, key: str) -> str:
        return f"{MEASURES[f'{group}.{key}'].show(metrics[group][key])}  {title}"

    if not (curves := metrics["curves"]):
        return []
    views = {view: each for view, each in VIEWS.items() if view in curves["success"]}
    charts = [
        line_chart(kind, [Line(label(t, view, key), curves[kind][view], colour) for view, (t, colour) in views.items()])
        for kind, key in (("success", "auc"), ("precision", "dp20"))
    ]
    over_slack = [
        Line(label("Delayed AUC, mean", "latency_aware", "m_auc"), curves["over_slack"]["auc"], PALETTE[6]),
        Line(
            label("Delayed precision, mean", "latency_aware", "m_dp"), curves["over_slack"]["dp20"], PALETTE[6], "7 4"
        ),
    ]
    return [*charts, line_chart("over_slack", over_slack)]


def _delays(run: Run) -> list[tuple[str, float]]:
    """Means, so that the parts add up."""
    taken = run.frames[run.frames["tracked"]].dropna(subset=["started_s", "tracker_ms", "available_s"])
    if taken.empty:
        return []
    before_ms = 1000 * (taken["started_s"] - taken["t_s"]).mean()
    camera_ms = min(run.info.camera_latency_ms, before_ms)
    tracker_ms = taken["tracker_ms"].mean()
    parts = {
        "Camera": camera_ms,
        "Waiting for a busy tracker": before_ms - camera_ms,
        "Tracker": tracker_ms,
        "Link to the controller": 1000 * (taken["available_s"] - taken["started_s"]).mean() - tracker_ms,
    }
    return [(name, max(0.0, float(ms))) for name, ms in parts.items()]


def _stages(run: Run) -> list[tuple[str, float]]:
    """Wall-clock milliseconds a frame."""
    if not len(run.frames) or not run.info.stage_wall_s:
        return []
    stages = sorted(run.info.stage_wall_s.items(), key=lambda stage: -stage[1])
    rest_s = run.info.wall_s - sum(run.info.stage_wall_s.values())
    stages += [("the rest", rest_s)] if rest_s > 0.005 * run.info.wall_s else []
    return [(name, 1000 * seconds / len(run.frames)) for name, seconds in stages]
