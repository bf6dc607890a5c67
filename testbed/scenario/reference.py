"""The scenario reference and the JSON Schema for editors, both made from the schema.

python -m testbed.scenario.reference docs
"""

import json
import sys
from pathlib import Path
from typing import Any

from testbed.scenario.schema import Scenario

INTRODUCTION = """# Scenario reference

Each setting of a [scenario](scenarios.md) is shown with its default, if it has one, and its allowed values in brackets.
`python -m testbed.scenario.reference docs` makes this page from the schema.
"""
BOUNDS = {"minimum": "from", "exclusiveMinimum": "over", "maximum": "up to"}
OPTIONAL_SECTIONS = ("depth", "range_finder", "world.site", "target.track")
KEYWORDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def json_schema() -> dict[str, Any]:
    """With the short forms that the loader expands before the schema sees them."""
    # Behind a validator, pydantic leaves bounds under its own names.
    text = json.dumps(Scenario.model_json_schema())
    schema: dict[str, Any] = json.loads(text, object_hook=lambda part: {KEYWORDS.get(k, k): v for k, v in part.items()})
    schema["properties"]["extends"] = {
        "type": "string",
        "description": "A shipped name, or a path relative to this file.",
    }
    target = schema["$defs"]["TargetSettings"]["properties"]
    target["route"]["anyOf"].append({"type": "string"})
    schema["$defs"]["CameraSettings"]["properties"]["calibration"]["anyOf"].append({"type": "string"})
    speed = target["speed_mps"]
    speed["anyOf"] = [
        speed["prefixItems"][0],
        {key: speed.pop(key) for key in ("type", "prefixItems", "minItems", "maxItems")},
    ]
    return schema


def _allowed(field: dict[str, Any]) -> str:
    """Nothing for text, a list or a mapping, whose form the default or the description shows."""
    if kinds := field.get("anyOf") or field.get("oneOf"):
        return " or ".join(text for each in kinds if (text := _allowed(each)))
    if choices := field.get("enum") or ([field["const"]] if "const" in field else []):
        return ", ".join(f"`{choice}`" for choice in choices)
    if "minimum" in field and "maximum" in field:
        return f"{field['minimum']:g} to {field['maximum']:g}"
    return ", ".join(f"{words} {field[key]:g}" for key, words in BOUNDS.items() if key in field)


def _setting(key: str, field: dict[str, Any]) -> str:
    default = json.dumps(field.get("default")).replace('"', "").replace("max: null, ", "")
    named = f"`{key}`" if default in ("null", "", "{}", "[]") else f"`{key}: {default}`"
    allowed = _allowed(field)
    return " ".join(["-", named, *[f"({allowed})"] * bool(allowed)]) + ". " + " ".join(field["description"].split())


def _section(name: str, schema: dict[str, Any], definitions: dict[str, Any], shown: dict[str, str]) -> list[str]:
    """`shown` has the section in which each definition has been listed so far."""
    heading = [f"## {f'`{name}`' if name else 'Top level'}", ""]
    if (first := shown.setdefault(schema["title"], name)) != name:
        return [*heading, f"These have the same settings as `{first}`.", ""]
    lines = heading + ([schema["description"], ""] if name in OPTIONAL_SECTIONS else [])
    inner: list[str] = []
    for key, field in schema["properties"].items():
        path = f"{name}.{key}".lstrip(".")
        field = field["anyOf"][0] if path in OPTIONAL_SECTIONS else field
        if link := field.get("$ref") or (field.get("items") or {}).get("$ref"):
            inner += _section(path, definitions[link.rpartition("/")[2]], definitions, shown)
        else:
            lines.append(_setting(key, field))
    return [*lines, "", *inner]


def pages() -> dict[str, str]:
    schema = json_schema()
    return {
        "scenario-reference.md": "\n".join([INTRODUCTION, *_section("", schema, schema["$defs"], {})]),
        "scenario.schema.json": json.dumps(schema, indent=1) + "\n",
    }


if __name__ == "__main__":
    for file_name, text in pages().items():
        (Path(sys.argv[1]) / file_name).write_text(text, encoding="utf-8")
