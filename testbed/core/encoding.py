"""What JSON and msgpack do not know by themselves."""

from dataclasses import fields, is_dataclass
from typing import Any


def encodable(value: Any) -> Any:
    """Their `default`: a dataclass as a mapping of its fields, without anything that it has cached, or an array."""
    return {each.name: getattr(value, each.name) for each in fields(value)} if is_dataclass(value) else value.tolist()
