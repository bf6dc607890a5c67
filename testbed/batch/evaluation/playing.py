"""Plays footage to a tracker, frame by frame or in real time."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from testbed.tracker.footage import Frame
from testbed.tracker.types import Box, Image, Track, Tracker, Wanted, as_seeker

Latency = float | Literal["measured"]  # of one call, in milliseconds
_ROUNDING_FRAMES = 1e-6  # a frame that arrives at the very instant has arrived


@dataclass(frozen=True)
class RealTime:
    """The camera does not wait: a busy tracker misses frames."""

    latency_ms: Latency
    fps: float
    frames: int

    def next_frame(self, done: int, free_s: float) -> tuple[int, float]:
        """Which frame a free tracker takes, and when: the newest, or the next if it has done that one."""
        frame = max(min(math.floor(free_s * self.fps + _ROUNDING_FRAMES), self.frames - 1), done + 1)
        return frame, max(free_s, frame / self.fps)


@dataclass(frozen=True)
class Answer:
    frame: int
    t_s: float | None
    image: Image
    track: Track
    call_ms: float  # wall-clock
    available_s: float  # on the footage's clock; 0 unless it is played in real time


def play(
    tracker: Tracker, frames: Iterable[Frame], start: Box | Wanted, real_time: RealTime | None = None
) -> Iterator[Answer]:
    """An answer for each frame that the tracker takes. With a box to `start` on, the first frame's is that."""
    if isinstance(start, Wanted):
        as_seeker(tracker).look_for(start)
    wanted, started_s, last_s = 0, 0.0, None
    for frame, (t_s, image) in enumerate(frames):
        if frame < wanted:
            continue
        dt_s, last_s = None if t_s is None or last_s is None else t_s - last_s, t_s
        began = time.perf_counter()
        if frame or isinstance(start, Wanted):
            track = tracker.track(image, dt_s=dt_s)
        else:
            tracker.init(image, start)
            track = Track(start, 1.0, visible=True)
        call_ms, free_s = 1000 * (time.perf_counter() - began), 0.0
        if real_time is not None:
            free_s = started_s + (call_ms if real_time.latency_ms == "measured" else real_time.latency_ms) / 1000
            wanted, started_s = real_time.next_frame(frame, free_s)
        yield Answer(frame, t_s, image, track, call_ms, free_s)
