"""Text files of boxes, one row a frame: benchmark labels and trackers' results."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from testbed.core.errors import BadInputError
from testbed.tracker.label_columns import (
    NAME_THE_COLUMNS,
    Columns,
    Form,
    Rows,
    as_boxes,
    check_headings,
    named_columns,
    unnamed_columns,
)
from testbed.tracker.number_rows import MAX_COORDINATE_PX, parse_numbers
from testbed.tracker.tables import MISSING, Table, find_table
from testbed.tracker.tables import read_text as read_text
from testbed.tracker.types import Box

Boxes = NDArray[np.float64]  # frames x (left, top, width, height); a row of NaN where there is no box

MAX_FRAMES = 10_000_000
STILL_SHARE = 0.1  # of a box's side: a spread of its place that a labeller's hand could make
_FIRST_ROW = re.compile(r"(?m)^(?!#).*(?<![\w.])\d.*")
_FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_NUMBERED_HEADING = re.compile(r"\A0([,;\t])1\1[2]\1[3]\n")  # pandas', for columns without names
# Comments that give the columns another meaning, or name four that are not known.
_ON_BOXES = r"(?=.*(?:box|format|column|coord|width|size|\b[xyw]\b)|\W*\w+\s*$)"
_CENTRES = re.compile(rf"(?im)^[#%]{_ON_BOXES}.*?\b(cent(?:re|er|roid)s?|middle|midpoint)\b")
_OTHER_FORMS = re.compile(
    rf"(?im)^[#%](?:{_ON_BOXES}.*?\bcorners|.*?\b(?:x2\W+y2|[xy]_?max|xyxy|ltrb|tlbr|c[xy]|cxcywh|yxhw)"
    r"|.*?\b(?:c|col|column)\b.*\b(?:w|width)|.*?\b\w+(?:[,;\t]\w+){3}$)\b"
)


def read_numbers(path: Path, skip_heading: bool = False) -> NDArray[np.float64]:
    return parse_numbers(("# " if skip_heading else "") + read_text(path), str(path))


def read_boxes(path: Path, frames: Callable[[], int] | None = None, start_is_checked: bool = False) -> Boxes:
    """A row for each frame, in pixels as written. A file whose meaning is in doubt is refused.

    `frames` is asked how many there are only if the file ends in empty rows. With `start_is_checked`, the caller
    will tell corners from sizes by `check_start`, so a box that stands still is in no doubt.
    """
    text, source = _NUMBERED_HEADING.sub("\n", read_text(path)), str(path)
    text, empty_rows = _without_empty_end(text)
    if text.lstrip()[:1] in ("<", "{") or re.match(r"\s*\[\s*\{", text):
        raise BadInputError(f"{source} is XML or JSON. Export the boxes as a table, such as CSV or MOT.")
    if table := find_table(text, source, lambda headings: named_columns(headings) is not None):
        columns = named_columns(table.headings)
        assert columns is not None
        boxes, roles = _headed(table, columns)
    else:
        rows = parse_numbers(text, source)
        columns = unnamed_columns(rows, source)
        boxes, roles = as_boxes(rows[:, columns.box], columns.form), {r: rows[:, i] for r, i in columns.roles.items()}
    if (missing := np.isnan(boxes)).any():
        boxes[missing.any(axis=1)] = np.nan
    if _are_fractions(boxes):
        raise BadInputError(
            f"{source}: the boxes are fractions of the picture. Multiply them by its width and height, "
            "and head the columns x,y,w,h, or cx,cy,w,h if they give the centre as YOLO's do."
        )
    boxes = _by_frame(boxes, roles, source)
    if empty_rows and "frame" not in roles:
        boxes = _padded(boxes, empty_rows, frames, source)
    if columns.form != "size" or (table and table.headings[columns.box[0]].lower() != "x"):
        return boxes
    if remark := _CENTRES.search(text[:1000]) or (not table and _OTHER_FORMS.search(text[:1000])):
        raise BadInputError(
            f"{source}: the comment '{remark[0][:80]}' gives the columns another meaning. "
            "Head them left,top,w,h or x1,y1,x2,y2 or cx,cy,w,h."
        )
    if not table and (sign := _sign_of_corners(boxes, start_is_checked)):
        raise BadInputError(f"{source}: {sign}. {NAME_THE_COLUMNS}")
    return boxes


def check_start(truth: Boxes, result: Boxes, path: Path) -> None:
    """A tracker starts on the first label, so its first row shows when the two files are in different forms."""
    if not has_box(truth)[0] or not has_box(result)[0] or Box(*truth[0]).iou(Box(*result[0])) > 0.8:
        return
    forms: dict[Form, str] = {"corners": "corners", "centre": "the centre"}
    for which, one, other in (("it gives", result[:1], truth[0]), ("the labels give", truth[:1], result[0])):
        for form, meaning in forms.items():
            if np.allclose(as_boxes(one, form)[0], other, rtol=0, atol=min(other[2:].min() / 8, 0.51)):
                raise BadInputError(
                    f"{path} starts on the first label only if {which} {meaning} of each box. {NAME_THE_COLUMNS}"
                )


def parse_box(text: str, source: str) -> Box:
    """One box as typed on a command line; `source` names the option."""
    numbers = parse_numbers(text, source)
    if numbers.shape != (1, 4) or not has_box(numbers)[0]:
        raise BadInputError(f"{source} needs LEFT,TOP,WIDTH,HEIGHT in pixels with a size above 0, not '{text}'.")
    return Box(*numbers[0].tolist())


def has_box(boxes: Boxes) -> NDArray[np.bool_]:
    """Files write "no box" as NaN or as a box without area."""
    return np.isfinite(boxes).all(axis=-1) & (boxes[..., 2] > 0) & (boxes[..., 3] > 0)


def format_box(box: Box | None) -> str:
    return "nan,nan,nan,nan" if box is None else ",".join(repr(round(float(value), 4)) for value in box)


def _without_empty_end(text: str) -> tuple[str, int]:
    """And how many rows that was, of those with as many cells as the first row of numbers."""
    end = text.find("\n", len(text.rstrip(' \t\n,;"')))
    if not 0 <= end < len(text) - 1 or not (first := _FIRST_ROW.search(text)):
        return text, 0
    marks, *empty = (sum(map(line.count, ",;\t")) for line in (first[0], *text[end:].split("\n")))
    return text[:end], empty.count(marks) if marks else 0


def _padded(boxes: Boxes, empty_rows: int, frames: Callable[[], int] | None, source: str) -> Boxes:
    """To pandas an empty row is a frame without a box, and to a spreadsheet it is nothing."""
    with suppress(BadInputError):
        if frames and 0 <= (missing := frames() - len(boxes)) <= empty_rows:
            return np.vstack([boxes, np.full((missing, 4), np.nan)])
    raise BadInputError(
        f"{source} ends in {empty_rows} empty row(s), which may be frames. Delete them, or write nan in them."
    )


def _headed(table: Table, columns: Columns) -> tuple[Boxes, dict[str, Rows]]:
    check_headings(table.headings, columns.box, table.source)
    if "frame" in columns.roles:  # the numbers place the rows, so an empty one is only padding
        table = table.without_empty_rows()
    if not table.lines:
        raise BadInputError(f"{table.source} holds no numbers.")
    values = table.numbers(*columns.box)
    for row in np.flatnonzero(np.isnan(values).any(axis=1) & ~np.isnan(values).all(axis=1)).tolist():
        if not all(str(table.columns[column][row]).strip() for column in columns.box):
            raise BadInputError(f"{table.place(row)}: a value is missing. Write nan where there is none.")
    for row in np.flatnonzero((np.abs(values) > MAX_COORDINATE_PX).any(axis=1)).tolist():
        raise BadInputError(f"{table.place(row)}: a value is beyond the limit of {MAX_COORDINATE_PX:g}.")
    if columns.form == "corners" and (values[:, 2:] < values[:, :2]).any(axis=1).mean() > 0.5:
        raise BadInputError(f"{table.source}: the heading names corners, but the second lies before the first.")
    roles = {role: _role(table, role, column) for role, column in columns.roles.items()}
    return as_boxes(values, columns.form), {role: each for role, each in roles.items() if not np.isnan(each).all()}


def _role(table: Table, role: str, column: int) -> Rows:
    """As numbers, also where they are flags, names of targets or names of image files."""
    try:
        return table.numbers(column)[:, 0]
    except BadInputError:
        cells = [cell.lower() for cell in table.cells(column)]
        if role in ("absent", "present") and set(cells) <= {*_FLAGS, *MISSING}:
            return np.array([_FLAGS.get(cell, np.nan) for cell in cells], float)
        if role == "target":
            return np.where(np.isin(cells, MISSING), np.nan, np.unique(cells, return_inverse=True)[1])
        if role == "time":
            return np.full(len(cells), np.nan)
        names = [re.fullmatch(r"(.*?)(\d+)(?:\.[a-z]\w*)?", cell) for cell in cells]
        if role == "frame" and all(names) and len({name[1] for name in names if name}) == 1:
            return np.array([name[2] for name in names if name], float)
        raise


def _by_frame(boxes: Boxes, roles: dict[str, Rows], source: str) -> Boxes:
    if not roles:
        return boxes
    if np.nan_to_num(roles.get("angle", 0)).any():
        raise BadInputError(f"{source}: the boxes are turned by an angle. Give their four corners, as x1,y1 to x4,y4.")
    boxes[(roles.get("absent", np.zeros(1)) > 0) | (roles.get("present", np.ones(len(boxes))) == 0)] = np.nan
    targets = np.unique(roles["target"][~np.isnan(roles["target"])]) if "target" in roles else ()
    if 1 < len(targets) < len(boxes):  # where each row has its own, they number the rows
        raise BadInputError(f"{source} holds {len(targets)} targets, by its ids. Keep the rows of one.")
    if "frame" not in roles:
        if (np.diff(roles.get("time", np.zeros(1))) < 0).any():
            raise BadInputError(f"{source}: the times do not rise. Sort the rows by time.")
        if len(targets) < 2:
            return boxes
    frames = roles["frame"] if "frame" in roles else roles["target"]
    if not ((frames >= 0) & (frames < 2**53) & (frames == np.round(frames))).all():
        raise BadInputError(f"{source}: every row needs its frame's number, a whole number from 0 or 1.")
    numbers, counts = np.unique(frames.astype(int), return_counts=True)
    if counts.max() > 1:
        raise BadInputError(
            f"{source} has {counts.max()} rows for frame {numbers[counts.argmax()]}. Keep one target's."
        )
    gaps = np.count_nonzero(np.diff(numbers) > 1)
    if gaps > max(1, len(numbers) / 2):
        raise BadInputError(
            f"{source} labels only some frames ({', '.join(map(str, numbers[:3]))} and so on). Export every frame, "
            "or number the rows 1, 2, 3 if the footage holds only these."
        )
    if gaps and numbers[0] > 1:
        raise BadInputError(f"{source} starts at frame {numbers[0]} and has gaps. Number the first frame 0 or 1.")
    if numbers[-1] - numbers[0] >= MAX_FRAMES:
        raise BadInputError(f"{source}: frame {numbers[-1]} is beyond the limit of {MAX_FRAMES:,}.")
    placed = np.full((numbers[-1] - numbers[0] + 1, 4), np.nan)
    placed[frames.astype(int) - numbers[0]] = boxes
    return placed


def _are_fractions(boxes: Boxes) -> bool:
    """Most of them, since a tracker's first row may be the box in pixels that it was given."""
    left, top, width, height = boxes.T
    present = (width > 0) & (height > 0)
    small = present & (width * height < 1) & (np.maximum(left, top) < 1.5)
    return bool(2 * np.count_nonzero(small) > np.count_nonzero(present))


def _sign_of_corners(boxes: Boxes, may_stand_still: bool) -> str:
    """A far corner lies beyond the near one in every row, and moves with it. Without movement, nothing tells."""
    left, top, width, height = boxes.T
    present = (width > 0) & (height > 0)
    if np.count_nonzero(present) < 2 or (present & ((width <= left) | (height <= top))).any():
        return ""
    near, far = boxes[present, :2], boxes[present, 2:]
    moved, grown = near.var(axis=0).sum(), (far - near).var(axis=0).sum()
    if grown < min(moved, far.var(axis=0).sum()) / 2:
        return "the sizes grow and shrink with the position, so they look like corners"
    # Near the origin, both readings give much the same box.
    alike = (far - near).prod(axis=1).mean() > 0.8 * far.prod(axis=1).mean()
    if not (may_stand_still or alike) and np.sqrt(moved) < STILL_SHARE * (far - near).mean():
        return "the target hardly moves, so the last two columns could be its size or its far corner"
    return ""
