"""What both ends of the link share: addresses, limits, and the rule that only loopback goes without a key."""

import ipaddress
import socket
from pathlib import Path

import zmq

from testbed.core.errors import BadInputError
from testbed.hil.keys import HOW_TO
from testbed.hil.wire import MAX_PICTURE_BYTES

DEFAULT_PORT = 5599
SILENCE_S = 8.0  # a peer that says nothing for this long is gone; above the longest latency that a scenario may set
QUEUED_MESSAGES = 8


def locate(host: str, key: Path | None) -> str:
    """The numeric address, so that the one checked here is the one used. It has brackets if it is IPv6."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise BadInputError(f"'{host}' is not an address or a known machine: {error}") from error
    address = ipaddress.ip_address(min(found, key=lambda entry: entry[0] != socket.AF_INET)[4][0])
    if key is None and not address.is_loopback:
        raise BadInputError(f"{host} is not loopback, so the link needs a key. {HOW_TO}, and pass --key FILE.")
    return f"[{address}]" if address.version == 6 else str(address)


def open_socket(context: zmq.Context, kind: int, address: str) -> zmq.Socket:
    """ZeroMQ's own thread exchanges the heartbeats, so a long computation is not taken for a broken link."""
    link = context.socket(kind)
    link.ipv6 = address.startswith("[")
    link.linger, link.maxmsgsize = 0, MAX_PICTURE_BYTES + 1024
    link.rcvhwm = link.sndhwm = QUEUED_MESSAGES
    link.heartbeat_ivl = 1000
    link.heartbeat_timeout = link.handshake_ivl = link.connect_timeout = round(SILENCE_S * 1000)
    return link
