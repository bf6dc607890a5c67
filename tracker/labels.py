"""Text files of boxes, one row a frame: benchmark labels and trackers' results."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from testbed.core.errors import BadInputError
from testbed.tracker.types import Box

Boxes = NDArray[np.float64]  # frames x (left, top, width, height); a row of NaN where there is no box

MAX_FILE_BYTES = 100_000_000
MAX_COORDINATE_PX = 1e9

_TO_SPACES = str.maketrans(",;\"'[]()", " " * 8)
_SIDES = (("left", "x", "l"), ("top", "y", "t"), ("width", "w"), ("height", "h"))  # as headings spell them
_COMMENT = re.compile(r"#(?: .*)?$|^sep=.$", re.MULTILINE)  # a spreadsheet's #DIV/0! is none
_COMMA_IN_DIGITS = re.compile(r"\d,\d")
_BLANK_BETWEEN_DIGITS = re.compile(r"\d[ \t]+-?\d")
_GAP = re.compile(r"\d[ \t]*[,;][ \t]*[,;][ \t,;]*-?\d")
_COMMA_IN_QUOTES = re.compile(r'"-?\d+,[\d.]+"')
_MAYBE_THOUSANDS = re.compile(r"\d,\d{3}(?!\d)")
_MAYBE_GROUPED = re.compile(r"\d\.\d{3}(?!\d)")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadInputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error


def read_numbers(path: Path, skip_heading: bool = False) -> NDArray[np.float64]:
    """A table of numbers, separated by commas, semicolons, tabs or spaces. Skips blank lines and `#` comments."""
    return _parse(("# " if skip_heading else "") + read_text(path), str(path))


def read_boxes(path: Path) -> Boxes:
    """Rows of `left, top, width, height` as written. VOT's four corners become the upright box around them."""
    rows = read_numbers(path)
    if rows.shape[1] == 8:
        corners = rows.reshape(-1, 4, 2)
        rows = np.hstack([corners.min(axis=1), np.ptp(corners, axis=1)])
    elif rows.shape[1] != 4:
        raise BadInputError(
            f"{path}: rows have {rows.shape[1]} numbers. A box has 4 (left, top, width, height) and a polygon 8."
        )
    rows[np.isnan(rows).any(axis=1)] = np.nan
    return rows


def parse_box(text: str, source: str) -> Box:
    """One box as typed on a command line; `source` names the option."""
    numbers = _parse(text, source)
    if numbers.shape != (1, 4) or not has_box(numbers)[0]:
        raise BadInputError(f"{source} needs LEFT,TOP,WIDTH,HEIGHT in pixels with a size above 0, not '{text}'.")
    return Box(*numbers[0].tolist())


def has_box(boxes: Boxes) -> NDArray[np.bool_]:
    """Files write "no box" as NaN or as a box without area."""
    return np.isfinite(boxes).all(axis=-1) & (boxes[..., 2] > 0) & (boxes[..., 3] > 0)


def format_box(box: Box | None) -> str:
    return "nan,nan,nan,nan" if box is None else ",".join(repr(round(float(value), 4)) for value in box)


def _parse(text: str, source: str) -> NDArray[np.float64]:
    if "#" in text or text.startswith("sep="):
        text = _COMMENT.sub("", text)
    if ";" in text and _COMMA_IN_DIGITS.search(text):
        text = _with_decimal_points(text, source)
    if '"' in text and (quoted := _COMMA_IN_QUOTES.search(text)):
        raise BadInputError(
            f"{source}, line {_line_of(quoted)}: a comma stands inside quotes. "
            "Write numbers with a decimal point and no grouping."
        )
    if "," in text and (" " in text or "\t" in text):
        _refuse_mixed_separators(text, source)
    if any(mark in text for mark in (",,", ";", " ")) and (gap := _GAP.search(text)):
        raise BadInputError(f"{source}, line {_line_of(gap)}: a value is missing. Write nan where there is none.")
    lines = text.translate(_TO_SPACES).split("\n")
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    heading = lines[first].lower().split()
    # Only these names are trusted: x1, y1, x2, y2 are corners, which must not be read as a size.
    columns = [[i for i, name in enumerate(heading) if name in side] for side in _SIDES]
    if headed := all(len(found) == 1 for found in columns):
        lines[first] = ""
    if not any(line.strip() for line in lines):
        raise BadInputError(f"{source} holds no numbers.")
    try:
        rows = np.loadtxt(lines, ndmin=2, comments=None)
    except ValueError as error:
        raise BadInputError(f"{source}, {_first_fault(lines)}") from error
    if (np.abs(rows) > MAX_COORDINATE_PX).any():
        raise BadInputError(f"{source}, {_first_fault(lines)}")
    if headed and rows.shape[1] != len(heading):
        raise BadInputError(f"{source}: the heading names {len(heading)} columns but rows have {rows.shape[1]}.")
    return rows[:, [found[0] for found in columns]] if headed else rows


def _with_decimal_points(text: str, source: str) -> str:
    """Spreadsheets separate by semicolons where the comma is the decimal mark."""
    doubtful = _MAYBE_THOUSANDS.search(text)
    if doubtful and ("." in text or len(_MAYBE_THOUSANDS.findall(text)) == text.count(",")):
        raise BadInputError(
            f"{source}, line {_line_of(doubtful)}: the comma may mark decimals or thousands. "
            "Write numbers with a decimal point and no grouping."
        )
    if grouped := _MAYBE_GROUPED.search(text):
        raise BadInputError(
            f"{source}, line {_line_of(grouped)}: the point may mark thousands, since other numbers have a decimal "
            "comma. Write numbers with a decimal point and no grouping."
        )
    return text.replace(",", ".")


def _refuse_mixed_separators(text: str, source: str) -> None:
    """`1,5 2,5 3,5 4,5` is a box with decimal commas or a polygon."""
    for number, line in enumerate(text.split("\n"), 1):
        if _COMMA_IN_DIGITS.search(line) and _BLANK_BETWEEN_DIGITS.search(line):
            raise BadInputError(
                f"{source}, line {number}: both commas and blanks stand between numbers. "
                "Use one separator and a decimal point."
            )


def _line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def _first_fault(lines: list[str]) -> str:
    columns = 0
    for number, line in enumerate(lines, 1):
        fields = line.split()
        for field in fields:
            try:
                value = float(np.loadtxt([field], comments=None))
            except ValueError:
                return (
                    f"line {number}: '{field[:40]}' is not a number. Write nan for no value; start a comment with '# '."
                )
            if abs(value) > MAX_COORDINATE_PX:
                return f"line {number}: {field[:40]} is beyond the limit of {MAX_COORDINATE_PX:g}."
        columns = columns or len(fields)
        if fields and len(fields) != columns:
            return f"line {number}: {len(fields)} numbers, where the lines before it have {columns}."
    return "not a table of numbers."
