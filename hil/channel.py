"""The host's end of the link: numbered requests, each with a deadline."""

import itertools
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import zmq
from zmq.utils.monitor import recv_monitor_message

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.hil.keys import read_key
from testbed.hil.messages import Alive, Bye, Refusal, Request
from testbed.hil.sockets import DEFAULT_PORT, SILENCE_S, locate, open_socket
from testbed.hil.wire import encode, open_envelope, read_body

Answer = TypeVar("Answer")
BYE_S = 2.0


@dataclass
class Ticket(Generic[Answer]):
    """A request that is under way."""

    kind: type[Answer]
    timeout_s: float
    sent_at: float
    reply: Answer | Refusal | None = None


class Channel:
    """Once the link has broken it stays broken: a run must never carry on with a tracker that has lost its state."""

    def __init__(self, address: str, key: Path | None = None) -> None:
        parts = re.fullmatch(r"(\[[^\]]+\]|[^:\[\]/\s]+)(?::(\d{1,5}))?", address)
        if not parts or not 0 < (port := int(parts[2] or DEFAULT_PORT)) < 65536:
            raise BadInputError(f"The agent's address should be HOST:PORT, as in orin:{DEFAULT_PORT}, not '{address}'.")
        self.address, self.encrypted, host = f"{parts[1]}:{port}", key is not None, locate(parts[1], key)
        keys = key and (read_key(key, "agent"), read_key(key, "host"))
        self._context = zmq.Context()
        self._link = link = open_socket(self._context, zmq.DEALER, host)
        link.reconnect_ivl, link.rcvhwm = -1, 0  # the agent's probes pile up while a host is idle
        if keys:
            link.curve_serverkey, (link.curve_publickey, link.curve_secretkey) = keys[0].public, keys[1]
        self._events = link.get_monitor_socket()
        self._numbers = itertools.count(1)
        self._tickets: dict[int, Ticket] = {}
        self._broken = "has not been reached"
        try:
            link.connect(f"tcp://{host}:{port}")
            self._shake_hands()
        except BaseException:
            self.close()
            raise
        self._broken = ""

    def _shake_hands(self) -> None:
        connected, deadline = False, time.monotonic() + SILENCE_S
        while self._events.poll(max(0, round((deadline - time.monotonic()) * 1000))):
            event = recv_monitor_message(self._events)["event"]
            if event == zmq.Event.HANDSHAKE_SUCCEEDED:
                return
            if event == zmq.Event.CONNECTED:
                connected = True
            elif connected:
                cause = "It has another key, or none" if self.encrypted else "It needs a key (--key FILE)"
                raise BadInputError(f"{self.address} refused the handshake. {cause}, or it is not an agent.")
            elif event == zmq.Event.CLOSED:
                break
        raise CouldNotFinishError(f"No agent answers at {self.address}. Is `testbed hil serve` running there?")

    def send(
        self, request: Request, kind: type[Answer], picture: np.ndarray | None = None, timeout_s: float = SILENCE_S
    ) -> Ticket[Answer]:
        number, ticket = next(self._numbers), Ticket(kind, timeout_s, time.perf_counter())
        self._tickets[number] = ticket
        parts: list[bytes | memoryview] = [encode(number, request), *([] if picture is None else [picture.data])]
        if not self._broken:
            try:
                self._link.send_multipart(parts, zmq.DONTWAIT, copy=False)
            except zmq.Again:
                self._broken = "was lost: it stopped, or the link was cut"
        return ticket

    def poll(self, ticket: Ticket[Answer], wait_s: float = 0.0) -> Answer | None:
        """The reply if it has come. Raises if it never will."""
        if ticket.reply is None and not self._broken:
            self._listen(wait_s)
            if ticket.reply is None and time.perf_counter() - ticket.sent_at > ticket.timeout_s:
                self._broken = self._broken or f"gave no answer for {ticket.timeout_s:g} s"
        if isinstance(ticket.reply, Refusal):
            error = BadInputError if ticket.reply.bad_input else CouldNotFinishError
            raise error(f"Agent {self.address}: {_printable(ticket.reply.text)}")
        if ticket.reply is None and self._broken:
            raise CouldNotFinishError(f"The agent at {self.address} {self._broken}.")
        return ticket.reply

    def wait(self, ticket: Ticket[Answer]) -> Answer:
        while (reply := self.poll(ticket, 0.25)) is None:
            pass
        return reply

    def _listen(self, wait_s: float) -> None:
        ready = zmq.select([self._link, self._events], [], [], wait_s)[0]
        while self._link.poll(0) and not self._broken:
            try:
                number, kind, body = open_envelope(self._link.recv())
                self._take(number, read_body(kind, body))
            except BadInputError as error:
                self._broken = f"cannot be understood: {str(error).rstrip('.')}"
        if self._events in ready and recv_monitor_message(self._events)["event"] == zmq.Event.DISCONNECTED:
            self._broken = self._broken or "was lost: it stopped, or the link was cut"

    def _take(self, number: int, reply: object) -> None:
        ticket = self._tickets.pop(number, None)
        if ticket and isinstance(reply, ticket.kind | Refusal):
            ticket.reply = reply
        elif isinstance(reply, Refusal):
            self._broken = f"gave up: {_printable(reply.text).rstrip('.')}"
        elif ticket or not isinstance(reply, Alive):
            self._broken = f"sent a {type(reply).__name__} message out of turn"

    def close(self) -> None:
        """Waits briefly for the agent to be free, so that the next run is not refused."""
        if self._context.closed:
            return
        if not self._broken:
            with suppress(BadInputError, CouldNotFinishError):
                self.wait(self.send(Bye(), Alive, timeout_s=BYE_S))
        self._broken = "has been released"
        self._context.destroy(linger=0)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text[:2000])
