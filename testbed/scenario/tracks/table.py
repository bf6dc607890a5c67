"""Fixes from a CSV file, in metres or in degrees, and perhaps with heights, times or speeds."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.scenario.fields import HIGHEST_M
from testbed.scenario.target import MAX_ROUTE_M
from testbed.scenario.tracks.clocks import clock_seconds, counted_seconds, is_clock
from testbed.scenario.tracks.columns import Column, meanings, plain_name
from testbed.scenario.tracks.fixes import Fixes
from testbed.tracker.tables import Table, find_table, read_text

PLACES = (("latitude", "longitude"), ("north", "east"))
_NUMBERING = re.compile(
    r"|unnamed_\d+|n|i|no|nr|num|number|(?:(?:wp|waypoint|point|row)_?)?(?:id|idx|index|no|number)?|seq"
)
_NOTES = re.compile(r"(?:\w+_)?(?:notes?|names?|labels?|comments?|remarks?|descriptions?)(?:_\d+)?")
_NOT_FLOWN = {
    r"up|down|z|alt|altitude|height|ele|elevation|agl|amsl": "If it is the ground's height in metres, head it up_m",
    r"t|time|timestamp|seconds": "If it is the time in seconds, head it t_s",
    r"wait|hold|dwell": "For a stop, give the waypoint twice, with its times under t_s",
    r"v|speed|velocity|mps|kmh|kph|mph": "If it is the speed, head it speed_mps, speed_kmh or speed_mph",
    r"": "Give it a heading",
}
_SUMMARY = re.compile(
    r"(?:grand |sub)?totals?\b.*|sum|summe|gesamt|mean|average|avg|median|(?:min|max)(?:imum)?|std|count|length", re.I
)
_NUMBER = re.compile(r"(\D*)(\d{1,18})(?:\.0+)?")  # also `WP7`, and `7.0` as pandas and NumPy write it
_WITH_UNIT = re.compile(r"[-+]?[\d.,]+ ?([a-zA-Z/]+)")
_COMPASS = re.compile(r"([NSEW]?) ?([\d.,]+) ?°? ?([NSEW]?)")


def read_table(path: Path) -> Fixes:
    """Titles and blank rows are skipped. Columns that are not flown are named in the notes."""
    text = read_text(path).replace("\0", " ")  # some loggers pad their cells with it
    table = find_table(text, str(path), lambda headings: bool(_places(meanings(headings))), ragged=True)
    if not table:
        raise BadInputError(f"{path} needs a header row that names north_m and east_m, or lat and lon, once each.")
    table = table.without_empty_rows()
    if len(table.lines) < 2:
        raise BadInputError(f"{path} needs at least two waypoints below its header.")
    table = _units_in_headings(table)
    named = meanings(table.headings)
    names = _places(named)
    in_degrees, places = names == PLACES[0], [named[name][0].place for name in names]
    chosen = _chosen(table, named, in_degrees)
    clock = chosen.pop("time") if "time" in chosen and is_clock(table.cells(chosen["time"].place)) else None
    used = [*places, *(column.place for column in chosen.values())]
    sides = _hemispheres(table, places) if in_degrees else {}
    numbers = (_signed(table, places, sides) if in_degrees else table).numbers(*used)
    used += sides.values()
    values, unknown = dict(zip(chosen, numbers.T[2:], strict=True)), np.full(len(numbers), np.nan)
    up_m, speed_mps = (values[n] * (chosen[n].scale or 1) if n in chosen else unknown for n in ("up", "speed"))
    if clock:
        t_s, used = clock_seconds(table, clock.place), [*used, clock.place]
    else:
        t_s = counted_seconds(values["time"], chosen["time"].scale) if "time" in chosen else unknown
    fixes = Fixes(str(path), in_degrees, numbers[:, :2], up_m, t_s, speed_mps)
    others = [column for column in range(len(table.headings)) if column not in used and any(table.cells(column))]
    if passed := [table.headings[column] for column in others if _is_passed_over(table, column, fixes)]:
        fixes.notes.append(f"These columns are not flown: {', '.join(passed)[:300]}.")
    _check_places(table, used, fixes)
    return fixes


def _places(named: dict[str, list[Column]]) -> tuple[str, ...]:
    """Metres, if it has both."""
    return next((pair for pair in PLACES[::-1] if all(len(named.get(name, ())) == 1 for name in pair)), ())


def _chosen(table: Table, named: dict[str, list[Column]], in_degrees: bool) -> dict[str, Column]:
    """The columns of the height, the time and the speed. Beside metres, an altitude may be the drone's."""
    filled = {name: [each for each in columns if any(table.cells(each.place))] for name, columns in named.items()}
    heights = filled.get("up", []) + [Column(place, -(scale or 1)) for place, scale in filled.get("down", [])]
    if len(heights) > 1:
        both = " and ".join(table.headings[each.place] for each in heights)
        raise BadInputError(f"{table.source} has both {both}. Keep one column of heights.")
    times = [
        each
        for each in filled.get("time", [])
        if plain_name(table.headings[each.place]) != "date" or is_clock(table.cells(each.place))
    ]
    speeds = [each for each in filled.get("speed", []) if each.scale]
    found = {"up": heights or filled.get("altitude", []) * in_degrees, "time": times, "speed": speeds}
    return {name: columns[0] for name, columns in found.items() if columns}


def _units_in_headings(table: Table) -> Table:
    """Some loggers write a unit in each cell, as in `98.4 m`."""
    if isinstance(table.columns, np.ndarray):
        return table
    named, headings, columns = meanings(table.headings), list(table.headings), list(table.columns)
    for place in (each.place for name in ("altitude", "speed") for each in named.get(name, []) if not each.scale):
        cells = table.cells(place)
        first = _WITH_UNIT.fullmatch(next(filter(None, cells), ""))
        if first and meanings([heading := f"{headings[place]} ({first[1]})"]):
            headings[place], columns[place] = heading, [cell.removesuffix(first[1]) for cell in cells]
    return replace(table, headings=headings, columns=columns)


def _hemispheres(table: Table, places: list[int]) -> dict[int, int]:
    """For the latitude and the longitude, the column that holds its N or S, or its E or W."""
    return {
        place: place + 1
        for place, letters in zip(places, ({"N", "S"}, {"E", "W"}), strict=True)
        if place + 1 < len(table.headings) and set(map(str.upper, table.cells(place + 1))) <= letters | {""}
    }


def _signed(table: Table, places: list[int], sides: dict[int, int]) -> Table:
    """With `33.9° S` as -33.9."""

    def signed(cell: str, side: str) -> str:
        found = _COMPASS.fullmatch(cell)
        return "-" * bool({found[1], found[3], side.upper()} & {"S", "W"}) + found[2] if found else cell

    if isinstance(table.columns, np.ndarray):
        return table
    columns = list(table.columns)
    for place in places:
        columns[place] = list(map(signed, table.cells(place), table.cells(sides.get(place, place))))
    return replace(table, columns=columns)


def _check_places(table: Table, used: list[int], fixes: Fixes) -> None:
    """A receiver may miss a fix or a height, but someone who writes metres has missed nothing on purpose."""
    points, unit = fixes.spots, "degrees" if fixes.in_degrees else "metres"
    limits: tuple[int, ...] = (90, 360) if fixes.in_degrees else (MAX_ROUTE_M, MAX_ROUTE_M)
    if not fixes.in_degrees and not np.isnan(fixes.up_m).all():
        points, limits = np.c_[points, fixes.up_m], (*limits, HIGHEST_M)
    for row, axis in np.argwhere(~(np.abs(points) <= limits) & ~(np.isnan(points) & fixes.in_degrees)):
        raise BadInputError(
            f"{table.place(row)}: {plain_name(table.headings[used[axis]])} should be a number of {unit} from "
            f"-{limits[axis]} to {limits[axis]}, and is '{table.cells(used[axis])[row]}'."
        )
    if fixes.in_degrees:
        return
    if _ends_in_a_sum(table, fixes.spots):
        raise BadInputError(f"{table.place(-1)}: this row is the sum of those above, not a waypoint. Delete it.")
    if len(points) > 3 and not fixes.spots[-3:].any() and np.isnan(fixes.t_s[-1]):
        raise BadInputError(f"{table.place(-1)}: the last rows are all 0, as unused formulas leave them. Delete them.")


def _is_passed_over(table: Table, column: int, fixes: Fixes) -> bool:
    """False for a numbering or notes. One that seems to hold what the route lacks is refused."""
    heading, cells = table.headings[column], table.cells(column)
    name = plain_name(heading)
    numbering = _NUMBERING.fullmatch(name) and (name or column == 0)
    if not numbering and not _NOTES.fullmatch(name):
        paced = fixes.timed or not np.isnan(fixes.speed_mps).all()
        needless = fixes.in_degrees or not np.isnan(fixes.up_m).all(), fixes.timed, False, paced, fixes.in_degrees
        for (words, why), known in zip(_NOT_FLOWN.items(), needless, strict=True):
            if not known and any(re.fullmatch(words, word) for word in name.split("_")):
                raise BadInputError(
                    f"{table.source}: the column '{heading or column + 1}' would not be flown. "
                    f"{why}. Otherwise delete the column, or head it 'note'."
                )
        return bool(name)
    struck_out = column == 0 and not all(cell.startswith("#") for cell in cells)
    for row, cell in enumerate(cells):
        if _SUMMARY.fullmatch(cell.strip(":")) or (struck_out and cell.startswith("#")):
            raise BadInputError(f"{table.place(row)}: a row marked '{cell}' is not a waypoint. Delete or rename it.")
    if numbering and not fixes.timed:
        _check_rising(table, column)
    return False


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
