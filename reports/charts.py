"""Line charts as SVG that needs no script, in a page or as a file of its own."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from testbed.core.geometry import Array
from testbed.reports.boxes import CENTRE_THRESHOLDS_PX, IOU_THRESHOLDS, NORMALISED_THRESHOLDS, Floats
from testbed.reports.latency import SLACKS
from testbed.reports.pages import render

# Told apart with any common colour blindness, on light and dark. Dashes take over when the colours run out.
PALETTE = ("#e08a00", "#2f86e0", "#14a075", "#cc66a8", "#d6503c", "#8672d9", "#7f8b99", "#56b4e9")
DASHES = ("none", "7 4", "2 3")
WIDTH, HEIGHT = 300, 190  # of the plotting area
TRACE_WIDTH, TRACE_HEIGHT = 400, 150
KEY_LETTERS = 42  # that fit on one line of the key


@dataclass(frozen=True)
class Line:
    label: str
    values: Sequence[float | None]  # shares, 0 to 1
    colour: str
    dashes: str = "none"


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[tuple[float, float, float | None, float | None]]  # x, a share, and the ends of its interval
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
    return _draw(axes, [(line, _scaled(axes, axes.x, line.values), []) for line in lines])


def point_chart(title: str, x_label: str, series: Sequence[Series]) -> Markup:
    """Points with their intervals, joined within each series."""
    furthest = max(max(point[0] for each in series for point in each.points), 1.0)
    unit = 10 ** math.floor(math.log10(furthest)) / 2  # the axis has five steps, which stay round numbers
    axes = Axes(title, np.array([0, unit * (furthest // unit + 1)]), x_label, "Mean and 95% interval")
    drawn = []
    for each in series:
        marks = [(_scaled(axes, [x], [y]), _scaled(axes, [x, x], ends)) for x, y, *ends in each.points]
        drawn.append((each, " ".join(point for point, _ in marks), marks))
    return _draw(axes, drawn)


def trace_chart(title: str, t_s: Array, traces: Mapping[str, tuple[Array, str, float]]) -> Markup:
    """Quantities against time, each with its colour and width. The first sets the scale, up to a point."""
    first, everything = next(iter(traces.values()))[0], np.concatenate([values for values, _, _ in traces.values()])
    slack = max(float(np.ptp(first)), 0.1)  # a model that diverges must not flatten the rest
    low, high = max(np.nanmin(everything), first.min() - slack), min(np.nanmax(everything), first.max() + slack)
    across, up = _ticks(t_s[0], t_s[-1], 8), _ticks(low - slack / 20, high + slack / 20, 4)
    ends_s, ends = (t_s[0], t_s[-1]), (up[0], up[-1])
    x, stride = np.interp(t_s, ends_s, (0, TRACE_WIDTH)), 1 + len(t_s) // (2 * TRACE_WIDTH)
    lines = [
        (svg_points(x[::stride], np.interp(values[::stride], ends, (TRACE_HEIGHT, 0))), colour, width)
        for values, colour, width in traces.values()
    ]
    columns = [(each, np.interp(each, ends_s, (0, TRACE_WIDTH))) for each in across if t_s[0] <= each <= t_s[-1]]
    rows = [(each, np.interp(each, ends, (TRACE_HEIGHT, 0))) for each in up]
    size = {"width": TRACE_WIDTH, "height": TRACE_HEIGHT}
    return Markup(render("trace.html", title=title, lines=lines, columns=columns, rows=rows, **size))


def _ticks(low: float, high: float, most: int) -> list[float]:
    """Round numbers that reach past both ends."""
    decade = 10 ** math.floor(math.log10((high - low) / most))
    step = next(each * decade for each in (1, 2, 5, 10) if each * decade * most >= high - low)
    return [number * step for number in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _scaled(axes: Axes, x: ArrayLike, shares: Sequence[float | None]) -> str:
    return svg_points(np.asarray(x) / axes.x[-1] * WIDTH, (1 - np.array(shares, float)) * HEIGHT)


def _draw(axes: Axes, lines: Sequence[tuple[Line | Series, str, Sequence[tuple[str, str]]]]) -> Markup:
    labels = [textwrap.wrap(line.label, KEY_LETTERS) or [""] for line, _, _ in lines]
    return Markup(render("chart.html", axes=axes, lines=lines, labels=labels, width=WIDTH, height=HEIGHT))
