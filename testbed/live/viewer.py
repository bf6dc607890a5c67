"""Serves the camera's picture to a browser on this machine, as the flight goes."""

import secrets
import threading
import time
import webbrowser
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files

import cv2
from jinja2 import Template

from testbed.loop.simulation import Simulation
from testbed.reports.video import COLOURS, draw_boxes


class Viewer:
    """On loopback, under a path that other users and other web pages cannot guess."""

    def __init__(self, name: str) -> None:
        template = (files("testbed.live") / "page.html").read_text(encoding="utf-8")
        page, root = (
            Template(template, autoescape=True).render(name=name, colours=COLOURS),
            f"/{secrets.token_urlsafe()}/",
        )
        self._changed, self._jpeg, self._open = threading.Condition(), b"", True
        self._shown, self._began = -1, 0.0
        viewer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                kinds = {root: "text/html; charset=utf-8", f"{root}stream": "multipart/x-mixed-replace; boundary=frame"}
                if self.path not in kinds:
                    self.send_error(404)
                    return
                self.send_response(200)
                self.send_header("Content-Type", kinds[self.path])
                self.end_headers()
                with suppress(ConnectionError):
                    self.wfile.write(page.encode() if self.path == root else b"--frame\r\n")
                    while self.path != root and (jpeg := viewer._next()):
                        self.wfile.write(b"Content-Type: image/jpeg\r\n\r\n" + jpeg + b"\r\n--frame\r\n")

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}{root}"

    def __enter__(self) -> "Viewer":
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        threading.Thread(target=webbrowser.open, args=(self.url,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._open = False
            self._changed.notify_all()
        self._server.shutdown()
        self._server.server_close()

    def _next(self) -> bytes:
        with self._changed:
            if self._open:
                self._changed.wait()
            return self._jpeg if self._open else b""

    def show(self, simulation: Simulation) -> None:
        """The tracker's box is the newest that has reached the controller, so its lag shows."""
        exposure, tick = simulation.newest, simulation.tick
        if exposure.number == self._shown or exposure.frame.image is None:
            return
        self._shown, self._began = exposure.number, self._began or time.monotonic()
        frame = exposure.frame
        picture = draw_boxes(
            exposure.frame.image, frame.truth.box, simulation.situation.sighting.box, exposure.predicted
        )
        caption = f"{tick.t_s:5.1f} s   range {tick.range_m:4.1f} m   height {tick.height_m:4.1f} m   {tick.mode}"
        cv2.putText(picture, caption, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
        with self._changed:
            self._jpeg = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()
            self._changed.notify_all()
        time.sleep(max(0.0, self._began + tick.t_s - time.monotonic()))
