"""A finding's file, which has to fail again wherever it is run, and the suite of them all."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from testbed.reports.files import make_folder, write_text
from testbed.reports.hunt_record import FOUND, SUITE_NAME, Finding
from testbed.scenario.changing import changed, fewest_settings, setting
from testbed.scenario.loading import FILE_SETTINGS, load_scenario
from testbed.scenario.schema import Scenario
from testbed.scenario.writing import commented
from testbed.stacks.outside.settings import StackSettings
from testbed.world.imported.reading import model_files

MOST_CARRIED_BYTES = 50_000_000


def name_for(number: int, symptom: str) -> str:
    return f"{number:02}_{re.sub(r'[^a-z0-9]+', '_', symptom.lower())[:50].strip('_')}"


def arguments(scenario: Scenario, own: StackSettings | None) -> list[str]:
    """A file may not name code, so the command does. `--tracker` would reset the time and options in the file."""
    words, tracker, controller = own.arguments() if own else [], scenario.tracker.name, scenario.controller.name
    words += ["--set", f"tracker.name={tracker}"] * (":" in tracker)
    words += ["--controller", controller] * (":" in controller)
    return words + ["--allow-executable"] * bool(scenario.autopilot.executable)


def write_scenario(path: Path, scenario: Scenario, comments: Sequence[str]) -> list[str]:
    """It extends nothing, and the files that it names are copied beside it. Returns those that were too large."""
    make_folder(path.parent)
    data, left = fewest_settings(scenario), []
    data.pop("name", None)
    for key, value in _named_files(scenario).items():
        *above, name = key.split(".")
        files = model_files(Path(value)) if name == "model" else [Path(value)]
        if sum(each.stat().st_size for each in files) > MOST_CARRIED_BYTES:
            left.append(value)
        else:
            reduce(dict.__getitem__, above, data)[name] = _carried(Path(value), files, path.parent)
    if scenario.controller.name.endswith(".onnx"):  # the loader takes this one path from the working folder
        data["controller"]["name"] = str(Path(scenario.controller.name).expanduser().resolve())
    write_text(path, commented(data, comments))
    return left


def _named_files(scenario: Scenario) -> dict[str, str]:
    values = {key: setting(scenario, key) for key in map(".".join, FILE_SETTINGS) if key != "autopilot.executable"}
    return {key: value for key, value in values.items() if isinstance(value, str) and Path(value).is_absolute()}


def _carried(main: Path, files: Sequence[Path], folder: Path) -> str:
    """Findings share a copy, and files of one name do not meet."""
    files = [each.resolve() for each in files]
    root = Path(os.path.commonpath([each.parent for each in files]))
    place = Path("files", hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()[:8])
    for each in files:
        make_folder((copy := folder / place / each.relative_to(root)).parent)
        shutil.copyfile(each, copy)
    return str(place / main.resolve().relative_to(root))


def read_back(path: Path, scenario: Scenario) -> Scenario:
    """The file was written a moment ago from `scenario`, whose code the user has named.

    It comes back naming the files that were copied and not their copies, since a cluster has only those.
    """
    named = {
        f"{part}.name": name for part in ("tracker", "controller") if ":" in (name := getattr(scenario, part).name)
    }
    return changed(load_scenario(path, settings=named, allow_executable=True), _named_files(scenario))


def write_suite(out: Path, name: str, findings: Sequence[Finding]) -> None:
    if findings:
        suite = {"description": f"What a hunt found in {name}."[:2000], "seeds": "own"}
        listed = {"scenarios": [f"{FOUND}/{each.name}.yaml" for each in findings]}
        how = suite_command(Path(SUITE_NAME), findings)
        write_text(out / SUITE_NAME, commented(suite | listed, ["It fails until each of these is mended.", how]))


def suite_command(path: Path, findings: Sequence[Finding]) -> str:
    """Without the words that name a user's stack, ours would fly them, and might pass."""
    return shlex.join(["testbed", "suite", str(path), "--out", "again", *findings[0].command[3:]])
