"""A route from a CSV file with `north_m` and `east_m` columns."""

import csv
import math
import re
from pathlib import Path

from testbed.core.errors import BadInputError
from testbed.tracker.labels import read_text

COLUMNS = ("north_m", "east_m")


def read_waypoints(path: Path) -> list[tuple[float, float]]:
    """The header names the columns and shows the separator. Titles, blank rows and other columns are ignored."""
    lines = read_text(path).splitlines()
    for start, line in enumerate(lines, 1):  # noqa: B007
        separator = next((each for each in "\t;,|" if each in line), ",")
        header = [re.sub(r"\W+", "_", cell.lower()).strip("_") for cell in _cells(line, separator)]
        if all(header.count(name) == 1 for name in COLUMNS):
            break
    else:
        raise BadInputError(f"{path} needs a header row that names the columns {' and '.join(COLUMNS)}, once each.")
    points = []
    decimal_commas = separator != "," and any(re.search(r"\d,\d", line) for line in lines[start:])
    for number, line in enumerate(lines[start:], start + 1):
        cells = _cells(line, separator)
        if not any(cells) or line.startswith("# "):  # not "#DIV/0!"
            continue
        if any(cells[len(header) :]):
            raise BadInputError(f"{path}, line {number}: more values than the header has columns. Use decimal points.")
        north, east = (
            _number((cells + [""] * len(header))[header.index(name)], name, f"{path}, line {number}", decimal_commas)
            for name in COLUMNS
        )
        points.append((north, east))
    return points


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])]


def _number(text: str, name: str, place: str, decimal_commas: bool) -> float:
    if re.fullmatch(rf"[-+]?[1-9][,{'.' * decimal_commas}]\d{{3}}", text):
        raise BadInputError(
            f"{place}: '{text}' could be thousands or decimals. Write all numbers with a decimal point and no grouping."
        )
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise BadInputError(f"{place}: {name} should be a number of metres, and is '{text}'.")
    return value
