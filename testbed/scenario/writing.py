"""A scenario file that a command writes for its user to read, change and extend."""

import io
import os
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedSeq

from testbed.core.errors import BadInputError
from testbed.reports.files import plain
from testbed.scenario.loading import find_scenario, load_scenario, shipped

LINE = 118


def check_new(path: Path, overwrite: bool = False) -> None:
    if path.is_dir():
        raise BadInputError(f"{path} is a folder. Name a file.")
    if path.exists() and not overwrite:
        raise BadInputError(f"{path} exists. Choose another name, or pass --overwrite.")


def extending(base: str | None, path: Path) -> dict[str, str]:
    """The setting with which a file at `path` extends `base`."""
    if base is None:
        return {}
    load_scenario(base, allow_executable=True)
    if (found := find_scenario(base).resolve()) == path.resolve():
        raise BadInputError(f"{path} cannot extend itself.")
    known = found in [each.resolve() for each in shipped().values()]
    return {"extends": found.stem if known else os.path.relpath(found, path.resolve().parent)}


def commented(settings: dict[str, Any], comments: Iterable[str]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = LINE
    yaml.dump(_styled(plain(settings)), text)
    printable = ("".join(each if each.isprintable() else " " for each in comment) for comment in comments)
    lines = (line for comment in printable for line in textwrap.wrap(comment, LINE, subsequent_indent="  "))
    return "".join(f"# {line}\n" for line in lines) + text.getvalue()


def _styled(value: Any) -> Any:
    """A setting has a line, and so has each row of a table. Any other list runs on."""
    if isinstance(value, dict):
        return {key: _styled(each) for key, each in value.items()}
    if not isinstance(value, list):
        return value
    if value and isinstance(value[0], list | dict):
        return [_styled(each) for each in value]
    (listed := CommentedSeq(value)).fa.set_flow_style()
    return listed
