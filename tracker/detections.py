"""What other people's detectors return, read as `Detection`s. A `ValueError` says what to declare or convert."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from testbed.core.plugins import nearest
from testbed.tracker.answers import plain
from testbed.tracker.types import Box, Detection, Image

SIZES, CORNERS, CENTRE = ("left", "top", "width", "height"), ("x1", "y1", "x2", "y2"), ("cx", "cy", "width", "height")
SKIPPED = "_"
COLUMNS = (*SIZES, *CORNERS, *CENTRE[:2], "score", "class", "id", SKIPPED)
SPELLINGS = {
    "x1": ("xmin", "x_min"),
    "y1": ("ymin", "y_min"),
    "x2": ("xmax", "x_max"),
    "y2": ("ymax", "y_max"),
    "width": ("w",),
    "height": ("h",),
    "score": ("scores", "conf", "confidence"),
    "class": ("classes", "cls", "class_id", "label", "labels", "name"),
    "id": ("ids", "track_id", "tracker_id"),
    "box": ("boxes", "bbox", "bboxes"),
}
_MEANT = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings}
_FIELDS = ("xyxy", *COLUMNS[:-1], "box", *_MEANT)  # of two that mean the same, the later counts
MOST_BOXES = 1000
EXAMPLE = 'columns = "x1 y1 x2 y2 score class" or columns = "left top width height"'
Row = dict[str, Any]


class Reader:
    """For one detector, with the `columns` and the `names` of classes that it declares."""

    def __init__(self, columns: str | Iterable[str] | None = None, names: Any = None) -> None:
        self._columns = None if columns is None else _declared(columns)
        self._names = dict(names if isinstance(names, Mapping) else enumerate(() if names is None else names))
        self._sizes_proved = False

    def read(self, answer: Any, image: Image) -> list[Detection]:
        rows = [self._named(row) for row in _rows(answer)]
        if len(rows) > MOST_BOXES:
            raise ValueError(f"it returned {len(rows)} boxes, and the limit is {MOST_BOXES}. Leave out the faint ones")
        found = [(row, box) for row in rows if (box := _box(row)).width and box.height]  # the rest is padding
        if found and all(max(box.left + box.width, box.top + box.height) <= 1.5 for _, box in found):
            raise ValueError("its boxes look like fractions of the picture. Return pixels")
        self._check_sizes([box for row, box in found if "left" in row], image)
        return [Detection(box, _score(row), self._label(row), _tag(row, "id")) for row, box in found]

    def _named(self, row: Any) -> Row:
        if isinstance(row, Box):
            return row._asdict()
        if not (fields := _fields(row)):
            return self._by_columns(_flat(row), whole=True)
        if "xyxy" in fields:
            return fields | dict(zip(CORNERS, _flat(fields["xyxy"]), strict=False))
        if (box := fields.get("box")) is None:
            return fields
        return fields | (_fields(box) or self._by_columns(_flat(box), whole=False))

    def _by_columns(self, values: list[Any], whole: bool) -> Row:
        if self._columns is None:
            raise ValueError(
                f"it returned {values!r:.80}, which could be corners, or a corner or a centre and a size. "
                f"Name each number in an attribute of the detector, as in {EXAMPLE}"
            )
        names = self._columns if whole else [name for name in self._columns if name in COLUMNS[:10]]
        if len(values) != len(names):
            raise ValueError(
                f"it returned the {len(values)} values {values!r:.80} for the {len(names)} columns "
                f"'{' '.join(names)}'. Name one that is not needed {SKIPPED}"
            )
        return dict(zip(names, values, strict=True))

    def _check_sizes(self, boxes: list[Box], image: Image) -> None:
        """Corners that are taken for sizes reach far out of the picture, and none is ever above or left of a first."""
        self._sizes_proved |= any(box.width <= box.left or box.height <= box.top for box in boxes)
        for box in () if self._sizes_proved else boxes:
            size, whole = np.array(box[2:]), np.array(image.shape[1::-1])
            if (size <= whole + 1).all() and (box[:2] + 0.75 * size > whole).any():
                raise ValueError(
                    f"its box {tuple(box)} reaches far out of the picture, and looks like corners. "
                    "If it is, name the columns x1 y1 x2 y2. If not, clip the boxes to the picture"
                )

    def _label(self, row: Row) -> str | int | None:
        label = _tag(row, "class")
        name = self._names.get(label, label)
        return name.strip().lower() if isinstance(name, str) else label


def _declared(columns: str | Iterable[str]) -> list[str]:
    words = re.findall(r"[^\s,]+", columns) if isinstance(columns, str) else list(map(str, columns))
    names = [_MEANT.get(word.lower(), word.lower()) for word in words]
    for name in names:
        if name in ("x", "y", "xywh"):
            raise ValueError(f"its column '{name}' could be of a corner or the centre. Use left and top, or cx and cy")
        if name not in COLUMNS:
            raise ValueError(f"its column '{name}' is not known. {nearest(name, COLUMNS)}")
        if name != SKIPPED and names.count(name) > 1:
            raise ValueError(f"it has two columns '{name}'")
    if set(names) & set(COLUMNS[:10]) not in map(set, (SIZES, CORNERS, CENTRE)):
        raise ValueError(f"its columns need {' '.join(SIZES)}, or {' '.join(CORNERS)}, or {' '.join(CENTRE)}")
    return names


def _fields(thing: Any) -> Row:
    """Of a mapping, or of an object with attributes, by our names. A sequence or an array has none."""
    if isinstance(thing, Mapping):
        given = {name: thing[name] for name in _FIELDS if name in thing}
        if thing and not given:
            raise ValueError(f"it returned the keys {list(thing)!r:.80}, and none of them is a box")
    elif hasattr(thing, "tolist"):
        return {}
    else:
        given = {name: getattr(thing, name) for name in _FIELDS if hasattr(thing, name)}
    return {_MEANT.get(name, name): value for name, value in given.items() if value is not None}


def _is_table(value: Any) -> bool:
    """Rows of plain values, or none."""
    value = plain(value)
    return isinstance(value, list) and all(isinstance(row, list) and _flat(row) == row for row in value)


def _rows(answer: Any) -> list[Any]:
    """One item for each thing that was detected."""
    if answer is None:
        return []
    if hasattr(answer, "to_dict") and hasattr(answer, "columns"):  # a data frame
        return list(answer.to_dict("records"))
    fields = _fields(answer)
    if (boxes := fields.get("xyxy", fields.get("box"))) is not None and _is_table(boxes):
        tables = {name: plain(fields[name]) for name in ("xyxy", "box", "score", "class", "id") if name in fields}
        return [dict(zip(tables, row, strict=True)) for row in _side_by_side(tables.values())]
    if hasattr(boxes, "xyxy"):
        return _rows(boxes)
    if fields:
        return [answer]
    if isinstance(answer, str) or not isinstance(answer, Iterable):
        raise ValueError(f"it returned {answer!r:.80}, not a list of boxes")
    items = answer.tolist() if hasattr(answer, "tolist") else list(answer)
    if items and not isinstance(items[0], Iterable) and not _fields(items[0]) and not hasattr(items[0], "tolist"):
        return [items]  # one row alone
    if len(items) == 1 and (_fields(items[0]) or _is_table(items[0])):  # a batch of one picture
        return _rows(items[0])
    if isinstance(answer, tuple) and any(map(_is_table, items)):  # boxes, scores and classes
        return _side_by_side(map(plain, items))
    return [items] if items and np.isscalar(items[0]) else items


def _side_by_side(tables: Iterable[Any]) -> list[Any]:
    tables = list(tables)
    lengths = [len(table) if isinstance(table, list) else None for table in tables]
    if len(set(lengths)) > 1:
        raise ValueError(f"its boxes, scores, classes and IDs should be equally many, and they number {lengths}")
    return list(zip(*tables, strict=True))


def _flat(value: Any) -> list[Any]:
    value = plain(value)
    return [leaf for each in value for leaf in _flat(each)] if isinstance(value, list) else [value]


def _number(row: Row, name: str) -> float:
    values = _flat(row[name])
    if len(values) != 1 or not isinstance(values[0], int | float) or not math.isfinite(values[0]):
        raise ValueError(f"its {name} is {row[name]!r:.40}, not a finite number")
    return float(values[0])


def _box(row: Row) -> Box:
    form = next((form for form in (CORNERS, SIZES, CENTRE) if all(name in row for name in form)), None)
    if form is None:
        raise ValueError(
            f"a detection has only {', '.join(row)}. It needs {' '.join(SIZES)}, or {' '.join(CORNERS)}, or "
            f"{' '.join(CENTRE)}, since a plain x and y could be a corner or the centre"
        )
    a, b, c, d = (_number(row, name) for name in form)
    box = Box(a, b, c - a, d - b) if form is CORNERS else Box(a, b, c, d) if form is SIZES else Box.around(a, b, c, d)
    if min(box[2:]) < 0:
        advice = f" If the last two are a size, name the columns {' '.join(SIZES)}" * (form is CORNERS)
        raise ValueError(f"its {' '.join(form)} are {(a, b, c, d)}, which gives a size below 0.{advice}".rstrip("."))
    return box


def _score(row: Row) -> float:
    if "score" in row and not 0 <= _number(row, "score") <= 1:
        raise ValueError(f"its score {row['score']} is not from 0 to 1. Scale it, or name that column {SKIPPED}")
    return _number(row, "score") if "score" in row else math.nan


def _tag(row: Row, name: str) -> str | int | None:
    """A class or an ID. Below 0 there is none."""
    if row.get(name) is None or isinstance(row[name], str):
        return row.get(name)
    if (number := _number(row, name)) != round(number):
        raise ValueError(f"its {name} {number:g} is not a whole number. Check the order of the columns")
    return round(number) if number >= 0 else None
