"""One secret, copied to both machines, from which each end's CURVE key pair is derived."""

import hashlib
import os
import re
import secrets
from pathlib import Path
from typing import Literal, NamedTuple

import zmq
from zmq.utils import z85

from testbed.core.errors import BadInputError

SECRET_BYTES = 32
HOW_TO = "Make one with `testbed hil key FILE`, copy it to both machines"


class KeyPair(NamedTuple):
    public: bytes
    secret: bytes


def write_key(path: Path) -> None:
    try:
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(secrets.token_hex(SECRET_BYTES) + "\n")
    except OSError as error:
        raise BadInputError(f"Cannot write the key {path}: {error.strerror}.") from error


def read_key(path: Path, end: Literal["agent", "host"]) -> KeyPair:
    try:
        with path.expanduser().open("rb") as file:
            text = file.read(1000).strip()
    except OSError as error:
        raise BadInputError(f"Cannot read the key {path}: {error.strerror}.") from error
    if not re.fullmatch(rb"[0-9a-f]{%d}" % (2 * SECRET_BYTES), text):
        raise BadInputError(f"{path} is not a key. {HOW_TO}.")
    secret = z85.encode(hashlib.sha256(end.encode() + text).digest())
    return KeyPair(zmq.curve_public(secret), secret)
