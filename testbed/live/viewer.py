"""Serves the camera's picture to a browser on this machine as the flight goes, and then the verdict."""

import json
import secrets
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path

import cv2
from jinja2 import Template

from testbed.loop.simulation import Simulation
from testbed.reports.video import COLOURS, draw_boxes

LINGER_S = 3.0  # the longest that closing waits for a page to hear how the run ended


@dataclass(frozen=True)
class _State:
    word: str  # Starting, Flying, or how the run ended
    text: str = ""
    report: str = ""
    ended: bool = False
    jpeg: bytes = b""

    def event(self) -> bytes:
        told = {"word": self.word, "text": self.text, "report": self.report, "ended": self.ended}
        return f"data: {json.dumps(told | {'picture': bool(self.jpeg)})}\n\n".encode()


class Viewer:
    """On loopback, under a path that other users and other web pages cannot guess."""

    def __init__(self, name: str) -> None:
        template = (files("testbed.live") / "page.html").read_text(encoding="utf-8")
        page = Template(template, autoescape=True).render(name=name, colours=COLOURS).encode()
        root = f"/{secrets.token_urlsafe()}/"
        self._changed = threading.Condition()
        self._state = _State("Starting", "The world is being built. The first run after installing also compiles.")
        self._listeners, self._heard, self._shown = 0, False, -1
        self._began: float | None = None
        routes = {
            root: ("text/html; charset=utf-8", lambda: [page]),
            f"{root}stream": ("multipart/x-mixed-replace; boundary=frame", self._pictures),
            f"{root}events": ("text/event-stream", lambda: map(_State.event, self._states())),
        }
        listening = self._listening

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if self.path not in routes:
                    self.send_error(404)
                    return
                kind, parts = routes[self.path]
                with listening(), suppress(ConnectionError):
                    self.send_response(200)
                    self.send_header("Content-Type", kind)
                    self.end_headers()
                    for part in parts():
                        self.wfile.write(part)

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}{root}"

    def __enter__(self) -> "Viewer":
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        threading.Thread(target=webbrowser.open, args=(self.url,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._state.ended:
            self._tell(
                replace(self._state, word="Stopped", text="There is no verdict. The terminal says why.", ended=True)
            )
        with self._changed:
            self._changed.wait_for(lambda: self._heard and not self._listeners, LINGER_S)
        self._server.shutdown()
        self._server.server_close()

    def show(self, simulation: Simulation) -> None:
        """Call it at every tick. After a new picture it returns when the wall clock has caught up with the flight."""
        exposure, tick = simulation.newest, simulation.tick
        if exposure.number == self._shown or exposure.frame.image is None:
            return
        self._shown = exposure.number
        if self._began is None:
            self._began = time.monotonic() - tick.t_s
        tracked = simulation.situation.sighting.box  # the newest that has reached the controller, so its lag shows
        picture = draw_boxes(exposure.frame.image, exposure.frame.truth.box, tracked, exposure.predicted)
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()
        text = f"{tick.t_s:.1f} s · range {tick.range_m:.1f} m · height {tick.height_m:.1f} m · {tick.mode}"
        self._tell(_State("Flying", text, jpeg=jpeg))
        time.sleep(max(0.0, self._began + tick.t_s - time.monotonic()))

    def finish(self, word: str, reason: str, report: Path) -> None:
        self._tell(replace(self._state, word=word, text=reason, report=str(report.absolute()), ended=True))

    def _tell(self, state: _State) -> None:
        with self._changed:
            self._state = state
            self._changed.notify_all()

    @contextmanager
    def _listening(self) -> Iterator[None]:
        with self._changed:
            self._listeners += 1
        try:
            yield
        finally:
            with self._changed:
                self._listeners -= 1
                self._changed.notify_all()

    def _states(self) -> Iterator[_State]:
        """The present one and each newer, to the end. A slow reader skips some, and never holds up the flight."""
        self._heard, state = True, None
        while not (state and state.ended):
            with self._changed:
                while self._state is state:
                    self._changed.wait()
                state = self._state
            yield state

    def _pictures(self) -> Iterator[bytes]:
        yield b"--frame\r\n"
        for state in self._states():
            if state.jpeg:
                yield b"Content-Type: image/jpeg\r\n\r\n" + state.jpeg + b"\r\n--frame\r\n"
