"""The camera as motion JPEG over HTTP. Each picture stands alone, so no encoder or player has to hold one back."""

import socket
import socketserver
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple

import cv2

from testbed.tracker.types import Image

PATH, QUALITY = "/camera.mjpg", 95
MOST_READERS = 8
UNSENT_BYTES = 65536  # that the system may hold for a reader. One that is behind then skips to the newest picture
PART = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"


class Shown(NamedTuple):
    image: Image
    number: int
    due_at: float  # by `time.monotonic`, when the camera delivered it


class VideoStream(socketserver.ThreadingTCPServer):
    """Only `peer` is served, if one is given."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, peer: str | None = None) -> None:
        self._peer, self.changed, self.closed = peer, threading.Condition(), False
        self.newest: Shown | None = None
        self.readers: list[_Reader] = []
        self.delays_ms: list[float] = []  # from the camera's delivery until the system had the whole picture
        super().__init__((host, port), _Reader)
        self.url = f"http://{host}:{self.server_address[1]}{PATH}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def verify_request(self, _: Any, address: Any) -> bool:
        return self._peer in (None, address[0]) and len(self.readers) < MOST_READERS

    def show(self, shown: Shown) -> None:
        with self.changed:
            self.newest = shown
            self.changed.notify_all()

    @property
    def stalled_s(self) -> float:
        """For how long the reader that came first has left a picture untaken."""
        return max(
            (time.monotonic() - (each.writing_since or time.monotonic()) for each in self.readers[:1]), default=0
        )

    def number_of(self, count: int) -> int | None:
        """Of the picture that this reader got after `count` others."""
        return next((each.numbers[count] for each in self.readers[:1] if count < len(each.numbers)), None)

    def close(self) -> None:
        with self.changed:
            self.closed = True
            self.changed.notify_all()
        self.shutdown()
        self.server_close()
        for reader in list(self.readers):
            with suppress(OSError):
                reader.connection.shutdown(socket.SHUT_RDWR)


class _Reader(BaseHTTPRequestHandler):
    server: VideoStream
    disable_nagle_algorithm = True
    writing_since: float | None = None

    def do_GET(self) -> None:
        self.numbers: list[int] = []
        self.server.readers.append(self)
        try:
            with suppress(OSError):
                self._stream()
        finally:
            self.server.readers.remove(self)

    def _stream(self) -> None:
        stream, shown = self.server, None
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, UNSENT_BYTES)
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        while True:
            with stream.changed:
                while stream.newest is shown and not stream.closed:
                    stream.changed.wait()
                if stream.closed or not (shown := stream.newest):
                    return
            bgr = cv2.cvtColor(shown.image, cv2.COLOR_RGB2BGR)
            jpeg = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, QUALITY))[1].tobytes()
            self.numbers.append(shown.number)
            self.writing_since = time.monotonic()
            self.connection.sendall(PART % (len(jpeg), jpeg))
            self.writing_since = None
            if shown.number >= 0 and stream.readers[0] is self:
                stream.delays_ms.append((time.monotonic() - shown.due_at) * 1000)

    def log_message(self, *_: Any) -> None:
        pass
