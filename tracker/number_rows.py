"""Rows of bare numbers, however they are separated."""

import re
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from testbed.core.errors import BadInputError
from testbed.tracker.tables import MISSING

MAX_COORDINATE_PX = 1e9

_NO_HEADING = "A box is x,y,w,h in pixels. A heading may name those, or x1,y1,x2,y2, or cx,cy,w,h."
_TO_SPACES = str.maketrans(",;\"'[]()", " " * 8)
_COMMENT = re.compile(r"#(?: .*)?$|^%.*$|^sep=.$", re.MULTILINE)  # a spreadsheet's #DIV/0! is none
_COMMA_IN_DIGITS = re.compile(r"\d,\d")
_BLANK_BETWEEN_DIGITS = re.compile(r"\d[ \t]+-?\d")
_GAP = re.compile(r"\d[ \t]*[,;][ \t]*[,;][ \t,;]*-?\d")
_EMPTY_ROW = re.compile(r'^[ "]*(?:[,;\t][ "]*)+$', re.MULTILINE)
_NO_VALUE = re.compile(rf"(?<![^\s,;\"\[(])(?:{'|'.join(MISSING[1:])})(?![^\s,;\"\])])", re.IGNORECASE)
_COMMA_IN_QUOTES = re.compile(r'"-?\d+,[\d.]+"')
_IN_BRACKETS = re.compile(r"(?<!\w)\([\d.]+\)")
_MAYBE_THOUSANDS = re.compile(r"\d,\d{3}(?!\d)")
_MAYBE_GROUPED = re.compile(r"\d\.\d{3}(?!\d)")


def parse_numbers(text: str, source: str) -> NDArray[np.float64]:
    """Commas, semicolons, tabs or spaces separate. Blank lines and comments are skipped; empty cells are NaN."""
    if "#" in text or text.startswith(("sep=", "%")):
        text = _COMMENT.sub("", text)
    if text.strip():  # as the benchmarks write theirs
        with suppress(ValueError):
            rows = np.loadtxt(text.split("\n"), delimiter=",", ndmin=2, comments=None)
            if not (np.abs(rows) > MAX_COORDINATE_PX).any():
                return rows
    if "n" in text or "N" in text:
        text = _NO_VALUE.sub("nan", text)
    if ";" in text and _COMMA_IN_DIGITS.search(text):
        text = _with_decimal_points(text, source)
    if "(" in text and (bracketed := _IN_BRACKETS.search(text)):
        raise BadInputError(
            f"{source}, line {_line_of(bracketed)}: {bracketed[0]} may be a negative number. Write it without brackets."
        )
    if '"' in text and (quoted := _COMMA_IN_QUOTES.search(text)):
        raise BadInputError(
            f"{source}, line {_line_of(quoted)}: a comma stands inside quotes. "
            "Write numbers with a decimal point and no grouping."
        )
    if "," in text and (" " in text or "\t" in text):
        _refuse_mixed_separators(text, source)
    if any(mark in text for mark in (",,", ";", " ")) and (gap := _GAP.search(text)):
        raise BadInputError(f"{source}, line {_line_of(gap)}: a value is missing. Write nan where there is none.")
    if any(mark in text for mark in (",,", ";;", "\t\t", ", ,", '""')):
        text = _with_empty_rows_filled(text)
    lines = text.translate(_TO_SPACES).split("\n")
    if not any(line.strip() for line in lines):
        raise BadInputError(f"{source} holds no numbers.")
    try:
        rows = np.loadtxt(lines, ndmin=2, comments=None)
    except ValueError as error:
        raise BadInputError(f"{source}, {_first_fault(lines)}") from error
    if (np.abs(rows) > MAX_COORDINATE_PX).any():
        raise BadInputError(f"{source}, {_first_fault(lines)}")
    return rows


def _with_empty_rows_filled(text: str) -> str:
    """pandas writes a missing box as a row of empty cells, as many as the other rows have."""
    first = next((line for line in text.split("\n") if line.translate(_TO_SPACES).strip()), "")
    marks = sum(map(first.count, ",;\t"))
    missing = " ".join(["nan"] * len(first.translate(_TO_SPACES).split()))
    return _EMPTY_ROW.sub(lambda row: missing if sum(map(row[0].count, ",;\t")) == marks else "", text)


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
                advice = "Write nan for no value; start a comment with '# '." if columns else _NO_HEADING
                return f"line {number}: '{field[:40]}' is not a number. {advice}"
            if abs(value) > MAX_COORDINATE_PX:
                return f"line {number}: {field[:40]} is beyond the limit of {MAX_COORDINATE_PX:g}."
        columns = columns or len(fields)
        if fields and len(fields) != columns:
            return f"line {number}: {len(fields)} numbers, where the lines before it have {columns}."
    return "not a table of numbers."
