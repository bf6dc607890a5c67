"""`report.html`: one offline page about a run, for an engineer deciding whether to fly."""

import shlex
from collections import Counter
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from testbed.reports.boxes import latest
from testbed.reports.charts import PALETTE, Line, line_chart, svg_points
from testbed.reports.files import plain
from testbed.reports.following import station_of
from testbed.reports.measures import MEASURES, describe_check
from testbed.reports.pages import render
from testbed.reports.record import VIDEO_NAME, Run
from testbed.reports.sight import Sight, padded, sight_of
from testbed.reports.thumbnails import close_up, thumbnails
from testbed.reports.verdict import verdict
from testbed.reports.video import COLOURS
from testbed.tracker.labels import has_box

MAX_THUMBNAILS = 60  # each costs a seek; further losses show their boxes alone
MAP_POINTS = 3000
BOX_COLOURS = {name: "#{:02x}{:02x}{:02x}".format(*rgb) for name, rgb in COLOURS.items()}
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
    return render(
        "run.html",
        info=run.info,
        flown_s=run.flown_s,
        metrics=metrics,
        verdict=verdict(metrics),
        checks=[{**result, "words": describe_check(result)} for result in metrics["checks"]],
        video=VIDEO_NAME if has_video else None,
        colours=BOX_COLOURS,
        views=VIEWS,
        palette=PALETTE,
        map=_map(run),
        events=run.info.events,
        losses=_illustrated(run, sight, metrics["losses"], has_video),
        causes=causes.most_common(),
        charts=_charts(metrics),
        delays=_delays(run),
        stages=_stages(run),
        command=shlex.join(run.info.command),
        data=_timeline(run, sight) | {"losses": metrics["losses"], "events": plain(run.info.events)},
    )


def _rounded(values: ArrayLike, decimals: int) -> list[Any]:
    """For JSON, where short numbers keep a long run's page small."""
    numbers = np.asarray(values, float).round(decimals)
    known = np.isfinite(numbers)
    spelled = np.where(known, numbers, 0) if decimals else np.where(known, numbers, 0).clip(-1e9, 1e9).astype(int)
    objects = spelled.astype(object)
    objects[~known] = None
    return list(objects.tolist())


def _timeline(run: Run, sight: Sight) -> dict[str, Any]:
    """Everything that scrubs, with a value for each stored frame."""
    info, station, count = run.info, station_of(run), len(run.frames)
    stands = latest(run.frames["tracked"].to_numpy())
    ticks = (np.arange(count) * info.control_hz / info.fps + 1e-6).astype(int).clip(max=run.planned_ticks - 1)

    def flown(column: str) -> Any:
        return padded(run.flight[column], run.planned_ticks, np.nan)[ticks]

    states = (run.flight["mode"] + " · " + run.flight["phase"]).astype("category")
    return {
        "fps": info.fps,
        "frames": count,
        "planned": run.planned_frames,
        "size": [info.width, info.height],
        "colours": BOX_COLOURS,
        "band_m": info.distance_m / 2,
        "overlap": _rounded(np.where(sight.counted, sight.errors.iou, np.nan)[:count], 2),
        "confidence": _rounded(run.frames["confidence"].to_numpy()[stands], 2),
        "visible": _rounded(np.where(has_box(sight.truth), sight.visible_share, np.nan)[:count], 2),
        "range_error": _rounded(station.range_error_m[ticks], 1),
        "following": _rounded(station.following[ticks], 0),
        "limited": _rounded(flown("limited"), 0),
        "state": padded(states.cat.codes, run.planned_ticks, -1)[ticks].tolist(),
        "states": states.cat.categories.tolist(),
        "boxes": {
            name: _rounded(boxes.T, 0)
            for name, boxes in (
                ("truth", sight.truth[:count]),
                ("predicted", sight.predicted[:count]),
                ("tracked", sight.boxes[stands]),
            )
        },
        # The map's x is east and its y is south.
        "drone": [_rounded(flown("east_m"), 1), _rounded(-flown("north_m"), 1)],
        "target": [_rounded(flown("target_east_m"), 1), _rounded(-flown("target_north_m"), 1)],
    }


def _map(run: Run) -> dict[str, Any] | None:
    """In metres, north up, and 4:3 around both paths."""
    flight = run.flight
    drone, target = (flight[[f"{p}east_m", f"{p}north_m"]].to_numpy() * [1, -1] for p in ("", "target_"))
    both = np.vstack([drone, target])
    both = both[np.isfinite(both).all(axis=1)]
    if not len(both):
        return None
    low, high = both.min(axis=0), both.max(axis=0)
    size = np.array([4, 3]) * max(((high - low) / [4, 3]).max() * 1.25, 10)
    corner = (low + high - size) / 2
    stride = 1 + len(flight) // MAP_POINTS

    def outlines(kind: str) -> list[str]:
        shapes = [np.array(shape) for shape in run.info.map.get(kind, [])]
        return [svg_points(shape[:, 1], -shape[:, 0]) for shape in shapes if len(shape)]

    decade = 10 ** np.floor(np.log10(size[0] / 5))
    return {
        "view": [*corner.tolist(), *size.tolist()],
        "scale_m": max(step * decade for step in (1, 2, 5) if step * decade <= size[0] / 5),
        "roads": outlines("roads"),
        "buildings": outlines("buildings"),
        "drone": svg_points(*np.vstack([drone[::stride], drone[-1]]).T),
        "target": svg_points(*np.vstack([target[::stride], target[-1]]).T),
    }


def _illustrated(run: Run, sight: Sight, losses: list[dict[str, Any]], has_video: bool) -> list[dict[str, Any]]:
    stands = latest(padded(run.frames["tracked"], run.planned_frames, False))
    shown = []
    for loss in losses:
        boxes = {"truth": sight.truth[loss["frame"]], "tracked": sight.boxes[stands[loss["frame"]]]}
        crop = close_up(np.array(list(boxes.values())), run.info.width, run.info.height)
        shown.append({**loss, "crop": crop, "boxes": {name: box for name, box in boxes.items() if has_box(box)}})
    longest = sorted(shown, key=lambda loss: loss["start_s"] - loss["end_s"])[:MAX_THUMBNAILS]
    crops = {loss["frame"]: loss["crop"] for loss in longest}
    pictures = thumbnails(run.folder / VIDEO_NAME, run.info.fps, crops) if has_video and crops else {}
    return [{**loss, "picture": pictures.get(loss["frame"])} for loss in shown]


def _charts(metrics: dict[str, Any]) -> list[Markup]:
    def label(title: str, group: str, key: str) -> str:
        return f"{MEASURES[f'{group}.{key}'].show(metrics[group][key])}  {title}"

    curves = metrics["curves"]
    charts = [
        line_chart(kind, [Line(label(t, view, key), curves[kind][view], colour) for view, (t, colour) in VIEWS.items()])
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
