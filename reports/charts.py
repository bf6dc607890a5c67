"""Line charts as SVG that needs no script, in a page or as a file of its own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from testbed.reports.boxes import CENTRE_THRESHOLDS_PX, IOU_THRESHOLDS, NORMALISED_THRESHOLDS, Floats
from testbed.reports.latency import SLACKS
from testbed.reports.pages import render

# Told apart with any common colour blindness, on light and dark. Dashes take over when the colours run out.
PALETTE = ("#e08a00", "#2f86e0", "#14a075", "#cc66a8", "#d6503c", "#8672d9", "#7f8b99", "#56b4e9")
DASHES = ("none", "7 4", "2 3")


@dataclass(frozen=True)
class Line:
    label: str
    values: Sequence[float | None]  # shares, 0 to 1
    colour: str
    dashes: str = "none"


@dataclass(frozen=True)
class Axes:
    title: str
    x: Floats
    x_label: str
    y_label: str


AXES = {
    "success": Axes("Success", IOU_THRESHOLDS, "Overlap threshold (IoU)", "Share of frames above it"),
    "precision": Axes("Precision", CENTRE_THRESHOLDS_PX, "Centre error threshold (px)", "Share of frames within it"),
    "normalised_precision": Axes(
        "Normalised precision", NORMALISED_THRESHOLDS, "Centre error over target size", "Share of frames within it"
    ),
    "over_slack": Axes("Score against deadline (e-LAE)", SLACKS, "Extra time allowed (frames)", "Score"),
}


def styles(names: Iterable[str]) -> Mapping[str, tuple[str, str]]:
    """A colour and a dash pattern for each name."""
    return {name: (PALETTE[i % len(PALETTE)], DASHES[i // len(PALETTE) % len(DASHES)]) for i, name in enumerate(names)}


def svg_points(x: ArrayLike, y: ArrayLike) -> str:
    points = np.column_stack([np.asarray(x, float), np.asarray(y, float)])
    return " ".join(f"{a:.1f},{b:.1f}" for a, b in points[np.isfinite(points).all(axis=1)].tolist())


def line_chart(kind: str, lines: Sequence[Line]) -> Markup:
    axes = AXES[kind]
    width, height = 300, 190  # of the plotting area
    x = axes.x / axes.x[-1] * width
    points = [svg_points(x, (1 - np.array(line.values, float)) * height) for line in lines]
    drawn = list(zip(lines, points, strict=True))
    return Markup(render("chart.html", axes=axes, lines=drawn, width=width, height=height))
