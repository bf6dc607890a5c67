"""From a file or a shipped name, through `extends` and the command line's changes, to a checked scenario."""

import io
import re
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML

from testbed.core.errors import BadInputError
from testbed.core.plugins import nearest
from testbed.scenario.camera import calibration_settings
from testbed.scenario.documents import Key, parse, read_document
from testbed.scenario.problems import describe
from testbed.scenario.safety import SAFETY
from testbed.scenario.schema import Scenario
from testbed.scenario.stored import as_meant
from testbed.scenario.tracks.storing import with_route

MAX_EXTENDS = 20
COMMAND_LINE = "The command line"
FILE_SETTINGS = (
    ("target", "route"),
    ("target", "model"),
    ("world", "site", "map"),
    ("world", "site", "elevation"),
    ("tracker", "latency_ms"),
    ("autopilot", "executable"),
    ("camera", "calibration"),
)
Data = dict[str, Any]


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("testbed.scenarios"))).glob("*.yaml"))}


def find_scenario(name: str | Path, beside: Path = Path(), other_than: Path | None = None) -> Path:
    path, known = beside / name, shipped()
    if path.is_file() and path.resolve() != other_than:
        return path
    stem = Path(name).name.removesuffix(".yaml")
    if Path(name).parent in (Path(), Path("scenarios")) and stem in known:
        return known[stem]
    raise BadInputError(
        f"There is no scenario file '{path}', and no shipped scenario of that name. {nearest(stem, known)}"
    )


def load_scenario(
    name: str | Path,
    *,
    seed: int | None = None,
    tracker: str | None = None,
    controller: str | None = None,
    settings: Iterable[str] | Mapping[str, Any] = (),
    allow_executable: bool = False,
) -> Scenario:
    """`settings` are `KEY=VALUE` texts, or a mapping from dotted keys to values. They apply last."""
    path = find_scenario(name)
    places: dict[Key, str] = {}
    data = _read(path, places, ())
    data.setdefault("name", path.stem)
    data.setdefault("checks", Scenario().model_dump(exclude_none=True)["checks"])
    if tracker is not None:
        data["tracker"] = _kept_on_renaming("tracker", data.get("tracker"), tracker)
    pairs = list(settings.items()) if isinstance(settings, Mapping) else [_split(text) for text in settings]
    named = {"seed": seed, "tracker.name": tracker, "controller.name": controller}
    pairs = [pair for pair in named.items() if pair[1] is not None] + pairs
    resetting = (".name", ".calibration")  # these change other settings of their section, so they go first
    for dotted, value in sorted(pairs, key=lambda pair: not pair[0].endswith(resetting)):
        key = _key(dotted)
        for stale in [each for each in places if each[: len(key)] == key]:
            del places[stale]
        places[key] = COMMAND_LINE
        for part in reversed(key):
            value = {part: value}
        data = _merge(data, _with_files(value, Path()))
    try:
        scenario = Scenario.model_validate(with_route(data))
    except ValidationError as error:
        raise BadInputError(describe(error, places, str(path))) from error
    for part, spec in (("tracker", scenario.tracker.name), ("controller", scenario.controller.name)):
        place = places.get((part, "name"), places.get((part,), path))
        if ":" in spec and place != COMMAND_LINE:
            raise BadInputError(
                f"{place}: a scenario file may not name code to run. If you trust it, pass --{part} {spec}"
            )
    place = places.get(("autopilot", "executable"), places.get(("autopilot",), path))
    if data.get("autopilot", {}).get("executable") and place != COMMAND_LINE and not allow_executable:
        raise BadInputError(f"{place}: the scenario names a program to run. If you trust it, pass --allow-executable.")
    return scenario


def laid_over(base: Path | None, changes: Data) -> Data:
    """The settings of a file that extends `base`, if there is one. They are not checked."""
    return _merge(_read(base, {}, ()), changes) if base else changes


def dump_scenario(scenario: Scenario) -> str:
    """Every setting, so that the file repeats the run also after a default changes."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    # No folding: the dumper would break a key with a space in it across lines, which cannot be read back.
    yaml.sort_base_mapping_type_on_output, yaml.width = False, 10**9  # type: ignore[assignment]
    yaml.dump(scenario.model_dump(mode="json", exclude_none=True), text)
    return text.getvalue()


def _read(path: Path, places: dict[Key, str], children: tuple[Path, ...]) -> Data:
    if path.resolve() in children or len(children) > MAX_EXTENDS:
        raise BadInputError(f"{path}: `extends` goes round in a circle, or more than {MAX_EXTENDS} files deep.")
    data, own_places = read_document(path)
    if not isinstance(data, dict):
        raise BadInputError(f"{path} should hold settings, such as `extends: night_chase`.")
    base: Data = {}
    if "extends" in data:
        try:
            parent = find_scenario(str(data.pop("extends")), path.parent, other_than=path.resolve())
        except BadInputError as error:
            raise BadInputError(f"{own_places.get(('extends',), path)}: {error}") from error
        base = _read(parent, places, (*children, path.resolve()))
        base = {key: value for key, value in base.items() if key not in ("name", "description")}
    places.update(own_places)
    return _merge(base, _with_files(as_meant(data), path.parent))


def _with_files(data: Data, folder: Path) -> Data:
    """Paths are relative to the file that gives them. Calibrations are read in, to be stored too."""

    def placed(section: Data, name: str, *deeper: str) -> Data:
        value = section.get(name)
        if deeper:
            return section | {name: placed(value, *deeper)} if isinstance(value, dict) else section
        if not isinstance(value, str) or (name == "latency_ms" and not re.search(r"\.[a-zA-Z]\w+$", value)):
            return section
        path = (folder / Path(value).expanduser()).resolve()
        if name == "calibration":
            read = calibration_settings(path)
            return read | section | {name: read[name]}
        return section | {name: str(path)}

    for key in FILE_SETTINGS:
        data = placed(data, *key)
    return data


def _merge(base: Data, changes: Data, top: bool = True) -> Data:
    """Sections merge key by key. `null` removes an inherited key, and is an error where there is none.

    Every scenario inherits the safety checks, so for those the `null` itself is kept.
    """
    merged = dict(base)
    for key, value in changes.items():
        old = merged.get(key)
        if value is None and key in merged and key not in SAFETY:
            del merged[key]
        elif isinstance(value, dict) and isinstance(old, dict):
            default = (
                getattr(getattr(Scenario(), key), "name", None) if top and key in ("tracker", "controller") else None
            )
            if default and value.get("name", old.get("name", default)) != old.get("name", default):
                old = _kept_on_renaming(key, old, value["name"])
            merged[key] = _merge(old, value, top=False)
        else:
            merged[key] = value
    return merged


def _kept_on_renaming(part: str, section: Any, name: str) -> Data:
    """A slow tracker must never inherit a fast one's latency. `truth` computes nothing, so it keeps the scenario's."""
    kept = ("compensate", "latency_ms", "rate_hz") if part == "controller" else ("latency_ms",) * (name == "truth")
    return {key: section[key] for key in kept if isinstance(section, dict) and key in section}


def _split(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip() and value.strip()):
        raise BadInputError(f"--set takes KEY=VALUE, as in camera.fps=20, and got '{text}'.")
    return key.strip(), parse(value, f"--set {key}")[0]


def _key(dotted: str) -> Key:
    """A check's name has dots of its own."""
    first, *rest = dotted.split(".")
    if first != "checks" or not rest:
        return first, *rest
    bound = rest[-1:] if rest[-1] in ("min", "max") else []
    return first, ".".join(rest[: len(rest) - len(bound)]), *bound
