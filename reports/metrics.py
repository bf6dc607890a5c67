"""`metrics.json`: every score of a stored run, and the verdict. docs/metrics.md has the definitions."""

from dataclasses import asdict
from typing import Any

import numpy as np

from testbed.reports import format_1
from testbed.reports.boxes import Curves, Mask
from testbed.reports.files import plain
from testbed.reports.following import Station, follow_scores, standing_still_passes, station_of
from testbed.reports.forecast import forecast
from testbed.reports.latency import delayed
from testbed.reports.losses import find_losses, first_break
from testbed.reports.measures import check
from testbed.reports.obstacles import nearest_miss, overruled_s
from testbed.reports.record import Run
from testbed.reports.rows import ATTRIBUTES
from testbed.reports.sight import (
    OCCLUDED_BELOW,
    Sight,
    acquired_s,
    decided,
    final_loss_s,
    padded,
    reacquisitions,
    recovery,
    sight_of,
    switches,
    visible,
)
from testbed.tracker.labels import Boxes, has_box

SMALLEST_GAP_AUC = 0.01  # a share of less than this is noise


def score(run: Run) -> dict[str, Any]:
    """Holds only what strict JSON can: a number that the run cannot give is None, and "never" is "Infinity"."""
    sight, station = sight_of(run), station_of(run)
    scores, curves, occlusions = _scores(run, sight, station)
    if run.info.format == 1:
        scores, occlusions = format_1.restate(run, sight, station, scores)
    scores = plain(_without_absent(run, scores | {"scene": _scene(run, sight), "timing": _timing(run)}))
    # Only a box tells a search that found the target from one that follows a look-alike next to it.
    required = ["tracking.acquired_s"] * (run.info.start == "search")
    unjudged = [name for name in run.absent if name in run.info.checks and name not in required]
    judged = {name: bounds for name, bounds in run.info.checks.items() if name not in unjudged}
    checks = [check(scores, name, bounds) | {"safety": name in run.info.safety} for name, bounds in judged.items()]
    losses = find_losses(run, sight, station)
    broke = first_break(run, sight, station, losses, [str(each["name"]) for each in checks if not each["passed"]])
    proves_nothing = run.info.format > 1 and standing_still_passes(run)
    return plain(
        {
            "format": run.info.format,
            "passed": run.status == "completed" and all(result["passed"] for result in checks) and not proves_nothing,
            "status": run.status,
            "cause": run.cause,
            "collision": run.info.collision and asdict(run.info.collision),
            "nearest_miss": nearest_miss(run),
            "overruled_s": overruled_s(run),
            "protocol": "closed_loop",
            "checks": checks,
            **({"boxes_reported": run.has_boxes, "unjudged": unjudged} if run.absent else {}),
            "standing_still_passes": proves_nothing,
            **scores,
            "flown": _flown(run),
            "attributes": _by_attribute(run, sight),
            "occlusions": occlusions if run.has_boxes else [],
            "losses": [asdict(loss) for loss in losses],
            "first_break": broke and asdict(broke),
            "curves": curves if run.has_boxes else None,
        }
    )


def _without_absent(run: Run, scores: dict[str, Any]) -> dict[str, Any]:
    absent = run.absent
    return {
        group: {key: None if f"{group}.{key}" in absent else value for key, value in section.items()}
        for group, section in scores.items()
    }


def _flown(run: Run) -> dict[str, Any] | None:
    """Of a run that ended early: the scores of the part that it flew, without the penalty for the rest."""
    if run.status == "completed" or run.frames.empty or run.flight.empty:
        return None
    part = run.as_flown()
    return _without_absent(run, _scores(part, sight_of(part), station_of(part))[0])


def _scores(run: Run, sight: Sight, station: Station) -> tuple[dict[str, Any], dict[str, Any], list[dict[str, float]]]:
    """The scores by group, the points of their plots, and the occlusions that count."""
    given, or_none = run.info.start == "box", padded(sight.boxes, len(sight.boxes) + 1, np.nan)
    late = delayed(sight.available_s, run.info.fps, lambda newest: sight.curves_of(or_none[newest]), given)
    curves = {
        "tracking": sight.errors.curves(sight.counted),
        "latency_aware": late.by_slack[0],
        "compensated": sight.curves_of(sight.predicted),
        "pvt": sight.curves_of(_clipped(forecast(sight.boxes, sight.available_s, run.info.fps, given), run)),
    }
    occlusions = [each for each in reacquisitions(run, sight) if decided(run, sight, each)]
    identity = {"switches": switches(run, sight), "final_loss_s": final_loss_s(run, sight)}
    identity["acquired_s"] = run.info.head_start_s + acquired_s(run, sight)
    scores = {
        "tracking": curves["tracking"].scores() | identity,
        "latency_aware": late.scores(),
        "compensated": _compensation(curves, "compensated"),
        "pvt": _compensation(curves, "pvt"),
        "occlusion": _rates(run, sight) | recovery(occlusions),
        "follow": follow_scores(run, station) | {"visible": float(visible(run, sight, station.in_view).mean())},
    }
    if "compensated.auc" in run.absent:
        del curves["compensated"]
    points = {
        "success": {name: each.success for name, each in curves.items()},
        "precision": {name: each.precision for name, each in curves.items()},
        "over_slack": {name: late.over_slack(name) for name in ("auc", "dp20")},
    }
    return scores, points, occlusions


def _share(marked: Mask, among: Mask) -> float:
    return float(marked[among].mean()) if among.any() else np.nan


def _clipped(boxes: Boxes, run: Run) -> Boxes:
    """The truth is clipped to the picture, so the baseline would be handicapped without this."""
    size = [run.info.width, run.info.height]
    corner = np.clip(boxes[:, :2], 0, size)
    return np.hstack([corner, np.clip(boxes[:, :2] + boxes[:, 2:], 0, size) - corner])


def _compensation(curves: dict[str, Curves], name: str) -> dict[str, float]:
    scores, floor = curves[name].scores(), curves["latency_aware"].scores()["auc"]
    gap = curves["tracking"].scores()["auc"] - floor
    recovered = (scores["auc"] - floor) / gap if gap >= SMALLEST_GAP_AUC else np.nan
    return {"auc": scores["auc"], "dp20": scores["dp20"], "recovered": recovered}


def _rates(run: Run, sight: Sight) -> dict[str, float]:
    stored = np.arange(run.planned_frames) < len(run.frames)
    return {
        "tracked": _share(sight.on_target, sight.counted),
        "drifted": _share(sight.answered & ~sight.on_target, sight.counted),
        "unreported": _share(~sight.answered & stored, sight.counted),
        "not_flown": _share(~stored, sight.counted),
        "rightly_empty": _share(~sight.answered, sight.judged_hidden),
        "hallucinated": _share(sight.answered, sight.judged_hidden),
    }


def _scene(run: Run, sight: Sight) -> dict[str, float]:
    stored = np.arange(run.planned_frames) < len(run.frames)
    return {
        "mean_brightness": run.frames["brightness"][~run.frames["dropped"]].mean(),
        "occluded_share": _share(has_box(sight.truth) & (sight.visible_share < OCCLUDED_BELOW), stored),
        "hidden_share": _share(sight.hidden, stored),
    }


def _timing(run: Run) -> dict[str, float]:
    frames, info = run.frames, run.info
    taken = frames[frames["tracked"]]
    # The last few frames are still on their way when the run ends: the tracker was never too busy for those.
    busy_until_s = min((taken["started_s"] + taken["tracker_ms"] / 1000).max(), run.flown_s)
    arrived = (frames["frame"] <= taken["frame"].max()) | (frames["t_s"] + info.camera_latency_ms / 1000 < busy_until_s)
    return {
        "tracker_ms_median": taken["tracker_ms"].median(),
        "tracker_ms_p99": taken["tracker_ms"].quantile(0.99),
        "end_to_end_ms_median": round(1000 * (taken["available_s"] - taken["t_s"]).median(), 6),
        "skipped_share": _share(~frames["tracked"].to_numpy(), (arrived & ~frames["dropped"]).to_numpy()),
        "real_time_factor": run.flown_s / info.wall_s if info.wall_s > 0 else np.nan,
    }


def _by_attribute(run: Run, sight: Sight) -> dict[str, dict[str, float]]:
    counted = {name: sight.counted & padded(run.frames[name], run.planned_frames, False) for name in ATTRIBUTES}
    return {name: {"frames": mask.sum(), **sight.errors.curves(mask).scores()} for name, mask in counted.items()}
