"""Turn a mapping from a scenario file or the command line into a tracker's settings."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from testbed.core.errors import BadInputError
from testbed.core.plugins import nearest

Settings = TypeVar("Settings")


def refuse_unknown(tracker: str, options: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in options:
        if name not in known:
            advice = nearest(str(name), known) if known else "It takes none."
            raise BadInputError(f"Tracker '{tracker}' has no option '{name}'. {advice}")


def apply_options(tracker: str, defaults: Settings, options: Mapping[str, Any]) -> Settings:
    """A copy of the dataclass `defaults` with `options` in it. A number's field may give a `range` as metadata."""
    fields = {field.name: field for field in dataclasses.fields(defaults)}  # type: ignore[arg-type]
    refuse_unknown(tracker, options, fields)
    kinds = get_type_hints(type(defaults))
    for name, value in options.items():
        if wanted := _unmet(value, kinds[name], *fields[name].metadata.get("range", (-math.inf, math.inf))):
            raise BadInputError(f"Option '{name}' of tracker '{tracker}' must be {wanted}, not {value!r}.")
    return dataclasses.replace(defaults, **options)  # type: ignore[type-var]


def _unmet(value: Any, kind: Any, low: float, high: float) -> str | None:
    """What the value should have been, if it is not that."""
    if get_origin(kind) is Literal:
        return None if value in get_args(kind) else f"one of {', '.join(get_args(kind))}"
    if kind is bool:
        return None if isinstance(value, bool) else "true or false"
    if kind is str:
        return None if isinstance(value, str) else "text"
    fits = isinstance(value, int | kind) and not isinstance(value, bool) and low <= value <= high
    return None if fits else f"a {'whole ' if kind is int else ''}number from {low:g} to {high:g}"
