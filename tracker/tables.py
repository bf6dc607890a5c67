"""Tables with a heading, as spreadsheets, pandas, NumPy and people write them."""

import csv
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from testbed.core.errors import BadInputError

MAX_FILE_BYTES = 100_000_000
MAX_LINES_ABOVE = 100  # titles and notes above a heading
MISSING = ("", "nan", "na", "n/a", "#n/a", "<na>", "none", "null")

_SEPARATORS = "\t;,|"
_NUMBERS_ALONE = re.compile(r"[-+\d.e]+(?:[\s,;|]+[-+\d.e]+)+[\s,;|]*", re.IGNORECASE)
_COMMA_IN_NUMBER = re.compile(r"[-+]?[\d.]*\d,\d+(?:e[-+]?\d+)?", re.IGNORECASE)
_COMMENT_START = re.compile(r"^ *(?:[#%]+|//) *(?![\s,;|])(?:[\w ]+[:=]\s*)?")
_COMMENT = re.compile(r"^[ \t]*# .*", re.MULTILINE)
_REMARK = re.compile(r"\s#\s.*")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadInputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error


@dataclass(frozen=True)
class Table:
    source: str
    headings: list[str]  # as written
    columns: Sequence[Sequence[str]] | NDArray[np.float64]  # one for each heading; an array if all cells are numbers
    lines: Sequence[int]  # of the rows

    def place(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]}"

    def cells(self, column: int) -> list[str]:
        return [str(cell).strip() for cell in self.columns[column]]

    def without_empty_rows(self) -> "Table":
        if isinstance(self.columns, np.ndarray):
            return self
        kept = ["".join(row).strip() for row in zip(*self.columns, strict=True)]
        columns = [list(compress(column, kept)) for column in self.columns]
        return replace(self, columns=columns, lines=list(compress(self.lines, kept)))

    def numbers(self, *columns: int) -> NDArray[np.float64]:
        """Rows by columns, with NaN for a missing value. The columns share one decimal mark."""
        if isinstance(self.columns, np.ndarray):
            return self.columns[list(columns)].T
        try:
            values = [np.fromiter(map(float, self.columns[column]), float) for column in columns]
        except ValueError:
            cells = {column: [cell.strip(" \t[]'") for cell in self.columns[column]] for column in columns}
            commas = [cell for each in cells.values() for cell in each if _COMMA_IN_NUMBER.fullmatch(cell)]
            sure = any(not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
            doubtful = re.compile(rf"[-+]?[1-9]\d{{0,2}}[{'.' if sure else ','}]\d{{3}}")
            values = [
                np.array([self._number(cell, row, column, doubtful) for row, cell in enumerate(cells[column])])
                for column in columns
            ]
        return np.array(values).T

    def _number(self, cell: str, row: int, column: int, doubtful: re.Pattern[str]) -> float:
        if doubtful.fullmatch(cell):
            raise BadInputError(
                f"{self.place(row)}: '{cell}' could be thousands or decimals. "
                "Write all numbers with a decimal point and no grouping."
            )
        try:
            return math.nan if cell.lower() in MISSING else float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            raise BadInputError(
                f"{self.place(row)}: '{cell[:40]}' is not a number, under '{self.headings[column]}'."
            ) from None


def find_table(text: str, source: str, is_heading: Callable[[list[str]], bool], ragged: bool = False) -> Table | None:
    """The rows below the first line that `is_heading` accepts, which may be a comment, as NumPy and MATLAB write it.

    Blank lines and `# ` comments are left out, and a row of empty cells is kept. `ragged` rows may end early.
    """
    for number, line in enumerate(text.split("\n", MAX_LINES_ABOVE)[:MAX_LINES_ABOVE], 1):
        if _NUMBERS_ALONE.fullmatch(line.strip()):
            return None
        named, commented = _COMMENT_START.subn("", line[:10_000])
        separator = max(_SEPARATORS, key=named.count) if any(mark in named for mark in _SEPARATORS) else " "
        headings = [cell.strip(" \t[]'") for cell in _cells(named, separator)]
        if not is_heading(headings):
            continue
        lines = (_COMMENT.sub("", text) if "#" in text else text).rstrip("\n").split("\n")[number:]
        first = next((line for line in lines if line.strip()), separator)
        # NumPy writes a heading as it is given, whatever separates the rows.
        if separator == " " or separator not in "".join(lines[:MAX_LINES_ABOVE]) + first:
            separator = next((mark for mark in _SEPARATORS if mark in first), " ")
        if commented and (extra := len(headings) - len(_cells(first, separator))) > 0:  # a sentence around the names
            runs = (headings[start : len(headings) - extra + start] for start in range(extra + 1))
            headings = next(filter(is_heading, runs), headings)
        return _table(lines, number, source, headings, separator, ragged and separator != " ")
    return None


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:10_000].strip(" ")], delimiter=separator, skipinitialspace=True), [])


def _table(lines: list[str], above: int, source: str, headings: list[str], separator: str, ragged: bool) -> Table:
    width, rows, numbers = len(headings), [], [above]
    if any(map(str.strip, lines)):
        with suppress(ValueError):  # much faster than the csv module
            values = np.loadtxt(lines, delimiter=separator.strip(" ") or None, ndmin=2, comments=None)
            if values.shape == (len(lines), width):
                return Table(source, headings, values.T, range(above + 1, above + 1 + len(lines)))
    reader = csv.reader((line.strip(" ") for line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in filter(None, reader):
            numbers.append(above + reader.line_num)
            if len(cells) != width or "#" in cells[-1]:
                cells = _fitted(cells, headings, separator, ragged, f"{source}, line {numbers[-1]}")
            rows.append(cells)
    except csv.Error as error:
        raise BadInputError(f"{source}, line {numbers[-1] + 1}: a quote is out of place or never closed.") from error
    return Table(source, headings, list(zip(*rows, strict=True)) or [()] * width, numbers[1:])


def _fitted(cells: list[str], headings: list[str], separator: str, ragged: bool, place: str) -> list[str]:
    """Without a remark at its end, and with the empty cells that some programs leave off."""
    width = len(headings)
    if not ragged and any(cells) and any(headings[len(cells) :]):
        raise BadInputError(f"{place}: {len(cells)} values, where the heading names {width} columns.")
    last = _REMARK.sub("", separator.join(cells[width - 1 :])).rstrip(separator + " ")
    if len(cells) > width and separator in last:
        raise BadInputError(
            f"{place}: more values than the heading, which names {width} columns. "
            "Name every column, and use decimal points."
        )
    return [*cells[: width - 1], *[""] * (width - 1 - len(cells)), last]
