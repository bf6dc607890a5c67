"""Fills the templates. Every value is escaped unless it is marked as markup."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from testbed.reports.measures import MEASURES, look_up


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals["measures"] = MEASURES
    environment.globals["show"] = lambda metrics, name: MEASURES[name].show(look_up(metrics, name))
    environment.globals["group"] = lambda group: [name for name in MEASURES if name.startswith(f"{group}.")]
    environment.filters["share"] = MEASURES["tracking.auc"].show
    return environment


def compile_templates() -> None:
    for name in _environment().list_templates():
        _environment().get_template(name)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
