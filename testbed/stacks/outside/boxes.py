"""The boxes that an outside stack reports, if it does, matched with the frames that it was sent."""

import math
from typing import Any

from testbed.core.errors import CouldNotFinishError
from testbed.stacks.pipeline import Answer
from testbed.tracker.types import Box, Track

WAITS_US = 2_000_000  # for a frame's box. Its picture is kept that long, for the video
MOST_PX = 1e6


class ReportedBoxes:
    def __init__(self) -> None:
        self.count = self.late = 0
        self._open: dict[int, tuple[int, Answer | None]] = {}  # by number and in order, with the time of arrival

    def expect(self, number: int, arrived_us: int) -> None:
        self._open[number] = arrived_us, None

    def add(self, number: int, track: Track, started_us: int, available_us: int) -> None:
        """The first for a frame stands."""
        self.count += 1
        arrived_us, earlier = self._open.get(number, (None, None))
        if arrived_us is None:
            self.late += 1
        elif not earlier:
            self._open[number] = arrived_us, Answer(track, started_us, available_us - started_us, available_us)

    def take(self, now_us: float) -> list[tuple[int, Answer | None]]:
        settled = []
        for number, (arrived_us, answer) in self._open.items():
            if not answer and now_us < arrived_us + WAITS_US:
                break
            settled.append((number, answer))
        for number, _ in settled:
            del self._open[number]
        return settled

    def describe(self) -> dict[str, str]:
        late = {"boxes not scored": f"{self.late}, as they were repeats or over {WAITS_US / 1e6:g} s late"}
        return {"boxes": "reported" if self.count else "none"} | (late if self.late else {})


def as_track(box: Any, confidence: Any = None) -> Track:
    sure = math.nan if confidence is None else float(confidence)
    try:
        read = None if box is None else Box(*map(float, box))
        if read is None or (all(abs(each) < MOST_PX for each in read) and min(read[2:]) > 0):
            return Track(read, sure, read is not None)
    except (TypeError, ValueError):
        pass
    raise CouldNotFinishError(f"The stack reported {box!r:.200}, which is not a box's left, top, width and height.")
