"""What the columns of a label file hold, by the names in its heading or else by their values."""

import re
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from testbed.core.errors import BadInputError

Rows = NDArray[np.float64]
Form = Literal["size", "corners", "centre", "polygon"]

NAME_THE_COLUMNS = "Add a heading that names the columns, such as frame,x,y,w,h or x1,y1,x2,y2 or cx,cy,w,h."

_WIDTH, _HEIGHT = ("w", "width"), ("h", "height")
_LEFT = ("left", "l", "xmin", "minx", "xtl", "tlx", "xleft", "leftx", "topleftx", "xtopleft", "bx", "x")
_TOP = ("top", "ymin", "miny", "ytl", "tly", "ytop", "topy", "toplefty", "ytopleft", "by", "y", "t")
_RIGHT = ("right", "r", "xmax", "maxx", "xbr", "brx", "xright", "rightx", "bottomrightx", "xbottomright", "x2")
_BOTTOM = ("bottom", "b", "ymax", "maxy", "ybr", "bry", "ybottom", "bottomy", "bottomrighty", "ybottomright", "y2")
_MIDDLES = ("c", "center", "centre", "mid", "ctr", "centroid")
_CENTRE = [tuple(name for word in _MIDDLES for name in (word + axis, axis + word)) for axis in "xy"]
# Corners come before sizes, since beside corners `width` and `height` are often the picture's.
_FORMS: list[tuple[Form, list[tuple[str, ...]]]] = [
    ("polygon", [(axis + corner,) for corner in "1234" for axis in "xy"]),
    ("polygon", [(axis + corner,) for corner in "0123" for axis in "xy"]),
    ("corners", [("x0",), ("y0",), ("x1",), ("y1",)]),
    ("corners", [("x1", *_LEFT), ("y1", *_TOP), _RIGHT, _BOTTOM]),
    ("size", [(*_LEFT[:-1], "x1", "x0"), (*_TOP[:-2], "y1", "y0", "t"), _WIDTH, _HEIGHT]),
    ("centre", [*_CENTRE, _WIDTH, _HEIGHT]),
    ("size", [_LEFT, _TOP, _WIDTH, _HEIGHT]),
]
_PREFIX = re.compile(r"^(?:boundingbox|bbox|box|bb|rect|gt)(?=.)")
_OF_A_DETECTOR = ("confidence", "conf"), ("class", "classid", "classname", "cls")
_NUMBERING = (
    "",
    "id",
    "idx",
    "index",
    "no",
    "nr",
    "num",
    "number",
    "n",
    "i",
    "count",
    "counter",
    "name",
    "path",
    "file",
)
_FRAMES = (*(word + end for word in ("frame", "image", "img") for end in _NUMBERING), "frames", "fid", "f")
_ROLES = {
    # The last are pandas' index, which keeps a row's place when others are dropped.
    "frame": (*_FRAMES, "filename", "file", "path", "index", "idx", "n", "i", "no", "nr", "unnamed0", ""),
    "target": (*(f"{word}id" for word in ("track", "tracker", "object", "obj", "target", "instance")), "track", "id"),
    "time": ("time", "times", "timems", "ts", "tms", "timestamp", "t", "seconds"),
    "absent": ("outside", "lost", "absent", "absence", "outofview"),
    "present": ("visible", "present", "exist", "exists", "found", "valid"),
    "angle": ("angle", "angledeg", "rotation", "theta"),
}


@dataclass(frozen=True)
class Columns:
    form: Form
    box: list[int]
    roles: dict[str, int]  # by the keys of _ROLES


def _squeezed(heading: str) -> str:
    return re.sub(r"(?<=.)(?:px|pixels?)$", "", re.sub(r"[\W_]+", "", heading.lower()))


def named_columns(headings: list[str]) -> Columns | None:
    """`bb_left`, `Left (px)` and `bbox.left` are all `left`. Names with a prefix go before bare ones."""
    names = [_PREFIX.sub("", _squeezed(heading)) for heading in headings]
    prefixed = [name if name != _squeezed(heading) else "?" for name, heading in zip(names, headings, strict=True)]
    for among, (form, spellings) in product((prefixed, names), _FORMS):
        box = [_first_of(spelling, among, headings) for spelling in spellings]
        if None not in box:
            rest = ["?" if i in box or (i and not name) else name for i, name in enumerate(names)]
            roles = {role: _first_of(spelling, rest, headings) for role, spelling in _ROLES.items()}
            return Columns(form, [i for i in box if i is not None], {r: i for r, i in roles.items() if i is not None})
    return None


def check_headings(headings: list[str], box: list[int], source: str) -> None:
    """Refuses a heading whose `box` columns are not in pixels, or are not the only box."""
    chosen, others = [headings[i] for i in box], [each for i, each in enumerate(headings) if i not in box]
    if any("%" in heading for heading in chosen) or "originalwidth" in map(_squeezed, others):
        raise BadInputError(
            f"{source}: the boxes are per cent of the picture, by a '%' or Label Studio's original_width in the "
            "heading. Convert them to pixels, and keep only x,y,w,h and the frame."
        )
    if _squeezed(chosen[0]) == "x" and (sign := _sign_of_centres(others)):
        raise BadInputError(
            f"{source}: beside {sign}, as in a detector's output, x and y are often the box's centre. "
            "Head them cx,cy if they are, or else left,top."
        )
    last_words = [re.sub(r"^[^\W_]+[\W_]+(?=\w)", "", each) for each in others]
    if _squeezed(chosen[0]).startswith("gt") and (second := named_columns(others) or named_columns(last_words)):
        raise BadInputError(
            f"{source} holds two boxes a row, from '{chosen[0]}' and from '{others[second.box[0]]}'. Keep one."
        )


def _sign_of_centres(others: list[str]) -> str:
    """Roboflow and Ultralytics call the centre x and y, and give it with a confidence and a class."""
    scores, classes = ([each for each in others if _squeezed(each) in names] for names in _OF_A_DETECTOR)
    return f"'{scores[0]}' and '{classes[0]}'" if scores and classes else ""


def _first_of(spellings: tuple[str, ...], names: list[str], headings: list[str]) -> int | None:
    """Of `width` and `bbox_width`, the longer is the box's. Two of one name say nothing."""
    for spelling in spellings:
        found = sorted((len(headings[i]), i) for i, name in enumerate(names) if name == spelling)
        if found:
            return found[-1][1] if len(found) == 1 or found[-1][0] > found[-2][0] else None
    return None


def unnamed_columns(rows: Rows, source: str) -> Columns:
    """A count of columns proves nothing: eight numbers are a polygon only if they draw one."""
    count, whole = rows.shape[1], rows[np.isfinite(rows).all(axis=1) & rows.any(axis=1)]
    if count == 4:
        return Columns("size", [0, 1, 2, 3], {})
    skew = _skew(whole) if count == 8 and not _are_two_boxes(whole) else np.ones(1)
    polygon = Columns("polygon", list(range(8)), {})
    if (skew < 0.05).all():
        return polygon
    if 6 <= count <= 10 and _is_mot(rows):
        flags = count > 6 and set(rows[:, 6].tolist()) == {0, 1}  # its 0 marks a row that does not count
        return Columns("size", [2, 3, 4, 5], {"frame": 0, "target": 1} | ({"present": 6} if flags else {}))
    if np.mean(skew < 0.25) >= 0.8:
        return polygon
    raise BadInputError(
        f"{source}: rows have {count} numbers, and are neither a box (left, top, width, height), the four corners "
        f"of one, nor MOT's frame (from 0 or 1), id, left, top, width, height. {NAME_THE_COLUMNS}"
    )


def _are_two_boxes(rows: Rows) -> bool:
    """A label beside a tracker's box draws a thin rectangle, with its corners out of turn."""
    first, second, third = (rows[:, 2 * i] + 1j * rows[:, 2 * i + 1] for i in range(3))
    return bool(2 * np.count_nonzero(np.abs(third - first) < 0.15 * np.abs(second - first)) > len(rows))


def _skew(rows: Rows) -> Rows:
    """How far four corners, in any order, are from a rectangle, as a share of its diagonal."""
    first, *others = (rows[:, 2 * i] + 1j * rows[:, 2 * i + 1] for i in range(4))
    skews = []
    for turn in range(3):
        opposite, one, other = others[turn:] + others[:turn]
        diagonals = np.abs(first - opposite), np.abs(one - other)
        off = np.maximum(np.abs(first + opposite - one - other), np.abs(diagonals[0] - diagonals[1]))
        skews.append(off / np.maximum(np.maximum(*diagonals), 1e-9))
    return np.asarray(np.min(skews, axis=0))


def _is_mot(rows: Rows) -> bool:
    frames, targets, sizes = rows[:, 0], rows[:, 1], rows[:, 4:6]
    if not ((rows[:, :2] % 1 == 0).all() and frames.min() in (0, 1) and (sizes > 1).all(axis=1).mean() >= 0.5):
        return False
    if rows.shape[1] == 6 and len(set(targets)) == 1 and targets[0] > 1:  # as well the x of frame, x, y, w, h, count
        return False
    scored = rows.shape[1] == 6 or not (np.abs(rows[:, 6]) > 1).any()
    return bool(scored and len(set(targets)) <= max(1, len(rows) / 2) and (np.ptp(frames) > 0 or len(rows) == 1))


def as_boxes(values: Rows, form: Form) -> Rows:
    """Left, top, width and height. A polygon becomes the upright box around it."""
    if form == "size":
        return values
    if form == "centre":
        return np.hstack([values[:, :2] - values[:, 2:] / 2, values[:, 2:]])
    corners = values.reshape(len(values), -1, 2)
    return np.hstack([corners.min(axis=1), np.ptp(corners, axis=1)])
