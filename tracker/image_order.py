"""The order that the names of a folder's images mean."""

import re
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from itertools import pairwise, takewhile
from pathlib import Path

from testbed.core.errors import BadInputError

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"({'|'.join(MONTHS)})[a-z]*"
_DAY_THEN_MONTH = re.compile(rf"(?<!\d)(\d\d?)[-_. ]?{_MONTH}[-_., ]*(\d{{4}})")
_MONTH_THEN_DAY = re.compile(rf"{_MONTH}[-_. ]?(\d\d?)[-_., ]+(\d{{4}})")
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d?)([-_.])(\d\d?)\2((?:19|20)\d\d)(?!\d)")
_EIGHT_DIGITS = re.compile(r"(?<!\d)(\d\d)()(\d\d)((?:19|20)\d\d)(?=(?:\d{6})?(?!\d))")  # 19 and 20 are no month
_TWELVE_HOURS = re.compile(r"(?<!\d)(\d\d?)([-_.:]\d\d[-_.:]\d\d(?:[.,]\d+)?)[\s_-]?([ap])m(?![a-z])")
_DECIMAL = re.compile(r"(?<!\d)(?<!\d[.,])\d+[.,](\d+)(?![.,]?\d)")
_MINUS = re.compile(r"(?<![^\W_])-\d")
_CAMERA = re.compile(r"(?<![a-z])cam(?:era)?[-_ ]?(\d\d?)[-_ .]+\D*\d")
_RENAME = "Move the other images away, or rename the frames 1, 2, 3 and so on."


def natural_order(name: str) -> list[int | str]:
    """A sort key that puts `2.jpg` before `10.jpg`."""
    return [int(part) if i % 2 else part.lower() for i, part in enumerate(re.split(r"(\d+)", name))]


def in_order(images: Sequence[Path]) -> tuple[Path, ...]:
    """Refuses names that are not one series, since a stray image or a second camera would be tracked as a frame."""
    names = [_with_plain_times(image.stem.lower()) for image in images]
    if len({match[1] for name in names if (match := _CAMERA.search(name))}) > 1:
        raise BadInputError(f"{images[0].parent} holds the images of several cameras, by their names. {_RENAME}")
    orders = {tuple(_order(reading, images)) for reading in _date_readings(names)}
    if len(orders) > 1:
        raise BadInputError(f"{images[0]}: the dates in these names may have the day or the month first. {_RENAME}")
    return tuple(images[index] for index in orders.pop())


def _with_plain_times(name: str) -> str:
    name = _DAY_THEN_MONTH.sub(lambda m: f"{m[3]}-{MONTHS.index(m[2]) + 1}-{m[1]}_", name)
    name = _MONTH_THEN_DAY.sub(lambda m: f"{m[3]}-{MONTHS.index(m[1]) + 1}-{m[2]}_", name)
    return _TWELVE_HOURS.sub(lambda m: f"{int(m[1]) % 12 + 12 * (m[3] == 'p')}{m[2]}", name)


def _date_readings(names: list[str]) -> list[list[str]]:
    """The names with the year first, once for each order of day and month that fits them all."""
    pattern = _YEAR_LAST if _YEAR_LAST.search(names[0]) else _EIGHT_DIGITS
    found = [match for name in names if (match := pattern.search(name))]
    readings = []
    for month, day in ((1, 3), (3, 1)) if len(found) == len(names) else ():
        try:
            dates = [date(int(match[4]), int(match[month]), int(match[day])) for match in found]
        except ValueError:
            continue
        readings.append([pattern.sub(f"{each}_", name, count=1) for each, name in zip(dates, names, strict=True)])
    return readings or [names]


def _order(names: list[str], images: Sequence[Path]) -> list[int]:
    # `1.9` beside `1.10` is a count, since a fraction of varying length never ends in 0.
    fractions = {digits for name in names for digits in _DECIMAL.findall(name)}
    counts = len(set(map(len, fractions))) > 1 and any(re.fullmatch(r"[1-9]\d*0", digits) for digits in fractions)
    signed = len({len(_MINUS.findall(name)) for name in names}) > 1
    number = r"\d+" if counts else r"(?<!\d[.,])\d+[.,]\d+(?![.,]?\d)|\d+"
    number = rf"(?:{number})(?:e[-+]\d\d(?![\w-]))?"
    splitter = re.compile(rf"((?:(?<![^\W_])-)?{number})" if signed else f"({number})")
    keys = [
        tuple(Decimal(part.replace(",", ".")) if i % 2 else part for i, part in enumerate(splitter.split(name)))
        for name in names
    ]
    order = sorted(range(len(names)), key=keys.__getitem__)
    if all(len(key) == 1 for key in keys) or len({key[::2] for key in keys}) == 1:
        places = keys
    else:  # such as a hash or a caption after each frame's number
        alike = takewhile(lambda parts: len(set(parts)) == 1, zip(*keys, strict=False))
        first_number = len(list(alike)) | 1
        places = [key[: first_number + 1] for key in keys]
    for before, after in pairwise(order):
        one, other = places[before], places[after]
        if one == other or (places is not keys and (len(one) != len(other) or one[:-1] != other[:-1])):
            raise BadInputError(
                f"{images[0].parent}: {images[before].name} and {images[after].name} are not two frames of one "
                f"series. {_RENAME}"
            )
    start = _restart([keys[index][1::2] for index in order])
    return order[start:] + order[:start]


def _restart(numbers: list[tuple[Decimal | str, ...]]) -> int:
    """Where a sorted series begins if its camera counted past 9999, or its clock past midnight."""
    fields = list(zip(*numbers, strict=False))
    at = next((at for at, field in enumerate(fields) if len(set(field)) > 1), None)
    if at is None or len(numbers) < 3:
        return 0
    values = [float(value) for value in fields[at]]
    steps = [after - before for before, after in pairwise(values)]
    hours = (values[0], values[-1]) == (0, 23) and len(fields) - at >= 3
    counter = values[0] <= 1 and values[-1] in (999, 9999, 99999)
    return steps.index(max(steps)) + 1 if (hours or counter) and max(steps) > values[-1] / 2 else 0
