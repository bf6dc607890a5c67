"""A scenario file that a command writes for its user to read, change and extend."""

import io
import os
import textwrap
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, CommentedSeq

from testbed.core.errors import BadInputError
from testbed.reports.files import plain
from testbed.scenario.loading import Data, find_scenario, laid_over, load_scenario, shipped
from testbed.scenario.problems import describe
from testbed.scenario.schema import Scenario
from testbed.scenario.tracks.storing import with_route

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


def superseding(base: dict[str, str], path: Path, own: Data, decided: Collection[str], but: Collection[str]) -> Data:
    """The settings of a file at `path`, checked together with what `extending` gave.

    Whatever it would inherit under the dotted keys that it has `decided` is set to null, `but` for those.
    """

    def with_nulls(given: Data, merged: Data, prefix: str) -> Data:
        settings = dict(given)
        for name, value in merged.items():
            key = f"{prefix}{name}"
            is_decided = key not in but and any(f"{key}.".startswith(f"{each}.") for each in decided)
            if is_decided and name not in given and not any(each.startswith(f"{key}.") for each in but):
                settings[name] = None
            elif isinstance(value, dict) and (inner := with_nulls(given.get(name, {}), value, f"{key}.")):
                settings[name] = inner
        return settings

    parent, own = find_scenario(base["extends"], path.parent.resolve()) if base else None, plain(own)
    settings = with_nulls(own, laid_over(parent, own), "")
    try:
        Scenario.model_validate(with_route(laid_over(parent, settings)))
    except ValidationError as error:
        extends = f", extending {base['extends']}," if base else ""
        raise BadInputError(describe(error, {}, f"{path}{extends} would not be a valid scenario")) from error
    return base | settings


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
