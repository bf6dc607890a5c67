"""The scenario reference and the JSON Schema for editors, both made from the schema.

python -m testbed.scenario.reference docs
"""

import json
import sys
from pathlib import Path
from typing import Any

from testbed.scenario.schema import Scenario

BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤"}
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
    if kinds := field.get("anyOf") or field.get("oneOf"):
        return "; or ".join(text for each in kinds if (text := _allowed(each)))
    if choices := field.get("enum") or ([field["const"]] if "const" in field else []):
        return ", ".join(f"`{choice}`" for choice in choices)
    bounds = ", ".join(f"{sign} {field[key]:g}" for key, sign in BOUNDS.items() if key in field)
    return bounds or {"array": "a list", "object": "a mapping", "string": "text"}.get(field.get("type", ""), "")


def _section(name: str, schema: dict[str, Any], definitions: dict[str, Any]) -> list[str]:
    lines = [
        f"## {f'`{name}`' if name else 'Top level'}",
        "",
        *([schema["description"], ""] if name in OPTIONAL_SECTIONS else []),
        "| Setting | Default | Allowed | |",
        "| --- | --- | --- | --- |",
    ]
    inner: list[str] = []
    for key, field in schema["properties"].items():
        field = field["anyOf"][0] if f"{name}.{key}".lstrip(".") in OPTIONAL_SECTIONS else field
        link = field.get("$ref") or (field.get("items") or {}).get("$ref")
        if link:
            inner += _section(f"{name}.{key}".lstrip("."), definitions[link.rpartition("/")[2]], definitions)
        else:
            default = json.dumps(field.get("default")).replace('"', "").replace("max: null, ", "")
            shown = "" if default in ("null", "", "{}") else f"`{default}`"
            meaning = " ".join(field.get("description", "").split())
            lines.append(f"| `{key}` | {shown} | {_allowed(field)} | {meaning} |")
    return [*lines, "", *inner]


def pages() -> dict[str, str]:
    schema = json_schema()
    header = ["# Scenario reference", "", "Made from the schema by `python -m testbed.scenario.reference docs`.", ""]
    return {
        "scenario-reference.md": "\n".join(header + _section("", schema, schema["$defs"])),
        "scenario.schema.json": json.dumps(schema, indent=1) + "\n",
    }


if __name__ == "__main__":
    for file_name, text in pages().items():
        (Path(sys.argv[1]) / file_name).write_text(text, encoding="utf-8")
