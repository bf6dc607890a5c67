"""One tracker's scores on a benchmark: for each sequence, by attribute, and their plain mean."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from testbed.reports.boxes import Curves, Floats, Mask, Protocol, judge, sequence_curves
from testbed.reports.latency import Delayed, delayed
from testbed.tracker.labels import Boxes, has_box


@dataclass(frozen=True)
class Labelled:
    truth: Boxes
    attributes: dict[str, Mask]


def tracking_scores(
    labels: dict[str, Labelled], results: dict[str, tuple[Boxes, Mask]], protocol: Protocol
) -> dict[str, Any]:
    """Each result is the boxes, and the frames in which the tracker claimed to see the target."""
    by_sequence: dict[str, Curves] = {}
    by_attribute: dict[str, list[tuple[Curves, int]]] = {}
    for name, labelled in labels.items():
        boxes, seen = results[name]
        errors, counted = judge(labelled.truth, boxes, protocol, seen)
        by_sequence[name] = errors.curves(counted)
        for attribute, marked in labelled.attributes.items():
            if frames := int((marked & counted).sum()):
                curves = by_sequence[name] if marked.all() else errors.curves(marked & counted)
                by_attribute.setdefault(attribute, []).append((curves, frames))
    mean = Curves.mean(list(by_sequence.values()))
    return {
        "tracking": mean.scores(),
        "occlusion": {"unreported": np.mean([_unreported(labels[name].truth, *results[name]) for name in labels])},
        "attributes": {
            attribute: {
                "sequences": len(parts),
                "frames": sum(frames for _, frames in parts),
                **Curves.mean([curves for curves, _ in parts]).scores(),
            }
            for attribute, parts in sorted(by_attribute.items())
        },
        "sequences": {name: {"frames": len(labels[name].truth), **c.scores()} for name, c in by_sequence.items()},
        "curves": {
            "success": mean.success,
            "precision": mean.precision,
            "normalised_precision": mean.normalised_precision,
        },
    }


def _unreported(truth: Boxes, boxes: Boxes, seen: Mask) -> float:
    """The share of the later frames with a target that got no box. A result file may hold the last one in its place."""
    given = has_box(boxes)[1:] & (seen[1:] | (boxes[1:] != boxes[:-1]).any(axis=1))
    shown = has_box(truth)[1:]
    return float((shown & ~given).sum() / max(shown.sum(), 1))


def delayed_curves(truth: Boxes, boxes: Boxes, available_s: Floats, fps: float, protocol: Protocol) -> Delayed:
    return delayed(available_s, fps, partial(_curves_from, truth, boxes, protocol))


def _curves_from(truth: Boxes, boxes: Boxes, protocol: Protocol, newest: NDArray[np.intp]) -> Curves:
    return sequence_curves(truth, boxes[newest], protocol)


def mean_delayed(sequences: list[Delayed]) -> Delayed:
    return Delayed([Curves.mean(curves) for curves in zip(*(each.by_slack for each in sequences), strict=True)])
