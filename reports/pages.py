"""Fills the templates. Every value is escaped unless it is marked as markup."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from testbed.reports.measures import MEASURES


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
    environment.globals["group"] = lambda group: [name for name in MEASURES if name.startswith(f"{group}.")]
    environment.filters["share"] = MEASURES["tracking.auc"].show
    environment.filters["signs"] = lambda text: text.replace(">=", "≥").replace("<=", "≤")
    environment.filters["breakable"] = _breakable
    environment.filters["command"] = _command
    environment.filters["options"] = _options
    return environment


def _breakable(text: Any) -> Markup:
    """Lets a path or a dotted name wrap between its parts on a narrow screen."""
    return Markup("<wbr>").join(re.split(r"(?<=[/_,=:])|(?<=\D\.)", str(text)))


def _command(text: str) -> Markup:
    """Keeps each option on one line with its value, where a browser would wrap between its dashes."""
    return Markup(" ").join(Markup("<span>{}</span>").format(part) for part in re.split(r" (?=--)", text))


def _options(text: str) -> Markup:
    """Likewise for the options that a sentence names."""
    parts = enumerate(re.split(r"(--[\w-]+)", text))
    return Markup().join(Markup('<code class="whole">{}</code>').format(part) if n % 2 else part for n, part in parts)


def compile_templates() -> None:
    for name in _environment().list_templates():
        _environment().get_template(name)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
