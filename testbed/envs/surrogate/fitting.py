"""Fit a `TrackerModel` to the frames of stored runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.envs.surrogate.tracker_model import QUANTILES, Spells, TrackerModel
from testbed.reports.record import Run, load_run
from testbed.reports.sight import spans
from testbed.tracker.types import Box

ON_TARGET_IOU = 0.1
FEWEST_FRAMES = 100
LATER_S = 1.0  # the lag at which the drift's correlation is read
SIDES = ("left", "top", "width", "height")


@dataclass(frozen=True)
class _Answers:
    """Those of one run, for the frames that the tracker took while the target was in the picture."""

    t_s: Array
    errors: Array  # (frames, 4); NaN unless on target
    confidence: Array
    took_ms: Array
    on_target: NDArray[np.bool_]
    empty: NDArray[np.bool_]

    @property
    def period_s(self) -> float:
        return float(np.median(np.diff(self.t_s)))


def _answers(run: Run) -> _Answers:
    frames = run.frames[run.frames["tracked"] & run.frames["truth_width"].gt(0) & run.frames["frame"].gt(0)]
    truth, box = (frames[[f"{kind}_{side}" for side in SIDES]].to_numpy() for kind in ("truth", "box"))
    empty = np.isnan(box[:, 0])
    on_target = ~empty & np.array([Box(*a).iou(Box(*b)) > ON_TARGET_IOU for a, b in zip(truth, box, strict=True)], bool)
    box = np.where(on_target[:, None], box, np.nan)
    shift = (box[:, :2] + box[:, 2:] / 2 - truth[:, :2] - truth[:, 2:] / 2) / np.sqrt(truth[:, 2:3] * truth[:, 3:])
    errors = np.c_[shift, np.log(box[:, 2:] / truth[:, 2:])]
    confidence = frames["confidence"].fillna(1.0).clip(0, 1).to_numpy()[on_target]
    return _Answers(frames["t_s"].to_numpy(), errors, confidence, frames["tracker_ms"].to_numpy(), on_target, empty)


def fit_tracker_model(folders: Sequence[Path]) -> TrackerModel:
    runs = [load_run(folder) for folder in folders]
    names = sorted({run.info.parts.get("tracker", {}).get("name", "unknown") for run in runs})
    if len(names) != 1:
        raise BadInputError(f"A model is of one tracker, and these runs have {len(names)}: {', '.join(names)}.")
    answers = [each for each in map(_answers, runs) if len(each.t_s) > 1]
    if (found := sum(int(each.on_target.sum()) for each in answers)) < FEWEST_FRAMES:
        raise BadInputError(f"The runs have {found} frames with a box on the target, and a fit needs {FEWEST_FRAMES}.")
    bias = np.nanmean(np.concatenate([each.errors for each in answers]), axis=0)
    variance, next_frame, later = (_covariance(answers, bias, lag_s) for lag_s in (None, 0.0, LATER_S))
    drift = np.clip(next_frame, 0, variance)  # what one frame shares with the next
    kept = np.clip(later[:2].sum() / max(drift[:2].sum(), 1e-12), 0.01, 0.99)  # of the centre's, which a follower feels
    confidence = np.concatenate([each.confidence for each in answers])
    on_target_s = sum(each.on_target.sum() * each.period_s for each in answers)
    return TrackerModel.model_validate(
        {
            "tracker": names[0],
            "fitted_to": [f"{run.info.name}, seed {run.info.seed}" for run in runs],
            "frames": sum(len(each.t_s) for each in answers),
            "latency_ms": _short(np.median(np.concatenate([each.took_ms for each in answers]))),
            "bias": _short(np.clip(bias, -2, 2)),
            "jitter": _short(np.sqrt(variance - drift)),
            "drift": _short(np.sqrt(drift)),
            "drift_s": _short(-LATER_S / np.log(kept)),
            "confidence": _short(np.array((confidence.mean(), confidence.std()))),
            "dropouts": _spells(answers, [each.empty for each in answers], on_target_s),
            "losses": _spells(answers, [~each.empty & ~each.on_target for each in answers], on_target_s),
        }
    )


def _short(values: Array | np.floating) -> object:
    return np.round(values, 5).tolist()


def _covariance(answers: list[_Answers], bias: Array, lag_s: float | None) -> Array:
    """Of each error with itself at least one answer and about that much later. With None, its variance."""
    products = []
    for each in answers:
        lag, errors = 0 if lag_s is None else max(1, round(lag_s / each.period_s)), each.errors - bias
        products.append(errors[lag:] * errors[: max(len(errors) - lag, 0)])
    joined = np.concatenate(products)
    return np.asarray(np.nansum(joined, axis=0) / max(np.isfinite(joined[:, 0]).sum(), 1))


def _spells(answers: list[_Answers], masks: list[NDArray[np.bool_]], on_target_s: float) -> Spells:
    """One that the run's end cuts short counts with the length that was seen."""
    lengths_s = [
        (stop - start) * each.period_s for each, mask in zip(answers, masks, strict=True) for start, stop in spans(mask)
    ]
    if not lengths_s:
        return Spells()
    quantiles = np.quantile(lengths_s, np.linspace(0, 1, QUANTILES))
    return Spells(per_s=round(len(lengths_s) / on_target_s, 5), lasts_s=np.round(quantiles, 3).tolist())
