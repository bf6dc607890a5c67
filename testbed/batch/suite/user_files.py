"""The user's files that runs need on a machine that shares no disk with this one."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from testbed.batch.suite.job import POLICY, Job
from testbed.core.errors import BadInputError
from testbed.scenario.schema import Scenario
from testbed.stacks.outside.settings import StackSettings
from testbed.tracker.opencv import MODEL_FILES
from testbed.world.imported.reading import model_files

MAX_BYTES, MAX_FILES = 500_000_000, 20_000
MODELS = "TESTBED_MODELS"
MODEL_SUFFIXES = {".onnx", ".engine", ".plan", ".trt", ".pt", ".pth", ".pb", ".tflite", ".caffemodel", ".bin", ".xml"}


def moved(job: Job, root: Path, home: Path) -> Job:
    """With its absolute paths pointing into what was packed, which is now at `root`."""

    def move(value: Any) -> Any:
        if not isinstance(value, str) or not value.startswith(("/", "~/")):
            return value
        there = f"{root}{home}{value[1:]}" if value.startswith("~") else f"{root}{value}"
        return there if os.path.exists(there) or os.path.exists(there.rpartition(":")[0]) else value  # noqa: PTH110

    scenario = job.scenario
    changes: dict[str, Any] = {"target": scenario.target.model_copy(update={"model": move(scenario.target.model)})}
    if site := scenario.world.site:
        site = site.model_copy(update={name: move(path) for name, path in site.files.items()})
        changes["world"] = scenario.world.model_copy(update={"site": site})
    for name, part in (("tracker", scenario.tracker), ("controller", scenario.controller)):
        options = {key: move(value) for key, value in part.options.items()}
        changes[name] = part.model_copy(update={"name": move(part.name), "options": options})
    stack = job.stack and replace(job.stack, name=move(job.stack.name))
    return replace(job, scenario=scenario.model_copy(update=changes), stack=stack)


def pack(
    scenarios: Collection[Scenario], extra: Iterable[Path], root: Path, stack: StackSettings | None = None
) -> None:
    """Under `root`, each file gets the path that it has here, so relative paths stay as they are."""
    named, code = set(), set(_sources(stack) if stack else ())
    for path in extra:
        if not path.exists():
            raise BadInputError(f"--send names {path}, which does not exist.")
        named.add(str(path))
    for scenario in scenarios:
        for part in (scenario.tracker, scenario.controller):
            named |= {value for value in part.options.values() if isinstance(value, str) and value}
            code.add(part.name.rpartition(":")[0])
        named.add(scenario.controller.name if scenario.controller.name.endswith(POLICY) else "")
        named.update(scenario.world.site.files.values() if scenario.world.site else ())
        if scenario.tracker.name in MODEL_FILES and os.environ.get(MODELS):
            named.add(os.environ[MODELS])
    for model in {scenario.target.model for scenario in scenarios}:
        named.update(map(str, model_files(Path(model)) if model else ()))
    paths = [path for name in named if name for path in _files_at(_absolute(name))]
    paths += [path for source in code if source for path in _code_of(source)]
    sizes = {str(path): path.stat().st_size for path in paths}
    if len(sizes) > MAX_FILES or sum(sizes.values()) > MAX_BYTES:
        raise BadInputError(
            f"The {len(sizes):,} files to send to the cluster go past the limit of {MAX_FILES:,} files or "
            f"{MAX_BYTES // 10**6} MB. The largest is {max(sizes, key=sizes.__getitem__)}."
        )
    Path(f"{root}{Path.cwd()}").mkdir(parents=True, exist_ok=True)
    for name in sizes:
        Path(f"{root}{name}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(name, f"{root}{name}")


def _sources(stack: StackSettings) -> list[str]:
    """A class's module, or the Python files that a command names. What else a command needs goes by --send."""
    words = re.findall(r"[\w./-]+\.py\b", stack.launch or "")
    return [stack.name.rpartition(":")[0], *(word for word in words if word[0] != "/" and Path(word).is_file())]


def _absolute(name: str) -> str:
    return os.path.abspath(os.path.expanduser(name))  # noqa: PTH100, PTH111 - any text may come here, and links stay


def _files_at(place: str) -> Iterator[Path]:
    if os.path.isfile(place):  # noqa: PTH113
        yield Path(place)
    for folder, below, names in os.walk(place):
        below[:] = [name for name in below if name[0] != "." and name != "__pycache__"]
        if "pyvenv.cfg" in names:
            below.clear()
        yield from (path for name in names if name[0] != "." and (path := Path(folder, name)).is_file())


def _code_of(source: str) -> Iterator[Path]:
    """The Python and model files in and below its folder. An installed module has to be installed there too."""
    if source.endswith(".py"):
        folder = Path(_absolute(source)).parent
    elif PathFinder.find_spec(source.partition(".")[0], [str(Path.cwd())]):
        folder = Path.cwd()
    else:
        return
    yield from (path for path in _files_at(str(folder)) if path.suffix in {".py", *MODEL_SUFFIXES})
