"""One host's work on the board, in a process of its own: the agent outlives a tracker that hangs or crashes."""

import json
import os
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import zmq

from testbed.controllers.registry import describe_controller, make_controller
from testbed.controllers.stack import OnboardStack
from testbed.controllers.types import Cue
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.hil.board import Board, Monitor
from testbed.hil.messages import (
    Alive,
    Brief,
    Briefed,
    Depth,
    Hello,
    Look,
    Pump,
    Refusal,
    Reply,
    Seek,
    Seen,
    Steer,
    Welcome,
)
from testbed.hil.permissions import Permissions
from testbed.hil.sockets import QUEUED_MESSAGES
from testbed.hil.wire import encode, open_envelope, read_body, unpack_depth, unpack_picture
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Tracker, Wanted, as_seeker

if TYPE_CHECKING:
    from testbed.hil.onboard import Onboard


class Session:
    """The tracker has one thread to itself, as in flight, so that a slow frame does not hold up the controller."""

    def __init__(self, permissions: Permissions, board: Board, send: Callable[[bytes], None]) -> None:
        self._permissions, self._board, self._monitor = permissions, board, Monitor(board)
        self._send, self._sending = send, threading.Lock()
        self._tracking, self._busy = ThreadPoolExecutor(1), threading.Event()
        self._tracker: Tracker | None = None
        self._onboard: Onboard | None = None

    def handle(self, header: bytes, payload: memoryview) -> None:
        number, kind, body = open_envelope(header)  # the agent has opened it once already
        self._answer(number, lambda: self._dispatch(number, read_body(kind, body), payload))

    def _answer(self, number: int, work: Callable[[], Reply | None]) -> None:
        try:
            reply = work()
        except (BadInputError, CouldNotFinishError) as error:
            reply = Refusal(str(error), isinstance(error, BadInputError))
        except Exception as error:  # the host must hear of it, whatever it is
            traceback.print_exc()
            reply = Refusal(f"{type(error).__name__}: {error}")
        if reply:
            with self._sending:
                self._send(encode(number, reply))

    def _dispatch(self, number: int, request: object, payload: memoryview) -> Reply | None:
        """None if the tracker's thread will reply."""
        onboard = self._onboard
        match request:
            case Hello():
                return self._tracking.submit(self._welcome, request).result()
            case Seek() if (self._tracker or onboard) and not self._busy.is_set():
                return self._tracking.submit(self._seek, request, payload).result()
            case Look() if self._tracker and not self._busy.is_set():
                cue = Cue(request.stamp_s, request.first, request.hint, request.dt_s)
                if onboard:
                    onboard.hear(request.news)
                    if request.first:
                        onboard.stack.designate(request.first)
                    cue = onboard.stack.cue(request.stamp_s)
                self._busy.set()
                self._tracking.submit(self._answer, number, lambda: self._look(request, payload, cue))
                return None
            case Brief() if not onboard:
                from testbed.hil.onboard import Onboard

                spec, options = self._permissions.grant("controller", request.controller, request.options)
                controller = make_controller(spec, request.mission, options)
                stack = OnboardStack(
                    request.mission, request.period_s, self._tracker, controller, request.controller, request.compensate
                )
                self._onboard = Onboard(stack)
                return Briefed(self._onboard.mavsdk_version, describe_controller(controller), stack.reads_depth)
            case Depth() if onboard:
                frame, camera = unpack_depth(request, payload), onboard.stack.mission.depth
                if not camera or frame.metres.shape != (camera.lens.height, camera.lens.width):
                    raise BadInputError("The depth frame is not one of the mission's depth camera.")
                onboard.hear(request.news)
                onboard.stack.add_depth(frame)
                return Alive()
            case Pump() if onboard:
                return onboard.pump(request)
            case Steer() if onboard:
                return replace(onboard.steer(request), reading=self._monitor.take())
        raise BadInputError(f"A {type(request).__name__} message is out of place here.")

    def _welcome(self, hello: Hello) -> Welcome:
        if hello.tracker is None:
            return Welcome({}, self._board.identity())
        spec, options = self._permissions.grant("tracker", hello.tracker, hello.options)
        try:
            self._tracker = make_tracker(spec, options)
        except ModuleNotFoundError as error:
            advice = " On a Jetson, start it with --option ossl.runtime=tensorrt." * (spec == "ossl")
            raise CouldNotFinishError(f"'{spec}' needs {error.name}, which the agent lacks.{advice}") from error
        used = {"options": ", ".join(f"{key}={value}" for key, value in options.items())} if options else {}
        return Welcome(self._tracker.describe() | used, self._board.identity())

    def _seek(self, seek: Seek, payload: memoryview) -> Alive:
        wanted = Wanted(seek.kind, unpack_picture(seek, payload).copy() if seek.width else None, seek.expected)
        if self._onboard:
            self._onboard.stack.look_for(wanted)
        elif self._tracker:
            as_seeker(self._tracker).look_for(wanted)
        return Alive()

    def _look(self, look: Look, payload: memoryview, cue: Cue) -> Seen:
        assert self._tracker
        try:
            image = unpack_picture(look, payload)
            began = time.perf_counter()
            track, flow = (
                self._onboard.stack.track(image, cue) if self._onboard else (cue.give(self._tracker, image), None)
            )
            return Seen(track, round((time.perf_counter() - began) * 1e6), self._monitor.take(), flow)
        finally:
            self._busy.clear()  # one picture at a time, so that they cannot pile up


def _end_with_the_agent(folder: str) -> None:
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def main() -> None:
    """The agent writes one line of set-up to our input, and holds it open for as long as it lives."""
    setup = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_the_agent, args=(setup["folder"],), daemon=True).start()
    cv2.setNumThreads(1)  # as in a local run, so that the two time the same work
    context = zmq.Context()
    requests, replies = context.socket(zmq.PULL), context.socket(zmq.PUSH)
    requests.rcvhwm = QUEUED_MESSAGES
    requests.bind(setup["requests"])
    replies.connect(setup["replies"])
    session = Session(Permissions(**setup["permissions"]), Board(Path(setup["root"])), replies.send)
    while True:
        header, *rest = requests.recv_multipart(copy=False)
        session.handle(header.bytes, rest[0].buffer if rest else memoryview(b""))
