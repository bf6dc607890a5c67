"""Typed values to and from msgpack, by the rules of AirSim's RPC library. The client and the server share them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from struct import pack as pack_number
from typing import Any, Literal

import msgpack
import numpy as np

from testbed.core.geometry import Pose

Dialect = Literal["airsim", "colosseum", "cosys"]
DIALECTS: tuple[Dialect, ...] = ("airsim", "colosseum", "cosys")
REQUEST, REPLY, NOTIFICATION = 0, 1, 2
DOUBLE, FLOATS = "a float of 64 bits in replies too", "many floats, held as one array"
Kind = Any  # None, bool, int, float, str, bytes, DOUBLE, FLOATS, a Struct, or a list of one kind


class BadCastError(ValueError):
    """A value is not of the kind that the call has in that place."""


@dataclass(frozen=True)
class Struct:
    """A map on the wire, or in Colosseum an array. In Python it is a dict, unless `build` makes another type."""

    fields: dict[str, Kind]
    build: Callable[[list[Any]], Any] | None = None
    extra: dict[Dialect, dict[str, Kind]] = field(default_factory=dict)

    def fields_in(self, dialect: Dialect) -> dict[str, Kind]:
        return self.fields | self.extra.get(dialect, {})


def pack(value: Any, kind: Kind, dialect: Dialect, reply: bool) -> Iterator[bytes]:
    """A struct is given as a dict, whose missing fields are zero, or as its values in order."""
    if isinstance(kind, Struct):
        fields = kind.fields_in(dialect)
        if isinstance(value, dict):
            value = [value[name] if name in value else _zero(each, dialect) for name, each in fields.items()]
        elif isinstance(value, Pose):
            value = value.position, value.attitude
        yield array_header(len(fields)) if dialect == "colosseum" else msgpack.Packer().pack_map_header(len(fields))
        for (name, each), part in zip(fields.items(), value, strict=True):
            if dialect != "colosseum":
                yield msgpack.packb(name)
            yield from pack(part, each, dialect, reply)
    elif isinstance(kind, list):
        yield array_header(len(value))
        for part in value:
            yield from pack(part, kind[0], dialect, reply)
    elif kind is FLOATS:  # a depth picture, number by number, would take longer to pack than to draw
        tagged = np.empty(np.size(value), [("tag", "u1"), ("number", ">f4")])
        tagged["tag"], tagged["number"] = 0xCA, np.ravel(value)
        yield from (array_header(len(tagged)), tagged.tobytes())
    elif kind is float and reply:
        yield pack_number(">Bf", 0xCA, value)
    else:
        yield msgpack.packb(None if kind is None else (float if kind is DOUBLE else kind)(value))


def array_header(length: int) -> bytes:
    return bytes(msgpack.Packer().pack_array_header(length))


def unpack(raw: Any, kind: Kind, dialect: Dialect) -> Any:
    """From what msgpack has read. An int passes for a float and bytes for a string; maps may lack keys or have more."""
    if isinstance(kind, Struct):
        fields = kind.fields_in(dialect)
        if not isinstance(raw, list if dialect == "colosseum" else dict):
            raise BadCastError(f"a struct came as {type(raw).__name__}")
        given = raw if isinstance(raw, dict) else dict(zip(fields, raw, strict=False))
        values = {
            name: unpack(given[name], each, dialect) if name in given else _zero(each, dialect)
            for name, each in fields.items()
        }
        return kind.build(list(values.values())) if kind.build else values
    if isinstance(kind, list) and isinstance(raw, list):
        return [unpack(part, kind[0], dialect) for part in raw]
    if kind is FLOATS and isinstance(raw, list):
        try:
            return np.fromiter(raw, np.float32, len(raw))
        except (TypeError, ValueError) as error:
            raise BadCastError("a picture's values are not all numbers") from error
    if kind in (float, DOUBLE) and type(raw) in (int, float):
        return float(raw)
    if kind is str and type(raw) is bytes:
        return raw.decode(errors="replace")
    if type(raw) is kind or (kind is None and raw is None):
        return raw
    raise BadCastError(f"{getattr(kind, '__name__', 'another kind')} came as {type(raw).__name__}")


def _zero(kind: Kind, dialect: Dialect) -> Any:
    if isinstance(kind, Struct):
        return unpack([] if dialect == "colosseum" else {}, kind, dialect)
    if isinstance(kind, list) or kind is FLOATS:
        return []
    return 0.0 if kind is DOUBLE else kind()
