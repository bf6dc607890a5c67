"""Stores a real flight as it goes. The loop only queues: other threads write, and see that it reaches the disk."""

import csv
import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from testbed.controllers.types import Situation
from testbed.controllers.vehicle.depth import Millimetres
from testbed.controllers.vehicle.journal import (
    CAMERA_NAME,
    DEPTH_NAME,
    HEADER_NAME,
    JOURNAL_NAME,
    TABLE_NAME,
    Event,
    Header,
    Mapped,
    Steered,
    spelled,
)
from testbed.core.array_log import ArrayLog
from testbed.core.space_log import SpaceLog
from testbed.core.video import VideoFile
from testbed.tracker.types import Box, Image

SYNC_EVERY_S, CLOSES_WITHIN_S = 0.25, 10.0
MOST_WAITING = 12  # pictures. Further ones are left out of the video, and the journal says which
CRF, NOMINAL_FPS = 20, 30
PLACE, BOX = ("north_m", "east_m", "down_m"), [f"box_{side}" for side in Box._fields]
TARGET, COMMAND = [f"target_{name}" for name in PLACE], [f"command_{axis}_mps" for axis in "xyz"]
COLUMNS = (
    *("t_s", "mode", "flown", "phase", *PLACE, "yaw_deg", *BOX, "confidence", "box_age_s"),
    *(*TARGET, "frame", *COMMAND, "envelope"),
)
Say = Callable[[str], None]


class _Writer:
    """Writes what it is given, on a thread of its own. A disk that fails ends the writing, and not the flight."""

    def __init__(self, write: Callable[[Any], None], files: ExitStack, paths: list[Path], say: Say) -> None:
        self.queue: SimpleQueue[Any] = SimpleQueue()
        self.broken = False
        self._thread = threading.Thread(target=self._run, args=(write, files, paths, say), daemon=True)
        self._thread.start()

    def put(self, item: Any) -> None:
        if not self.broken:
            self.queue.put(item)

    def _run(self, write: Callable[[Any], None], files: ExitStack, paths: list[Path], say: Say) -> None:
        try:
            with files:
                while self._write_until(write, time.monotonic() + SYNC_EVERY_S):
                    _sync(paths)
            _sync(paths)
        except Exception as error:
            self.broken = True
            say(f"{paths[0].name} is no longer being recorded, and the flight goes on: {error}")

    def _write_until(self, write: Callable[[Any], None], until_s: float) -> bool:
        with suppress(Empty):
            while (left_s := until_s - time.monotonic()) > 0:
                if (item := self.queue.get(timeout=left_s)) is None:
                    return False
                write(item)
        return True

    def close(self) -> None:
        self.queue.put(None)
        self._thread.join(CLOSES_WITHIN_S)


def _sync(paths: list[Path]) -> None:
    """With their folder, which holds their names."""
    for path in (*paths, paths[0].parent):
        with suppress(FileNotFoundError), ExitStack() as opened:  # some have no file before their first frame
            opened.callback(os.close, handle := os.open(path, os.O_RDONLY))
            os.fsync(handle)


class Recorder:
    def __init__(self, folder: Path, header: Header, video: bool, say: Say) -> None:
        """Raises if the folder cannot be written to, which is before anything flies."""
        self._video: _Writer | None = None
        self._filmed_s, self.left_out = -math.inf, 0
        with (folder / HEADER_NAME).open("x", encoding="utf-8") as file:
            file.write(spelled(header, indent=1))
        _sync([folder / HEADER_NAME])
        paths = [folder / JOURNAL_NAME, folder / TABLE_NAME]
        with ExitStack() as files:
            self._lines, table = (files.enter_context(each.open("x", 1, "utf-8", newline="")) for each in paths)
            self._rows = csv.DictWriter(table, COLUMNS)
            self._rows.writeheader()
            self._depths = files.enter_context(closing(ArrayLog(folder / DEPTH_NAME)))
            self._space = files.enter_context(closing(SpaceLog(folder)))
            if video:
                lens, path, opened = header.mission.camera, folder / CAMERA_NAME, ExitStack()
                film = opened.enter_context(closing(VideoFile(path, NOMINAL_FPS, lens.width, lens.height, CRF)))
                self._video = _Writer(lambda picture: film.write(*picture), opened, [path], say)
            self._journal = _Writer(self._write, files.pop_all(), [*paths, folder / DEPTH_NAME], say)

    def note(self, event: Event, beside: Situation | Millimetres | None = None) -> None:
        """`Steered` comes with its situation, and `Mapped` with its frame."""
        self._journal.put((event, beside))

    def film(self, image: Image, t_s: float) -> float | None:
        """Returns its time in the video, which is `t_s` as nearly as can be, or None if it is left out."""
        if not self._video:
            return None
        if self._video.broken or self._video.queue.qsize() >= MOST_WAITING:
            self.left_out += 1
            return None
        self._filmed_s = max(t_s, self._filmed_s + 0.001) if self._filmed_s >= 0 else 0.0
        self._video.put((image, self._filmed_s))
        return self._filmed_s

    def _write(self, item: tuple[Event, Any]) -> None:
        event, beside = item
        if isinstance(event, Mapped):  # first, so that the journal of a killed flight names no frame that is missing
            self._depths.write(event.stamp_s, beside)
        self._lines.write(spelled((type(event).__name__, event)))
        if beside is not None and isinstance(event, Steered):
            self._rows.writerow(_row(beside, event))
            self._space.add(event.now_s, event.setpoint.path, beside.space.points if beside.space else ())

    def close(self) -> None:
        self._journal.close()
        if self._video:
            self._video.close()


def _row(now: Situation, steered: Steered) -> dict[str, object]:
    seen, setpoint = now.sighting, steered.setpoint
    row: dict[str, object] = {"t_s": now.t_s, "mode": steered.mode, "flown": int(steered.flown)}
    row |= {"phase": setpoint.phase, "frame": setpoint.frame, "envelope": setpoint.envelope}
    row |= {"yaw_deg": math.degrees(now.vehicle.yaw), "confidence": seen.confidence, "box_age_s": now.t_s - seen.t_s}
    place, box = now.vehicle.position.tolist(), seen.box or [math.nan] * 4
    for names, values in ((PLACE, place), (BOX, box), (TARGET, steered.target), (COMMAND, setpoint.velocity)):
        row.update(zip(names, values, strict=True))
    return {name: f"{cell:.3f}" if isinstance(cell, float) else cell for name, cell in row.items()}
