"""What the headings of a route's table mean."""

import re
from typing import NamedTuple

_FEET = dict.fromkeys(("ft", "feet", "foot"), 0.3048)
_METRES = dict.fromkeys(("m", "metres", "meters", "metre", "meter"), 1.0)
_DEGREES = dict.fromkeys(("deg", "degrees", "dd", "wgs84", "decimal", "decimal_degrees", "n_s", "e_w"), 1.0)
_TIMES = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "millis", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "usec", "µs", "microseconds"), 1e-6),
    **dict.fromkeys(("min", "minutes"), 60.0),
    **dict.fromkeys(("h", "hours"), 3600.0),
    "ns": 1e-9,
}
_SPEEDS = {
    **dict.fromkeys(("mps", "m_s", "m_sec"), 1.0),
    **dict.fromkeys(("kmh", "km_h", "kph", "kmph"), 1 / 3.6),
    **dict.fromkeys(("kn", "kt", "kts", "knots"), 0.514444),
    "mph": 0.44704,
}
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_OF = r"(?:(?:gps|position|location|enhanced)_?)?"
_MEANINGS = {  # the pattern of a heading without its unit, and the units
    "north": ("north", {"m": 1.0}),
    "east": ("east", {"m": 1.0}),
    "latitude": (f"{_OF}(?:lat|latitude)", _DEGREES),
    "longitude": (f"{_OF}(?:lon|lng|long|longitude)", _DEGREES),
    "up": ("up", _METRES | _FEET),
    "down": ("down", _METRES | _FEET),
    "altitude": (f"{_OF}(?:alt|altitude|ele|elev|elevation|height)(?:_(?:a?msl|above_sea_?level))?", _METRES | _FEET),
    "time": (
        f"{_OF}(?:utc_?|unix_?|local_?)?(?:t|time|time_?stamp|date_?time|date|(?:seconds_)?elapsed(?:_time)?|seconds)"
        "(?:_(?:utc|gmt|local|iso))?",
        _TIMES,
    ),
    "speed": (f"{_OF}(?:v|speed|ground_?speed|velocity)", _SPEEDS),
}


class Column(NamedTuple):
    place: int
    scale: float | None  # to SI units, if its heading names a unit


def plain_name(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", heading.lower()).strip("_")


def meanings(headings: list[str]) -> dict[str, list[Column]]:
    found: dict[str, list[Column]] = {}
    for place, heading in enumerate(headings):
        names = plain_name(heading), plain_name(_CAMEL_HUMP.sub("_", heading))
        for meaning, (pattern, units) in _MEANINGS.items():
            whole = re.compile(f"{pattern}(?:_(?:in_)?({'|'.join(units)}))?")
            match = whole.fullmatch(names[0]) or whole.fullmatch(names[1])
            if match and (match[1] or meaning not in ("north", "east", "up", "down")):
                found.setdefault(meaning, []).append(Column(place, units.get(match[1])))
    return found
