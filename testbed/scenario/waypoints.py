"""A route from a CSV file with `north_m` and `east_m` columns, and perhaps `up_m` or `down_m`."""

import re
from pathlib import Path

import numpy as np

from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.scenario.fields import HIGHEST_M, REACH_M
from testbed.tracker.tables import Table, find_table, read_text

COLUMNS = ("north_m", "east_m")
HEIGHTS = {"up_m": 1, "down_m": -1}
_NUMBERING = re.compile(
    r"|unnamed_\d+|n|i|no|nr|num|number|(?:(?:wp|waypoint|point|row)_?)?(?:id|idx|index|no|number)?|seq"
)
_NOTES = re.compile(r"(?:\w+_)?(?:notes?|names?|labels?|comments?|remarks?|descriptions?)(?:_\d+)?")
_NOT_FLOWN = {
    r"up|down|z|alt|altitude|height|ele|elevation|agl|amsl": "If it is the ground's height in metres, head it up_m",
    r"t|s|time|timestamp|date|seconds|wait|hold|dwell": "A route's file has no times; set target.times_s",
    r"v|speed|velocity|mps|kmh|kph|mph": "A route has no speeds yet; set target.speed_mps",
}
_DEGREES = re.compile(r"(?:lat|latitude|lon|lng|long|longitude)(?:_deg)?")
_SUMMARY = re.compile(
    r"(?:grand |sub)?totals?\b.*|sum|summe|gesamt|mean|average|avg|median|(?:min|max)(?:imum)?|std|count|length", re.I
)
_NUMBER = re.compile(r"(\D*)(\d{1,18})(?:\.0+)?")  # also `WP7`, and `7.0` as pandas and NumPy write it


def read_waypoints(path: Path) -> list[tuple[float, ...]]:
    """Titles and blank rows are skipped. Beside those columns there may be a numbering and notes."""
    table = find_table(read_text(path), str(path), _is_heading, ragged=True)
    names = [_name(heading) for heading in table.headings] if table else []
    if not table or any(names.count(name) != 1 for name in COLUMNS):
        degrees = " Latitude and longitude are not read: convert them to metres from the start." * bool(
            any(map(_DEGREES.fullmatch, names))
        )
        raise BadInputError(
            f"{path} needs a header row that names the columns {' and '.join(COLUMNS)}, once each.{degrees}"
        )
    table = table.without_empty_rows()
    if len(table.lines) < 2:
        raise BadInputError(f"{path} needs at least two waypoints below its header.")
    filled = [column for column, name in enumerate(names) if name in HEIGHTS and any(table.cells(column))]
    heights = [names[column] for column in filled]
    if len(heights) > 1:
        raise BadInputError(f"{path} has both {' and '.join(heights)}. Keep one column of heights.")
    flown, limits_m = (*COLUMNS, *heights), (REACH_M, REACH_M, HIGHEST_M)[: 2 + len(heights)]
    columns = [*map(names.index, COLUMNS), *filled]
    points = table.numbers(*columns)
    for column in range(len(names)):
        if column not in columns and any(table.cells(column)):
            _check_other_column(table, column)
    for row, axis in np.argwhere(~(np.abs(points) <= limits_m)):
        raise BadInputError(
            f"{table.place(row)}: {flown[axis]} should be a number of metres from -{limits_m[axis]} to "
            f"{limits_m[axis]}, and is '{table.cells(columns[axis])[row]}'."
        )
    if _ends_in_a_sum(table, points[:, :2]):
        raise BadInputError(f"{table.place(-1)}: this row is the sum of those above, not a waypoint. Delete it.")
    if len(points) > 3 and not points[-3:, :2].any():
        raise BadInputError(f"{table.place(-1)}: the last rows are all 0, as unused formulas leave them. Delete them.")
    points[:, 2:] *= [HEIGHTS[name] for name in heights]
    return list(map(tuple, points.tolist()))


def _name(heading: str) -> str:
    return re.sub(r"\W+", "_", heading.lower()).strip("_")


def _is_heading(headings: list[str]) -> bool:
    names = set(map(_name, headings))
    return set(COLUMNS) <= names or sum(bool(_DEGREES.fullmatch(name)) for name in names) > 1


def _check_other_column(table: Table, column: int) -> None:
    heading, cells = table.headings[column], table.cells(column)
    name = _name(heading)
    numbering = _NUMBERING.fullmatch(name) and (name or column == 0)
    if not numbering and not _NOTES.fullmatch(name):
        reasons = (why for words, why in _NOT_FLOWN.items() if any(re.fullmatch(words, w) for w in name.split("_")))
        raise BadInputError(
            f"{table.source}: the column '{heading or column + 1}' would not be flown. "
            f"{next(reasons, 'A route has only north_m, east_m and up_m')}. Delete the column, or head it 'note'."
        )
    struck_out = column == 0 and not all(cell.startswith("#") for cell in cells)
    for row, cell in enumerate(cells):
        if _SUMMARY.fullmatch(cell.strip(":")) or (struck_out and cell.startswith("#")):
            raise BadInputError(f"{table.place(row)}: a row marked '{cell}' is not a waypoint. Delete or rename it.")
    if numbering:
        _check_rising(table, column)


def _check_rising(table: Table, column: int) -> None:
    """Where most cells are numbered alike. Among plain numbers, a row without one is no waypoint."""
    found = [_NUMBER.fullmatch(cell) for cell in table.cells(column)]
    prefixes = {match[1] for match in found if match}
    if len(prefixes) != 1 or 2 * sum(map(bool, found)) <= len(found):
        return
    last = -1
    for row, match in enumerate(found):
        if int(match[2]) <= last if match else prefixes == {""}:
            raise BadInputError(
                f"{table.place(row)}: this row breaks the rising order of the column '{table.headings[column] or 1}'. "
                "Keep one route's waypoints, in the order to drive them."
            )
        last = int(match[2]) if match else last


def _ends_in_a_sum(table: Table, points: Array) -> bool:
    """A rectangle's fourth corner may be the sum of the others too, but no blank row sets it apart."""
    apart = len(points) > 2 and table.lines[-1] - table.lines[-2] > 1 == table.lines[1] - table.lines[0]
    telling = points[-1].any() if apart else len(points) > 4 and points[-1].all()
    return bool(telling and np.allclose(points[-1], points[:-1].sum(axis=0)))
