"""A msgpack-RPC connection to AirSim or one of its forks. No call waits longer than the time-out."""

import socket
import time
from collections.abc import Sequence
from itertools import count
from typing import Any

import msgpack

from testbed.airsim.calls import CALLS, request
from testbed.airsim.wire import REPLY, BadCastError, Dialect, unpack
from testbed.core.errors import CouldNotFinishError

MAX_REPLY_BYTES = 2**28  # three pictures at the largest camera size
FIRST_COSYS_VERSION = 3
Request = tuple[Any, ...]  # the method, then its own arguments


class RefusedError(CouldNotFinishError):
    """The server is there, and answered a call with an error."""


class Client:
    def __init__(self, host: str, port: int, timeout_s: float, dialect: Dialect | None = None) -> None:
        self.address, self.timeout_s, self._numbers = f"{host}:{port}", timeout_s, count()
        self._unpacker = msgpack.Unpacker(max_buffer_size=MAX_REPLY_BYTES, unicode_errors="replace")
        self.lost: str | None = None  # why no further call is tried
        try:
            self._socket = socket.create_connection((host, port), timeout_s)
        except (OSError, UnicodeError) as error:
            raise CouldNotFinishError(
                f"No AirSim server answers at {self.address} ({error}). Start AirSim, or `testbed airsim serve`, "
                "or set renderer.airsim.host and renderer.airsim.port."
            ) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.dialect: Dialect = dialect or "airsim"
        try:
            self.dialect = dialect or self._detect()
        except BaseException:
            self.close()
            raise

    def _detect(self) -> Dialect:
        if self.call("getServerVersion") >= FIRST_COSYS_VERSION:
            return "cosys"
        return "colosseum" if isinstance(self._exchange([("simGetVehiclePose",)])[0], list) else "airsim"

    def call(self, method: str, *own: Any) -> Any:
        return self.call_all([(method, *own)])[0]

    def call_all(self, requests: Sequence[Request]) -> list[Any]:
        """Sent together, since each takes Unreal a tick. The server may carry them out in any order."""
        results = []
        for (method, *_), raw in zip(requests, self._exchange(requests), strict=True):
            try:
                results.append(unpack(raw, CALLS[method].result, self.dialect))
            except BadCastError as error:
                raise CouldNotFinishError(
                    f"The reply to {method} from {self.address} is not in the {self.dialect} dialect: {error}. "
                    "Check renderer.airsim.dialect."
                ) from error
        return results

    def _exchange(self, requests: Sequence[Request]) -> list[Any]:
        if self.lost:
            raise CouldNotFinishError(self.lost)
        methods = {next(self._numbers): each[0] for each in requests}
        packed = [
            request(number, each[0], each[1:], self.dialect) for number, each in zip(methods, requests, strict=True)
        ]
        replies: dict[int, list[Any]] = {}
        try:
            self._socket.settimeout(self.timeout_s)
            self._socket.sendall(b"".join(packed))
            deadline = time.monotonic() + self.timeout_s
            while len(replies) < len(methods):
                reply = self._receive(deadline)
                if reply[1] in methods:  # any other answers a call that Ctrl-C cut short
                    replies[reply[1]], deadline = reply, time.monotonic() + self.timeout_s
        except (OSError, ValueError, msgpack.UnpackException) as error:
            waiting = next(method for number, method in methods.items() if number not in replies)
            if isinstance(error, TimeoutError):
                cause = f"did not answer {waiting} within {self.timeout_s:g} s (renderer.airsim.timeout_s)"
            elif isinstance(error, OSError):
                cause = f"went away during {waiting} ({error})"
            else:
                cause = f"answered {waiting} with something other than msgpack-RPC"
            self.lost = f"The AirSim server at {self.address} {cause}."
            raise CouldNotFinishError(self.lost) from error
        for number, method in methods.items():
            if replies[number][2] is not None:
                raise RefusedError(f"The AirSim server at {self.address} refused {method}: {replies[number][2]}")
        return [replies[number][3] for number in methods]

    def _receive(self, deadline: float) -> list[Any]:
        while True:
            for reply in self._unpacker:
                if not (isinstance(reply, list) and len(reply) == 4 and reply[0] == REPLY and type(reply[1]) is int):
                    raise ValueError("not a reply")
                return reply
            if (left_s := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self._socket.settimeout(left_s)
            if not (data := self._socket.recv(2**20)):
                raise ConnectionError("it closed the connection")
            self._unpacker.feed(data)

    def close(self) -> None:
        self._socket.close()
