"""A column of times, however it is written, as seconds."""

import math
import re

import numpy as np

from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.tracker.tables import MISSING, Table

DAY_S = 86_400.0
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)? ?(?:Z|[-+]\d\d:?\d\d)?")
_CLOCK = re.compile(r"(.*?)(\d+):(\d\d)(?::(\d\d))?([.,]\d+)?\s*(?:([ap])\.?m\b)?.*", re.IGNORECASE)
_EPOCHS = ((1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3))  # a count since 1970 above the first is in units of the second


def is_clock(cells: list[str]) -> bool:
    return any(":" in cell for cell in cells)


def counted_seconds(values: Array, unit_s: float | None) -> Array:
    """With no unit they are seconds, unless only a date can be that large."""
    known = values[np.isfinite(values)]
    if unit_s is None and len(known) > 1 and _is_hhmmss(known):
        seconds = 3600 * (values // 10_000) + 60 * (values // 100 % 100) + values % 100
        return _past_midnight(seconds, DAY_S)
    if unit_s is None and len(known) > 1:
        middle = float(np.median(known))
        spreadsheet_days = 30_000 < middle < 70_000 and np.median(np.abs(np.diff(known))) < 0.005
        unit_s = DAY_S if spreadsheet_days else next((unit for least, unit in _EPOCHS if middle > least), None)
    return values * (unit_s or 1.0)


def _is_hhmmss(known: Array) -> bool:
    """A time of day with no colons, as NMEA has it, skips 40 at each new minute. A count of seconds does not."""
    steps, new_minute = np.diff(known), np.diff(known // 100) != 0
    possible = (known >= 0) & (known < 240_000) & (known % 100 < 60) & (known // 100 % 100 < 60)
    if not (possible.all() and 0 < new_minute.sum() < len(steps) / 4):
        return False
    return bool(np.median(steps[new_minute]) <= 40 + 2 * np.median(steps))


def _past_midnight(seconds: Array, period_s: float) -> Array:
    known = ~np.isnan(seconds)
    seconds[known] = np.unwrap(seconds[known], period=period_s)
    return seconds


def clock_seconds(table: Table, column: int) -> Array:
    """Of any date but an ISO one only the time of day is read, so the order of day and month does not matter."""
    cells = ["" if cell.lower() in MISSING else cell for cell in table.cells(column)]
    if all(_ISO.fullmatch(cell) for cell in cells if cell):
        import pandas as pd

        moments = pd.to_datetime(pd.Series(cells), format="ISO8601", utc=True, errors="coerce")
        return np.asarray((moments - moments.min()).dt.total_seconds(), float)
    seconds, period_s = np.full(len(cells), math.nan), DAY_S
    for row, cell in enumerate(cells):
        if not cell:
            continue
        found = _CLOCK.fullmatch(cell)
        if not found or not (found[1] or found[4] or found[5] or found[6]):
            raise BadInputError(
                f"{table.place(row)}: '{cell[:40]}' is not a clear time. Write seconds, or hours:minutes:seconds."
            )
        _, first, second, third, fraction, half = found.groups()
        if fraction and not third:  # minutes and seconds, as a spreadsheet shows a time with a fraction
            first, second, third, period_s = "0", first, second, 3600.0
        hours = int(first) % 12 + 12 * (half.lower() == "p") if half else int(first)
        seconds[row] = 3600 * hours + 60 * int(second) + float(f"{third or 0}.{(fraction or '.0')[1:]}")
    return _past_midnight(seconds, period_s)
