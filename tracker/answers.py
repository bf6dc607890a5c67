"""What other people's trackers return, read as a `Track`. A `ValueError` says what to convert."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from testbed.tracker.types import Box, Track

BOX_KEYS = ("bbox", "target_bbox", "box")
SCORE_KEYS = ("best_score", "score", "confidence", "conf", "object_presence_score")
FOUND_KEYS = ("found", "visible", "success", "ok")
NOT_FOUND = (-1, -1, -1, -1)  # pytracking's
_ADVICE_BY_SHAPE = {
    (2, 2): "Two pairs may be corners, or a centre and a size.",
    (8,): "Take the upright box around the polygon.",
    (4, 2): "Take the upright box around the polygon.",
    (5,): "Return a score apart from the box, as (box, score).",
}


def as_track(answer: Any) -> Track:
    """From a `Track`, a box, a mapping that holds one, or a pair of a box and a flag or score."""
    if isinstance(answer, Track):
        box, confidence = _as_box(answer.box), float(answer.confidence)
        if confidence < 0 or confidence > 1:
            raise ValueError(f"it returned the confidence {confidence}, which is not from 0 to 1")
        return Track(box, confidence, bool(answer.visible) and box is not None)
    found, values, score = _parts(answer)
    box = _as_box(values) if found else None
    confidence = math.nan if score is None else float(np.clip(plain(score), 0, 1).item())
    return Track(box, confidence, visible=box is not None)


def check_convention(first: Box, answer: Box) -> None:
    """One image after `init`, a box in other units gives itself away."""
    if min(first[2:]) >= 4 and max(map(abs, answer)) <= 1 and max(answer[2:]) < 1:
        raise ValueError(f"it returned {tuple(answer)}, which looks like fractions of the picture. Return pixels")
    a, b, c, d = answer
    # A fast target could move as the last two do, so they must fit more closely.
    for meant, least_iou, advice in (
        (Box(a, b, c - a, d - b), 0.6, "corners. Return (x1, y1, x2 - x1, y2 - y1)"),
        (Box(a - c / 2, b - d / 2, c, d), 0.8, "a centre and a size. Return (cx - w / 2, cy - h / 2, w, h)"),
        (Box(b, a, d, c), 0.8, "rows before columns. Return (left, top, width, height)"),
    ):
        if first.iou(answer) < 0.4 and first.iou(meant) > least_iou:
            raise ValueError(f"it returned {tuple(answer)} after starting on {tuple(first)}, which looks like {advice}")


def _parts(answer: Any) -> tuple[bool, Any, Any]:
    """Whether the target was found, its box, and the score."""
    if isinstance(answer, Mapping):
        if not any(key in answer for key in BOX_KEYS):
            raise ValueError(f"it returned the keys {list(answer)!r:.80}. Put (left, top, width, height) under 'bbox'")
        found, box, score = (
            next((answer[key] for key in keys if key in answer), None) for keys in (FOUND_KEYS, BOX_KEYS, SCORE_KEYS)
        )
        return (found is None or bool(found)) and not answer.get("lost"), box, score
    if isinstance(answer, tuple | list) and len(answer) == 2:
        first, second = plain(answer)
        if isinstance(first, int):
            return bool(first), second, None
        if isinstance(second, bool):
            return second, first, None
        if isinstance(first, float):
            return True, second, first
        if second is None or isinstance(second, int | float):
            return True, first, second
    return True, answer, None


def plain(value: Any) -> Any:
    """`tolist` reads arrays and tensors alike, also those on a GPU or with gradients."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return [plain(each) for each in value] if isinstance(value, tuple | list) else value


def _as_box(answer: Any) -> Box | None:
    """An empty box is how many trackers say that they see nothing."""
    if answer is None:
        return None
    try:
        values = np.asarray(plain(answer), dtype=float).squeeze()
    except (TypeError, ValueError):
        values = np.zeros(())
    if values.size == 0 or np.array_equal(values, NOT_FOUND):
        return None
    if values.shape != (4,) or not np.isfinite(values).all() or (values[2:] < 0).any():
        advice = _ADVICE_BY_SHAPE.get(values.shape, "Return None where there is no target.")
        raise ValueError(f"it returned {answer!r:.80}, not None or a finite box (left, top, width, height). {advice}")
    return Box(*values.tolist()) if values[2:].all() else None
