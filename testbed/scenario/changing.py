"""A checked scenario with a few settings changed, and the fewest settings that say what it is."""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

from pydantic import ValidationError

from testbed.core.errors import BadInputError
from testbed.scenario.loading import Data
from testbed.scenario.problems import describe
from testbed.scenario.schema import Scenario

Key = tuple[str, ...]
FITTED: Data = {"depth": {}, "range_finder": {}}
WHOLE = {("checks",), ("tracker", "latency_ms"), ("camera", "calibration")}  # mappings that are one value


def setting(scenario: Scenario, dotted: str) -> Any:
    """None if it is not set."""

    def within(section: Any, name: str) -> Any:
        return section.get(name) if isinstance(section, dict) else getattr(section, name, None)

    return reduce(within, dotted.split("."), scenario)


def changed(scenario: Scenario, settings: Mapping[str, Any]) -> Scenario:
    """Each value replaces the whole of the old one, and None takes it out. No file is read and no name is vetted."""
    data = _dumped(scenario)
    for dotted, value in settings.items():
        *above, name = dotted.split(".")
        section = reduce(lambda outer, part: outer.setdefault(part, {}), above, data)
        section.pop(name, None) if value is None else section.update({name: value})
    try:
        return Scenario.model_validate(data)
    except ValidationError as error:
        raise BadInputError(describe(error, {}, scenario.name)) from error


def without_checks(scenario: Scenario, names: str | tuple[str, ...]) -> Scenario:
    """Those of its own whose names start so."""
    kept = {name: check for name, check in _dumped(scenario)["checks"].items() if not name.startswith(names)}
    return changed(scenario, {"checks": kept})


def fewest_settings(scenario: Scenario) -> Data:
    """What a person would write: no default, but for one that would otherwise be drawn or follow from another."""
    wanted, usual = (dict(_leaves(_dumped(each))) for each in (scenario, Scenario(rig="ideal", **FITTED)))
    kept = {key for key, value in wanted.items() if usual.get(key, ...) != value} | {("rig",), ("seed",)}
    while True:
        data = _nested({key: value for key, value in wanted.items() if key in kept})
        data |= {part: {} for part in FITTED if getattr(scenario, part) and part not in data}
        got = dict(_leaves(_dumped(Scenario.model_validate(data))))
        if not (lost := {key for key, value in wanted.items() if got.get(key, ...) != value} - kept):
            return data
        kept |= lost


def _dumped(scenario: Scenario) -> Data:
    return scenario.model_dump(mode="json", exclude_none=True)


def _leaves(section: Data, above: Key = ()) -> Iterator[tuple[Key, Any]]:
    for name, value in section.items():
        key = (*above, name)
        yield from _leaves(value, key) if isinstance(value, dict) and value and key not in WHOLE else [(key, value)]


def _nested(leaves: Mapping[Key, Any]) -> Data:
    data: Data = {}
    for (*above, name), value in leaves.items():
        reduce(lambda outer, part: outer.setdefault(part, {}), above, data)[name] = value
    return data
