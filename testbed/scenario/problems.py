"""The schema's complaints as messages that give the place, the setting and the fix."""

import re
from types import UnionType
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from testbed.core.plugins import nearest
from testbed.scenario.documents import Key
from testbed.scenario.fields import KeyedError
from testbed.scenario.schema import Scenario

UNITS = {"ms": "milliseconds", "s": "seconds", "m": "metres", "mps": "metres a second", "mps2": "m/s²", "hz": "hertz"}
UNITS |= {"deg": "degrees", "dps": "degrees a second", "kg": "kilograms"}
MOST_SHOWN = 10


def describe(error: ValidationError, places: dict[Key, str], source: str) -> str:
    problems: dict[Key, str] = {}
    for problem in error.errors():
        cause = problem.get("ctx", {}).get("error")
        key = (*problem["loc"], *([cause.key] if isinstance(cause, KeyedError) else []))
        # A union reports once for each of its members, under the member's own name.
        key = tuple(part for part in key if not re.fullmatch(r"bool|int|float|str|.*\[.*", str(part)))
        place = next((places[key[:n]] for n in range(len(key), 0, -1) if key[:n] in places), source)
        name = ".".join(part for part in key if isinstance(part, str))
        problems.setdefault(key, f"{place}: {name} {_complaint(dict(problem), key)}")
    return "\n".join(list(problems.values())[:MOST_SHOWN])


def _complaint(problem: dict[str, Any], key: Key) -> str:
    value, kind = problem["input"], problem["type"]
    if kind == "extra_forbidden":
        return f"is not a setting. {_instead(key)}"
    if kind == "missing":
        return "is missing."
    if kind == "value_error":
        return str(problem["ctx"]["error"]).rstrip(".") + "." * (not str(problem["ctx"]["error"]).endswith("?"))
    if kind == "literal_error" and isinstance(value, str) and "'" in problem["ctx"]["expected"]:
        choices = re.findall(r"'(\w+)'", problem["ctx"]["expected"])
        return f"cannot be '{value}'. {nearest(value, choices)}"
    unit = UNITS.get([part for part in key if isinstance(part, str)][-1].rpartition("_")[2])
    wanted = "should be a section of settings" if kind == "model_type" else re.sub(r"^\w+ ", "", problem["msg"])
    if kind.endswith("_parsing") and not kind.startswith("bool"):
        wanted = f"should be a plain {'whole ' * kind.startswith('int')}number"
    return f"{wanted}{f' ({unit})' if unit else ''}, and is {'empty' if value is None else repr(value)[:60]}."


def _instead(key: Key) -> str:
    section: Any = Scenario
    for part in key[:-1]:
        section = get_args(section)[-1] if get_args(section) else section.model_fields[part].annotation
        if isinstance(section, UnionType):  # one that may be null
            section = get_args(section)[0]
    name, valid = str(key[-1]), list(section.model_fields) + ["extends"] * (section is Scenario)
    if elsewhere := _paths_to(name, Scenario):
        return f"It belongs at {' or '.join(elsewhere)}."
    for each in valid:
        stem, _, unit = each.rpartition("_")
        if unit in UNITS and stem in (name, name.rpartition("_")[0]):
            return f"Did you mean '{each}', in {UNITS[unit]}?"
    return nearest(name, valid)


def _paths_to(name: str, section: type[BaseModel]) -> list[str]:
    found = [name] * (name in section.model_fields and section is not Scenario)
    for each, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            found += [f"{each}.{path}" for path in _paths_to(name, type(field.default))]
    return found
