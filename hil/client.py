"""A tracker that runs on an agent."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from testbed.core.errors import BadInputError
from testbed.hil.channel import Channel, Ticket
from testbed.hil.messages import Alive, Hello, Look, Reading, Seek, Seen, Welcome
from testbed.hil.sockets import SILENCE_S
from testbed.hil.wire import pack_picture
from testbed.tracker.types import Box, Hint, Image, Track, Wanted

START_S = 900.0  # the first start on a board builds a TensorRT engine
INIT_S = 60.0  # a tracker's first call may warm a GPU up


class RemoteTracker:
    """Holds the agent from now until `close`. Pass it wherever a `Tracker` goes, such as an environment's `tracker=`.

    A simulation that measures latency charges `compute_us`, the board's own time for the last call.
    `key` is the path of a key file. A `name` of None claims the board with no tracker.
    """

    def __init__(
        self,
        address: str,
        name: str | None = "ossl",
        options: Mapping[str, Any] | None = None,
        *,
        key: str | Path | None = None,
        jpeg_quality: int | None = None,
    ) -> None:
        if jpeg_quality is not None and not 1 <= jpeg_quality <= 100:
            raise BadInputError(f"The JPEG quality should be from 1 to 100, not {jpeg_quality}.")
        self._jpeg_quality = jpeg_quality
        self.channel = channel = Channel(address, None if key is None else Path(key))
        try:
            welcome = channel.wait(channel.send(Hello(name, dict(options or {})), Welcome, timeout_s=START_S))
        except BaseException:
            channel.close()
            raise
        self._facts, self.board = welcome.tracker, welcome.board
        self.reading: Reading | None = None  # of the board's sensors, if the last answer brought one
        self.compute_us = self.shipping_us = 0
        self._warm = False

    def init(self, image: Image, box: Box) -> None:
        self.collect(self.submit(image, first=Box(*box)))

    def look_for(self, wanted: Wanted) -> None:
        picture = None if wanted.picture is None else pack_picture(wanted.picture, None)
        height, width = (None, None) if picture is None else picture.shape[:2]
        self.channel.wait(self.channel.send(Seek(wanted.kind, width, height, wanted.expected), Alive, picture, INIT_S))
        self._warm = False

    def track(self, image: Image, hint: Hint | None = None, dt_s: float | None = None) -> Track:
        return self.collect(self.submit(image, hint=hint, dt_s=dt_s))

    def submit(self, image: Image, **details: Any) -> Ticket[Seen]:
        """Sends the picture off without waiting. `details` are further fields of `Look`."""
        began, quality = time.perf_counter(), self._jpeg_quality
        look = Look(image.shape[1], image.shape[0], "rgb" if quality is None else "jpeg", **details)
        patience_s, self._warm = SILENCE_S if self._warm and not look.first else INIT_S, True
        ticket = self.channel.send(look, Seen, pack_picture(image, quality), patience_s)
        ticket.sent_at = began  # compressing is part of the journey
        return ticket

    def collect(self, ticket: Ticket[Seen]) -> Track:
        seen = self.channel.wait(ticket)
        self.compute_us, self.reading = seen.compute_us, seen.reading
        self.shipping_us = max(0, round((time.perf_counter() - ticket.sent_at) * 1e6) - seen.compute_us)
        return seen.track

    def describe(self) -> dict[str, str]:
        frames = "lossless" if self._jpeg_quality is None else f"JPEG at quality {self._jpeg_quality}"
        return self._facts | {"runs on": f"the agent at {self.channel.address}", "frames": frames}

    def close(self) -> None:
        self.channel.close()

    def __enter__(self) -> "RemoteTracker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
