"""Find a user's class by entry point, `module:Class` or `file.py:Class`."""

import difflib
import importlib
import importlib.util
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from testbed.core.errors import BadInputError


def nearest(name: str, valid: Iterable[str]) -> str:
    """The end of an error message about an unknown name."""
    names = {each.lower(): each for each in sorted(valid)}
    close = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    return f"Did you mean '{names[close[0]]}'?" if close else f"Choose from: {', '.join(names.values())}."


def installed(group: str) -> set[str]:
    return set(entry_points(group=group).names)


def load_class(spec: str, group: str, built_in: Iterable[str]) -> Any:
    """Import what `spec` names. `built_in` only improves the message for a misspelt name."""
    if ":" not in spec:
        if spec.endswith(".py"):
            raise BadInputError(f"Name the class in that file too, as in {spec}:Mine.")
        if spec not in installed(group):
            raise BadInputError(f"Unknown name '{spec}'. {nearest(spec, {*built_in, *installed(group)})}")
        return entry_points(group=group)[spec].load()
    source, name = spec.rsplit(":", 1)
    try:
        return getattr(_import_file(Path(source)) if source.endswith(".py") else _import_module(source), name)
    except (Exception, SystemExit) as error:  # a script that parses its arguments on import may exit
        raise BadInputError(f"Cannot load '{spec}': {type(error).__name__}: {error}") from error


def _import_module(name: str) -> Any:
    sys.path.append(str(Path.cwd()))  # a console script does not look in the working folder
    return importlib.import_module(name)


def _import_file(path: Path) -> Any:
    path = path.resolve(strict=True)
    sys.path.append(str(path.parent))  # for the modules beside it
    spec = importlib.util.spec_from_file_location(f"testbed_user_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
