"""From a suite file and the command line's changes to checked scenarios, one for each cell of the matrix."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from testbed.batch.suite.job import POLICY
from testbed.batch.suite.schema import MAX_CASES, Entry, Suite
from testbed.controllers import registry as controllers
from testbed.core.errors import BadInputError
from testbed.core.plugins import installed, nearest
from testbed.reports.comparison import SYSTEM, with_margins
from testbed.reports.measures import MEASURES
from testbed.reports.suite_record import FORMAT, MARGINS, MAX_RUNS, Bound, Case, SuiteRecord
from testbed.scenario.documents import Key, parse, read_document
from testbed.scenario.loading import COMMAND_LINE, FILE_SETTINGS, find_scenario, load_scenario, shipped
from testbed.scenario.problems import describe
from testbed.scenario.schema import Scenario
from testbed.stacks.outside.settings import UNUSED, StackSettings
from testbed.tracker import registry as trackers
from testbed.world.build import WORLD_VERSION
from testbed.world.imported.reading import model_files

LATENCY = "tracker.latency_ms"
LONGEST_SHOWN = 60  # characters of a setting's value


@dataclass(frozen=True)
class Changes:
    """What the command line asks for."""

    trackers: Sequence[str] = ()
    controllers: Sequence[str] = ()
    settings: Sequence[str] = ()  # KEY=VALUE
    seeds: str | None = None
    allow_executable: bool = False
    on_board: bool = False
    stack: StackSettings | None = None  # the user's own, which leaves no tracker or controller to vary


@dataclass(frozen=True)
class SuitePlan:
    record: SuiteRecord  # with no runs yet
    scenarios: dict[str, Scenario]  # by case


class Setting(NamedTuple):
    key: str
    value: Any
    place: str


@dataclass(frozen=True)
class Choice:
    """One value on one axis of the matrix."""

    label: str
    name: str | None = None
    place: str = COMMAND_LINE
    settings: list[Setting] = field(default_factory=list)


def shipped_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("testbed.scenarios")), "suites").glob("*.yaml"))}


def load_plan(name: str | Path, changes: Changes = Changes()) -> SuitePlan:
    path, known = Path(name), shipped_suites()
    if not path.is_file():
        if path.parent not in (Path(), Path("suites"), Path("scenarios/suites")) or path.stem not in known:
            raise BadInputError(
                f"There is no suite file '{name}', and no shipped suite of that name. {nearest(path.stem, known)}"
            )
        path = known[path.stem]
    data, places = read_document(path)
    if not isinstance(data, dict):
        raise BadInputError(f"{path} should hold settings, such as `scenarios: [night_chase]`.")
    return make_plan(path, data, places, changes)


def make_plan(path: Path, data: dict[str, Any], places: dict[Key, str], changes: Changes) -> SuitePlan:
    """`path` names the suite, and the paths in it are relative to its folder."""
    if changes.seeds is not None:
        data = data | {"seeds": changes.seeds.split(",") if "," in changes.seeds else changes.seeds}
        places = {key: place for key, place in places.items() if key[0] != "seeds"} | {("seeds",): COMMAND_LINE}
    if own_seeds := str(data.get("seeds")).lower() == "own":
        data = data | {"seeds": 1}
    try:
        suite = Suite.model_validate(data)
    except ValidationError as error:
        raise BadInputError(describe(error, places, str(path))) from error
    matrix = _Matrix(path, suite, places, changes)
    count = math.prod(map(len, matrix.axes.values()))
    if count > MAX_CASES or count * len(suite.seeds) > MAX_RUNS:
        raise BadInputError(
            f"{path} asks for {count:,} cases and {count * len(suite.seeds):,} runs. "
            f"The limits are {MAX_CASES:,} and {MAX_RUNS:,}."
        )
    cases = [matrix.case(dict(zip(matrix.axes, cell, strict=True))) for cell in product(*matrix.axes.values())]
    if repeated := [name for name, times in Counter(case.name for case, _ in cases).items() if times > 1]:
        raise BadInputError(f"{path} has the case '{repeated[0]}' twice. Remove one, or give it a `label`.")
    for case, scenario in cases if own_seeds else ():
        case.seed = scenario.seed
    versions = {"world": WORLD_VERSION} | {name: measure.version for name, measure in MEASURES.items()}
    record = SuiteRecord(
        format=FORMAT,
        name=path.stem,
        description=suite.description,
        seeds=sorted({scenario.seed for _, scenario in cases}) if own_seeds else suite.seeds,
        bounds=[Bound(measure=name, **each.model_dump()) for name, bounds in suite.checks.items() for each in bounds],
        margins=with_margins(MARGINS, suite.margins),
        versions={name: version for name, version in versions.items() if version > 1},
        defaults={k: v for k, v in _conditions(Scenario(), _digest).items() if not k.startswith((*SYSTEM, "checks."))},
        cases=[case for case, _ in cases],
    )
    return SuitePlan(record, {case.name: scenario for case, scenario in cases})


class _Matrix:
    def __init__(self, path: Path, suite: Suite, places: dict[Key, str], changes: Changes) -> None:
        self._path, self._places, self._changes = path, places, changes
        self._digest = cache(_digest)
        self._common = self._settings(suite.settings, ("settings",))
        self._last = [_given(text) for text in changes.settings]
        self.axes = {
            "scenario": self._choices("scenarios", suite.scenarios),
            "tracker": [Choice(name, name) for name in changes.trackers] or self._choices("trackers", suite.trackers),
            "controller": [Choice(name, name) for name in changes.controllers]
            or self._choices("controllers", suite.controllers),
        }
        if changes.stack:
            self.axes |= {"tracker": [Choice("")], "controller": [Choice("")]}
            changes.stack.refuse_unused([*suite.matrix, *(each.key for each in self._last)])
            check_source("stack", changes.stack.name)
        for key, values in suite.matrix.items():
            if key in ("scenario", "tracker", "controller", "tracker.name", "controller.name"):
                raise BadInputError(f"{self._place(('matrix', key))}: list these under `{key.split('.')[0]}s`.")
            if all(key != each.key for each in self._last):  # --set fixes what the file varies
                self.axes[key] = [Choice(_shown(v), settings=self._settings({key: v}, ("matrix",))) for v in values]

    def _place(self, key: Key) -> str:
        return next((self._places[key[:n]] for n in range(len(key), 0, -1) if key[:n] in self._places), str(self._path))

    def _choices(self, axis: str, entries: list[Entry]) -> list[Choice]:
        choices = []
        for index, entry in enumerate(entries):
            label = entry.label or (Path(entry.name).stem if axis == "scenarios" else entry.name)
            settings = self._settings(entry.settings, (axis, index, "settings"))
            name = str(self._path.parent / Path(entry.name).expanduser()) if entry.name.endswith(POLICY) else entry.name
            choices.append(Choice(label, name, self._place((axis, index)), settings))
        return choices or [Choice("")]

    def _settings(self, given: Mapping[str, Any], at: Key) -> list[Setting]:
        settings = []
        for parts, value in _leaves(given):
            key = ".".join(parts)
            if tuple(key.split(".")) in FILE_SETTINGS and isinstance(value, str) and re.search(r"/|\.[a-zA-Z]", value):
                value = str(self._path.parent / Path(value).expanduser())
            settings.append(Setting(key, value, self._place((*at, *parts))))
        if repeated := [
            each for n, each in enumerate(settings) if any(each.key == other.key for other in settings[:n])
        ]:
            raise BadInputError(f"{repeated[0].place}: '{repeated[0].key}' is given twice.")
        return settings

    def case(self, cell: dict[str, Choice]) -> tuple[Case, Scenario]:
        source, tracker, controller, *_ = cell.values()
        settings = [each for each in self._common + source.settings if not self._replaced(each.key, tracker)]
        settings += tracker.settings + controller.settings
        path = _find(source, self._path.parent)
        if self._changes.on_board and (tracker.name or self._load(path, cell, []).tracker.name) != "truth":
            settings.append(Setting(LATENCY, "measured", COMMAND_LINE))
        settings += [each for choice in list(cell.values())[3:] for each in choice.settings] + self._last
        scenario = self._load(path, cell, settings)

        varied = {axis: choice.label for axis, choice in cell.items() if len(self.axes[axis]) > 1}
        name = ", ".join([source.label, *(f"{axis}={label}" for axis, label in varied.items() if axis != "scenario")])
        stack, conditions = self._changes.stack, _conditions(scenario, self._digest)
        if stack:
            conditions = {key: value for key, value in conditions.items() if not key.startswith(UNUSED)}
            conditions |= {key: _shown(value) for key, value in stack.conditions().items()}
        system = stack.name if stack else tracker.label or scenario.tracker.name
        command = ["testbed", "run", path.stem if shipped().get(path.stem) == path else str(path)]
        command += [word for part in ("tracker", "controller") if (n := cell[part].name) for word in (f"--{part}", n)]
        command += stack.arguments() if stack else []
        for key, value in _in_force(settings).items():
            command += ["--set", f"{key}={_spelt(value)}"]
        case = Case(
            name=name,
            scenario=source.label,
            system=f"{system} + {controller.label}" if "controller" in varied else system,
            varied={axis: label for axis, label in varied.items() if axis not in list(cell)[:3]},
            command=command + ["--allow-executable"] * self._changes.allow_executable,
            conditions=conditions,
        )
        return case, scenario

    def _replaced(self, key: str, tracker: Choice) -> bool:
        """As in `run`: another tracker never inherits this one's latency, nor a controller its options or time."""
        if self._changes.stack:
            return key.startswith(UNUSED) or (key == "controller.compute_ms" and self._changes.stack.realtime)
        if self._changes.trackers and key.startswith("tracker."):
            return (tracker.name, key) != ("truth", LATENCY)
        own = ("controller.options", "controller.name", "controller.compute_ms")
        return bool(self._changes.controllers) and key.startswith(own)

    def _load(self, path: Path, cell: dict[str, Choice], settings: list[Setting]) -> Scenario:
        named = [
            Setting(f"{part}.name", c.name, c.place) for part in ("tracker", "controller") if (c := cell[part]).name
        ]
        for each in named + settings:
            _refuse_unsafe(each, self._changes.allow_executable)
        try:
            scenario = load_scenario(
                path,
                tracker=cell["tracker"].name,
                controller=cell["controller"].name,
                settings=_in_force(settings),
                allow_executable=self._changes.allow_executable,
            )
        except BadInputError as error:
            raise BadInputError(_placed(str(error), settings)) from error
        for part, registry, extra in (("tracker", trackers, {"truth"}), ("controller", controllers, set())):
            name, known = getattr(scenario, part).name, {*registry.BUILT_IN, *extra}
            if not self._changes.on_board:
                check_source(part, name)
            if (
                ":" not in name
                and not (part == "controller" and name.endswith(POLICY))
                and name not in known
                and name not in (known := known | installed(registry.ENTRY_POINTS))
            ):
                place = cell[part].place if cell[part].name else path
                raise BadInputError(f"{place}: there is no {part} '{name}'. {nearest(name, known)}")
        return scenario


def check_source(part: str, name: str) -> None:
    if (source := name.rpartition(":")[0]).endswith(".py") and not Path(source).is_file():
        raise BadInputError(f"Cannot load the {part} '{name}': there is no file {source}.")


def _find(source: Choice, beside: Path) -> Path:
    try:
        return find_scenario(source.name or "", beside)
    except BadInputError as error:
        raise BadInputError(f"{source.place}: {error}") from error


def _given(text: str) -> Setting:
    key, _, value = (part.strip() for part in text.partition("="))
    if not (key and value):
        raise BadInputError(f"--set takes KEY=VALUE, as in camera.fps=20, and got '{text}'.")
    return Setting(key, parse(value, f"--set {key}")[0], COMMAND_LINE)


def _in_force(settings: list[Setting]) -> dict[str, Any]:
    """In order of their last mention, since `camera` and `camera.fps` overlap."""
    last = {each.key: index for index, each in enumerate(settings)}
    return {each.key: each.value for index, each in enumerate(settings) if last[each.key] == index}


def _refuse_unsafe(setting: Setting, allow_executable: bool) -> None:
    """The scenario loader trusts all that it is handed, and opening someone's suite must run none of their code."""
    key, value, place = setting
    if key == "seed":
        raise BadInputError(f"{place}: a suite takes its seeds from `seeds` or --seeds.")
    if place != COMMAND_LINE and key in ("tracker.name", "controller.name") and ":" in str(value):
        raise BadInputError(
            f"{place}: a suite file may not name code to run. If you trust it, pass --{key[:-5]} {value}"
        )
    if place != COMMAND_LINE and key == "autopilot.executable" and not allow_executable:
        raise BadInputError(f"{place}: the suite names a program to run. If you trust it, pass --allow-executable.")


def _placed(message: str, settings: list[Setting]) -> str:
    """The loader blames the command line for every setting that it is handed."""

    def place(found: re.Match[str]) -> str:
        about = (each for each in reversed(settings) if found[1].startswith(each.key) or each.key.startswith(found[1]))
        return f"{next((each.place for each in about), COMMAND_LINE)}: {found[1]}"

    return re.sub(rf"(?m)^{COMMAND_LINE}: (\S+)", place, message)


def _leaves(section: Mapping[Any, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in section.items():
        parts = (*above, str(key))
        if isinstance(value, dict) and value and ".".join(parts) != LATENCY:  # a profile is one value
            yield from _leaves(value, parts)
        else:
            yield parts, value


def _spelt(value: Any) -> str:
    """As --set reads it back."""
    plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z/][\w./-]*", value) and parse(value, "")[0] == value
    return value if plain else json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def _shown(value: Any) -> str:
    text = f"{value:.12g}" if isinstance(value, float) else value if isinstance(value, str) else _spelt(value)
    if len(text) <= LONGEST_SHOWN:
        return text
    return f"{text[: LONGEST_SHOWN - 20]}... (digest {hashlib.sha256(text.encode()).hexdigest()[:8]})"


def _digest(path: Path, is_model: bool = True) -> str:
    digest = hashlib.sha256()
    for each in model_files(path) if is_model else [path]:
        with each.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()[:8]


def _conditions(scenario: Scenario, digest: Callable[..., str]) -> dict[str, str]:
    settings = scenario.model_dump(mode="json", exclude={"name", "description", "seed"}, exclude_none=True)
    settings["checks"] = {name: check.model_dump(exclude_none=True) for name, check in scenario.all_checks().items()}
    if scenario.target.model and (model := Path(scenario.target.model)).is_file():  # wherever the checkout is
        settings["target"]["model"] = f"{model.name} (digest {digest(model)})"
    for name, path in (scenario.world.site.files if scenario.world.site else {}).items():
        if not Path(path).is_file():
            raise BadInputError(f"world.site.{name} names {path}, and there is no such file.")
        settings["world"]["site"][name] = f"{Path(path).name} (digest {digest(Path(path), False)})"
    settings["target"].pop("route_notes", None)
    if scenario.renderer.backend != "airsim":
        del settings["renderer"]["airsim"]
    return {".".join(parts): _shown(value) for parts, value in _leaves(settings) if value != {}}
