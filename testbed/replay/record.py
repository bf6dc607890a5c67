"""The folder that `testbed fly` wrote, read back however the flight ended."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, get_args

import av
import numpy as np
from pydantic import TypeAdapter, ValidationError

from testbed.controllers.vehicle import journal
from testbed.controllers.vehicle.depth import Millimetres
from testbed.controllers.vehicle.journal import Ended, Event, Header, Mapped, Taken
from testbed.core.array_log import read_arrays
from testbed.core.errors import BadInputError
from testbed.tracker.labels import read_text
from testbed.tracker.types import Image

MAX_JOURNAL_BYTES = 1_000_000_000  # about four hours
UNSYNCED_BYTES = 100_000  # over a second of it
_READERS = {kind.__name__: TypeAdapter(kind) for kind in get_args(Event)}
Kind = TypeVar("Kind")


@dataclass(frozen=True)
class Record:
    folder: Path
    header: Header
    events: list[Event]

    def each(self, kind: type[Kind]) -> list[Kind]:
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def ended(self) -> Ended | None:
        """None if the power was cut, or the process killed."""
        return next(iter(self.each(Ended)), None)

    @property
    def video(self) -> Path | None:
        path = self.folder / journal.CAMERA_NAME
        return path if path.is_file() and path.stat().st_size else None

    @property
    def filmed(self) -> list[Taken]:
        return [taken for taken in self.each(Taken) if taken.video_s is not None]

    def as_far_as(self, frames: int) -> "Record":
        """Up to the first picture that was taken after that many of the video's."""
        filmed = 0
        for row, event in enumerate(self.events):
            if isinstance(event, Taken):
                if filmed == frames:
                    return replace(self, events=self.events[:row])
                filmed += event.video_s is not None
        return self

    def pictures(self) -> Iterator[Image]:
        """Those of `filmed`, as far as the video reached the disk."""
        lens = self.header.mission.camera
        with suppress(av.FFmpegError, IndexError), av.open(str((self.folder / journal.CAMERA_NAME).resolve())) as file:
            for taken, frame in zip(self.filmed, file.decode(file.streams.video[0]), strict=False):
                if frame.is_corrupt:
                    return
                timely = abs((frame.time or 0) - (taken.video_s or 0)) < 1e-3
                if not (timely and 0 <= frame.width - lens.width <= 1 and 0 <= frame.height - lens.height <= 1):
                    raise BadInputError(f"{self.video} has been changed, or is not this flight's video.")
                yield np.ascontiguousarray(frame.to_ndarray(format="rgb24")[: lens.height, : lens.width], np.uint8)

    def depths(self) -> Iterator[Millimetres]:
        """One for each `Mapped`, as far as they reached the disk."""
        camera, path = self.header.mission.depth, self.folder / journal.DEPTH_NAME
        shape = camera and (camera.lens.height, camera.lens.width)
        for mapped, (stamp_s, frame) in zip(self.each(Mapped), read_arrays(path), strict=False):
            if (stamp_s, frame.shape, frame.dtype) != (mapped.stamp_s, shape, np.uint16):
                raise BadInputError(f"{path} has been changed, or is not this flight's depth.")
            yield frame


def load_record(folder: Path) -> Record:
    if not (path := folder / journal.HEADER_NAME).is_file():
        earlier = " An earlier version stored only its fly.csv." * (folder / journal.TABLE_NAME).is_file()
        raise BadInputError(f"{folder} is not a folder that `testbed fly` wrote: it has no {path.name}.{earlier}")
    try:
        stored = dict(json.loads(read_text(path)))
        if stored.get("format") != journal.FLIGHT_FORMAT:
            raise BadInputError(
                f"{path} has format {stored.get('format')}, which this version cannot read. Upgrade it."
            )
        header = TypeAdapter(Header).validate_python(stored)
    except (ValueError, TypeError, RecursionError) as error:
        raise BadInputError(f"{path} is damaged: {_problem(error)}.") from error
    return Record(folder, header, list(_events(folder / journal.JOURNAL_NAME)))


def _events(path: Path) -> Iterator[Event]:
    try:
        if path.stat().st_size > MAX_JOURNAL_BYTES:
            raise BadInputError(f"{path} is larger than the limit of {MAX_JOURNAL_BYTES // 10**9} GB.")
        # A power cut can leave half a line, or zeros in place of some of the last blocks.
        whole, _, rest = path.read_bytes().partition(b"\0")
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error
    lines = whole.split(b"\n")[:-1]
    if len(rest.strip(b"\0")) > UNSYNCED_BYTES or f'["{Ended.__name__}"'.encode() in rest:
        raise BadInputError(
            f"{path}, line {len(lines) + 1}, is damaged: it has zeros, and the flight goes on after them. Copy it "
            "again, or keep only the lines before that one."
        )
    for number, line in enumerate(lines, 1):
        try:
            kind, body = json.loads(line)
            yield _READERS[kind].validate_python(body)
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise BadInputError(f"{path}, line {number}, is damaged: {_problem(error)}.") from error


def _problem(error: Any) -> str:
    if isinstance(error, ValidationError):
        return f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
    return f"{error}"[:200]
