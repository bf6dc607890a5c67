"""Which frame a tracker takes next when the camera does not wait for it."""

import math

_ROUNDING_FRAMES = 1e-6  # a frame that arrives at the very instant has arrived


def next_frame(done: int, free_s: float, fps: float, frames: int) -> tuple[int, float]:
    """The frame and the time at which a tracker takes it, having finished frame `done` at `free_s`.

    Frame i of `frames` arrives at i / fps. A free tracker takes the newest, and waits if it has done that one.
    Nothing queues. A frame of `frames` or more means that there is none left.
    """
    newest = min(math.floor(free_s * fps + _ROUNDING_FRAMES), frames - 1)
    frame = max(newest, done + 1)
    return frame, max(free_s, frame / fps)
