"""The conditions that a hunt may fly in: a dial for each setting that varies."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from testbed.core.errors import BadInputError
from testbed.scenario.changing import setting, without_checks
from testbed.scenario.documents import Key, read_document
from testbed.scenario.loading import FILE_SETTINGS
from testbed.scenario.schema import Scenario
from testbed.stacks.outside.settings import StackSettings

MAX_DIALS, MAX_CHOICES = 40, 50
SEEDS = (1, 999_999)
NUMBER = r"-?\d+(\.\d+)?"
STEPS = 100  # of a range, at the least, so that its values are short enough to read
# What is flown and how it is judged are not conditions. These also hold all that could name code or a host.
FIXED = (
    "name",
    "description",
    "extends",
    "checks",
    "renderer",
    "tracker.name",
    "controller.name",
    "autopilot.executable",
    "autopilot.backend",
    "autopilot.start",
)
Point = dict[str, Any]  # a value for each dial, and `seed`
Load = Callable[[Sequence[str]], Scenario]  # the scenario, with these KEY=VALUE on top of the command line's


@dataclass(frozen=True)
class Dial:
    key: str
    choices: tuple[Any, ...] = ()  # or else it is a range
    low: float = 0
    high: float = 0
    whole: bool = False
    plain: Any = None  # the scenario's own value, or the nearest that is allowed
    own: bool = False  # at `plain` the scenario is left as it is

    @property
    def ends(self) -> Sequence[Any]:
        return self.choices or (self.low, self.high)

    def rounded(self, value: float) -> float:
        decimals = 0 if self.whole else math.ceil(-math.log10((self.high - self.low) / STEPS))
        value = min(max(round(value, decimals), self.low), self.high)
        return int(value) if self.whole else float(value)

    def draw(self, rng: np.random.Generator) -> Any:
        if self.choices:
            return self.choices[rng.integers(len(self.choices))]
        if self.whole:
            return int(rng.integers(int(self.low), int(self.high), endpoint=True))
        return self.rounded(rng.uniform(self.low, self.high))

    def at(self, place: float) -> Any:
        """Among the choices, or in the range."""
        return self.choices[int(place)] if self.choices else self.rounded(place)

    def short_of(self, edge: Any) -> "Dial":
        """Without that choice, or with no more than half of the way from the plain value to it."""
        if self.choices:
            return replace(self, choices=tuple(each for each in self.choices if each != edge))
        half = (edge - self.plain) / 2
        end = self.plain + (math.trunc(half) if self.whole else half)
        low, high = (self.low, min(self.high, end)) if half > 0 else (max(self.low, end), self.high)
        return replace(self, low=low, high=high) if low < high else replace(self, choices=(self.plain,))

    def apart(self, one: Any, other: Any) -> float:
        """From 0 to 1."""
        return float(one != other) if self.choices else abs(one - other) / (self.high - self.low)


@dataclass(frozen=True)
class Space:
    dials: Sequence[Dial]
    seeds: Dial
    load: Load
    fixed: Mapping[str, Any]

    @property
    def plain(self) -> Point:
        return {dial.key: dial.plain for dial in (*self.dials, self.seeds)}

    def draw(self, rng: np.random.Generator) -> Point:
        return {dial.key: dial.draw(rng) for dial in (*self.dials, self.seeds)}

    def holds(self, point: Point) -> bool:
        return all(point[d.key] in d.choices if d.choices else d.low <= point[d.key] <= d.high for d in self.dials)

    def scenario(self, point: Point) -> Scenario:
        """Checks on the scene say that it is as it was designed, and a hunt changes it on purpose."""
        left = {dial.key for dial in self.dials if dial.own and point[dial.key] == dial.plain}
        settings = {**self.fixed, **{key: value for key, value in point.items() if key not in left}}
        return without_checks(self.load(_texts(settings)), "scene.")

    def corners(self) -> list[Scenario]:
        """Between them they name every file."""
        named = ((dial.key, each) for dial in self.dials for each in dial.choices)
        return [self.scenario(self.plain), *(self.scenario(self.plain | {key: each}) for key, each in named)]


def ordinary(scenario: Scenario) -> dict[str, Any]:
    """An ordinary day's flying, widened to hold the scenario's own values. docs/failures.md lists it."""
    world, target, camera = scenario.world, scenario.target, scenario.camera

    def span(own: float, low: float, high: float) -> list[float]:
        return [min(own, low), max(own, high)]

    def among(own: str, *others: str) -> dict[str, list[str]]:
        return {"choose": list(dict.fromkeys((own, *others)))}

    ranges: dict[str, Any] = {
        "world.light": among(world.light, "noon", "afternoon", "overcast", "dusk"),
        "world.weather": among(world.weather, "clear", "rain"),
        "world.wind.speed_mps": span(world.wind.speed_mps, 0, 8),
        "world.wind.gust_mps": span(world.wind.gust_mps, 0, 2),
        "world.wind.from_deg": [0, 360],
        "world.traffic": span(world.traffic, 0, 15),
        "world.covers_per_min": span(world.covers_per_min, 0, 3),
        "target.lookalikes": span(target.lookalikes, 0, 2),
        "camera.latency_ms": [camera.latency_ms, camera.latency_ms + 100],
        "camera.drop_share": span(camera.drop_share, 0, 0.1),
    }
    if scenario.duration_s < 20:  # not even one cover would be placed
        del ranges["world.covers_per_min"]
    if not target.times_s:
        ranges["target.speed_mps"] = [round(target.speed_mps[0] / 2, 2), target.speed_mps[1]]
        ranges["target.behaviour"] = among(target.behaviour, "cruise", "stop_and_go", "u_turn", "evade", "dodge")
    if scenario.rig == "typical":
        ranges["rig_scale"] = span(scenario.rig_scale, 0.5, 1.5)
    return ranges


def make_space(load: Load, within: Path | None, given: Sequence[str], own: StackSettings | None) -> Space:
    """`given` are the command line's KEY=VALUE, which no dial may turn."""
    scenario, places = load(()), dict[Key, str]()
    ranges, pinned = ordinary(scenario), [text.partition("=")[0].strip() for text in given]
    if within:
        ranges, places = read_document(within)
        if not isinstance(ranges, dict) or not ranges:
            raise BadInputError(f"{within} should give ranges of settings, such as `world.wind.speed_mps: [0, 8]`.")
    dials, fixed, seen, where = list[Dial](), dict[str, Any](), set[str](), dict[str, str]()
    for parts, value in _entries(ranges):
        key, place = ".".join(parts), places.get(parts, str(within))
        where[key] = place
        if key in seen:
            raise BadInputError(f"{place}: '{key}' is given twice.")
        seen.add(key)
        if any(_overlap(key, each) for each in FIXED):
            raise BadInputError(f"{place}: {key} is not a condition to fly in. Give it in the scenario or with --set.")
        if any(_overlap(key, each) for each in pinned):
            continue
        if own:
            own.refuse_unused([key])
        dial = _dial(key, value, place, within.parent if within else Path())
        if len(dial.choices) == 1 and key != "seed":
            fixed[key] = dial.choices[0]
        else:
            dials.append(dial)
    if len(dials) > MAX_DIALS:
        raise BadInputError(f"{within} varies {len(dials)} settings, and the limit is {MAX_DIALS}.")

    def loaded(settings: dict[str, Any]) -> Scenario:
        try:
            return load(_texts(fixed | settings))
        except BadInputError as error:
            place = where.get(next(iter(settings), ""), str(within))  # the loader cannot know it
            raise BadInputError(re.sub(r"(?m)^.*?: (?=[\w.]+ )", lambda _: f"{place}: ", str(error))) from error

    usual_seeds = Dial("seed", (scenario.seed,)) if "seed" in pinned else Dial("seed", (), *SEEDS)
    dials += [usual_seeds] * all(dial.key != "seed" for dial in dials)
    scenario = loaded({})
    tried = [_tried(dial, scenario, loaded, strict=bool(within)) for dial in dials]
    seeds = next(dial for dial in tried if dial and dial.key == "seed")
    return Space([dial for dial in tried if dial and dial is not seeds], seeds, load, fixed)


def _texts(settings: Mapping[str, Any]) -> list[str]:
    return [f"{key}={json.dumps(value, default=str)}" for key, value in settings.items()]


def _overlap(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def _entries(section: Mapping[Any, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in section.items():
        parts = (*above, str(name))
        nested = isinstance(value, dict) and value and "choose" not in value and value.keys() != {"min", "max"}
        yield from _entries(value, parts) if nested else [(parts, value)]


def _dial(key: str, value: Any, place: str, folder: Path) -> Dial:
    def is_number(each: Any) -> bool:
        return isinstance(each, int | float) and not isinstance(each, bool)

    misspelt = BadInputError(f"{place}: {key} should be [lowest, highest], or {{choose: [...]}} for set values.")
    if isinstance(value, str) and re.fullmatch(rf"\(?{NUMBER} *(-|\.\.|,|to) *{NUMBER}\)?", value):
        raise misspelt
    if isinstance(value, dict) and "min" in value and "choose" not in value:
        value = [value["min"], value["max"]]
    if isinstance(value, list) and all(isinstance(each, str) and re.fullmatch(NUMBER, each) for each in value):
        value = [float(each) if "." in each else int(each) for each in value]  # in quotes, they would be two choices
    if isinstance(value, list) and value and all(map(is_number, value)):
        if len(value) > 2 or not all(map(math.isfinite, value)):
            raise misspelt
        if key.endswith("from_deg") and value[0] > value[-1]:  # in order, it would be all of the other directions
            raise BadInputError(f"{place}: {key} cannot pass through north. Write {{choose: [...]}} with directions.")
        if min(value) < max(value):
            return Dial(key, low=min(value), high=max(value))
    elif isinstance(value, list) and any(isinstance(each, list | dict) for each in value):
        raise BadInputError(f"{place}: {key} takes a list as its value, so write {{choose: [ONE, ANOTHER]}}.")
    if isinstance(value, dict) and value and (len(value) > 1 or not isinstance(value := value["choose"], list)):
        raise BadInputError(f"{place}: {key} should have `choose` alone, with a list.")
    choices = value if isinstance(value, list) else [value]
    if not 0 < len(choices) <= MAX_CHOICES:
        raise BadInputError(f"{place}: {key} should have from 1 to {MAX_CHOICES} values.")
    if tuple(key.split(".")) in FILE_SETTINGS:
        choices = [str(folder / Path(v).expanduser()) if isinstance(v, str) and "." in v else v for v in choices]
    return Dial(key, tuple(each for n, each in enumerate(choices) if each not in choices[:n]))


def _tried(dial: Dial, scenario: Scenario, load: Callable[[dict[str, Any]], Scenario], strict: bool) -> Dial | None:
    """With its plain value. Unless it is the user's, it goes without the values that this scenario cannot have."""
    became = {}
    for n, value in enumerate(dial.ends):
        with suppress(*() if strict else (BadInputError,)):
            became[n] = to_jsonable_python(setting(load({dial.key: value}), dial.key))
    own = to_jsonable_python(setting(scenario, dial.key))
    if dial.choices:
        same = [dial.choices[n] for n, value in became.items() if value == own]
        choices = tuple(dial.choices[n] for n in became)
        kept = len(choices) > 1 or dial.key == "seed"
        return replace(dial, choices=choices, plain=(same or choices)[0], own=bool(same)) if kept else None
    if len(became) < 2:
        return None
    dial = replace(dial, whole=all(isinstance(value, int) for value in became.values()))
    owns = [each for each in (own if isinstance(own, list) else [own]) if isinstance(each, int | float)]
    between = dial.rounded(0.49 * dial.low + 0.51 * dial.high)
    if strict:  # some settings allow only a few values, and nearly every flight would be refused
        load({dial.key: between})
    plain = min(max(owns[-1], dial.low), dial.high) if owns else between  # either end may be the hard one
    return replace(dial, plain=plain, own=bool(owns) and all(dial.low <= each <= dial.high for each in owns))
