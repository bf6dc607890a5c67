"""`testbed hil serve`: admits one host at a time, and passes its requests to a session process."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.hil.keys import read_key
from testbed.hil.messages import MAX_SIDE_PX, Alive, Refusal
from testbed.hil.permissions import Permissions
from testbed.hil.sockets import QUEUED_MESSAGES, locate, open_socket
from testbed.hil.wire import encode, open_envelope

CHECK_EVERY_S = 0.5
IDLE_S = 900.0  # after this, a host that is connected but asks for nothing gives way to another
# Not `python -m`, which would let a file in the working folder shadow any module.
START_SESSION = "import sys; sys.path[:] = filter(None, sys.path); from testbed.hil.session import main; main()"

log = logging.getLogger(__name__)


class _Guest:
    """A host, and the process that works for it."""

    def __init__(
        self, context: zmq.Context, identity: bytes, address: str, permissions: Permissions, root: Path
    ) -> None:
        self.identity, self.address, self.heard_at = identity, address, time.monotonic()
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hil-"))  # which only this user can enter
            self.requests, self.replies = (stack.enter_context(context.socket(kind)) for kind in (zmq.PUSH, zmq.PULL))
            self.requests.sndhwm, self.requests.linger, self.requests.reconnect_ivl = QUEUED_MESSAGES, 0, 20
            places = {name: f"ipc://{folder}/{name}" for name in ("requests", "replies")}
            self.requests.connect(places["requests"])  # a connecting socket queues until the process is up
            self.replies.bind(places["replies"])
            self.process = subprocess.Popen(
                [sys.executable, "-c", START_SESSION],
                stdin=subprocess.PIPE,
                env=os.environ | {"OPENCV_IO_MAX_IMAGE_PIXELS": str(MAX_SIDE_PX**2)},
                start_new_session=True,  # Ctrl-C is for the agent, which then ends this process
            )
            stack.enter_context(self.process)
            stack.callback(self.process.kill)
            assert self.process.stdin
            setup = places | {"folder": folder, "permissions": asdict(permissions), "root": str(root)}
            self.process.stdin.write(json.dumps(setup).encode() + b"\n")
            self.process.stdin.flush()
            self.close = stack.pop_all().close


class _OneKey:
    def __init__(self, public: bytes) -> None:
        self._public = public

    def callback(self, domain: str, key: bytes) -> bool:
        return key == self._public


class Agent:
    """`port` 0 takes a free one. `root` is where the board's /sys and /etc are."""

    def __init__(
        self, permissions: Permissions, bind: str, port: int, key: Path | None = None, root: Path = Path("/")
    ) -> None:
        self._permissions, self._root, address = permissions, root, locate(bind, key)
        self._guest: _Guest | None = None
        with ExitStack() as stack:
            self._context = stack.enter_context(zmq.Context())
            self._front = front = stack.enter_context(open_socket(self._context, zmq.ROUTER, address))
            front.router_mandatory = True  # sending to a host that has gone is then an error, which is how we know
            if key:
                front.curve_secretkey, front.curve_server = read_key(key, "agent").secret, True
                doorman = ThreadAuthenticator(self._context)
                doorman.configure_curve_callback(credentials_provider=_OneKey(read_key(key, "host").public))
                doorman.start()
                stack.callback(doorman.stop)
            try:
                front.bind(f"tcp://{address}:{port}")
            except zmq.ZMQError as error:
                raise CouldNotFinishError(
                    f"Cannot listen on {address}:{port}: {os.strerror(error.errno or 0)}."
                ) from error
            self.address = front.getsockopt_string(zmq.LAST_ENDPOINT).removeprefix("tcp://")
            self._stack = stack.pop_all()

    def serve(self) -> None:
        """Until interrupted."""
        check_at = 0.0
        while True:
            guest = self._guest
            ready = zmq.select([self._front, *([guest.replies] if guest else [])], [], [], CHECK_EVERY_S)[0]
            if guest and guest.replies in ready:
                self._tell(guest.identity, guest.replies.recv())
            if self._front in ready:
                self._receive(*self._front.recv_multipart(copy=False))
            if time.monotonic() > check_at:
                self._check_guest()
                check_at = time.monotonic() + CHECK_EVERY_S

    def _tell(self, identity: bytes, header: bytes) -> bool:
        """Whether that host is still connected. One that does not read loses the message."""
        try:
            with suppress(zmq.Again):
                self._front.send_multipart((identity, header), zmq.DONTWAIT)
        except zmq.ZMQError:
            return False
        return True

    def _receive(self, sender: zmq.Frame, header: zmq.Frame, *payload: zmq.Frame) -> None:
        number = 0
        try:
            number, kind, _ = open_envelope(header.bytes)
            if kind == "Hello":
                self._admit(sender.bytes, str(header.get("Peer-Address")))
            guest = self._guest
            if not guest or guest.identity != sender.bytes:
                raise CouldNotFinishError("The agent has no session with this host.")
            guest.heard_at = time.monotonic()
            if kind == "Bye":
                self._dismiss("it has finished")
                self._tell(sender.bytes, encode(number, Alive()))
            else:
                guest.requests.send_multipart((header, *payload[:1]), zmq.DONTWAIT, copy=False)
        except zmq.Again:
            self._tell(sender.bytes, encode(number, Refusal("Too many requests are waiting.")))
        except (BadInputError, CouldNotFinishError) as error:
            self._tell(sender.bytes, encode(number, Refusal(str(error), isinstance(error, BadInputError))))

    def _admit(self, identity: bytes, address: str) -> None:
        self._check_guest()
        if self._guest and time.monotonic() - self._guest.heard_at > IDLE_S:
            self._dismiss("it was idle, and another host asked")
        if self._guest:
            log.info("Refused %s: busy.", address)
            raise CouldNotFinishError(f"The agent is busy with a run from {self._guest.address}.")
        try:
            self._guest = _Guest(self._context, identity, address, self._permissions, self._root)
        except (OSError, zmq.ZMQError) as error:
            raise CouldNotFinishError(f"The agent cannot start a process for the tracker: {error}") from error
        log.info("Serving %s.", address)

    def _check_guest(self) -> None:
        if not (guest := self._guest):
            return
        if (status := guest.process.poll()) is not None:
            how = f"signal {-status}" if status < 0 else f"status {status}"
            self._tell(guest.identity, encode(0, Refusal(f"The process that ran the tracker ended with {how}.")))
            self._dismiss(f"its process ended with {how}")
        elif not self._tell(guest.identity, encode(0, Alive())):
            self._dismiss("it has gone")

    def _dismiss(self, why: str) -> None:
        if guest := self._guest:
            self._guest = None
            guest.close()
            log.info("Done with %s: %s.", guest.address, why)

    def close(self) -> None:
        self._dismiss("the agent is stopping")
        self._stack.close()
