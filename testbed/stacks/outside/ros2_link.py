"""The way to the user's ROS 2: its Python, a domain that no other run has, and the testbed's node in it."""

import fcntl
import os
import re
import select
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.plugins import nearest
from testbed.stacks.outside import ros2_bridge
from testbed.stacks.outside.launching import Launched
from testbed.stacks.outside.ros2_bridge import receive_packet, send_packet
from testbed.stacks.outside.ros2_messages import LATCHED, OPTIONAL, RECEIVED, SENT, Message

PYTHON_VARIABLE = "TESTBED_ROS_PYTHON"
DOMAINS = range(101, 60, -1)  # a higher one's ports are among those that the system hands out; robots use low ones
PROFILES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")  # its older name, and its newer
NAMING_PEERS = ("ROS_DISCOVERY_SERVER", "CYCLONEDDS_URI", *PROFILES)
PROFILE = str(Path(__file__).with_name("fast_dds.xml"))  # for our own node
LOG_NAME = "bridge.log"
BUFFER_BYTES = 1 << 22


def topic_names(remaps: tuple[tuple[str, str], ...]) -> dict[str, str]:
    names = {key: f"/{key}" for key in SENT | RECEIVED}
    for ours, yours in remaps:
        if ours not in names:
            raise BadInputError(f"--remap: the testbed has no topic '{ours}'. {nearest(ours, names)}")
        names[ours] = f"/{yours.removeprefix('/')}"
        if not re.fullmatch(r"(/[A-Za-z_]\w*)+", names[ours], re.ASCII):
            raise BadInputError(f"--remap: '{yours}' is not a name that ROS allows for a topic.")
    if len(set(names.values())) < len(names):
        raise BadInputError("--remap gives two topics the same name.")
    return names


def find_python() -> str:
    """ROS is built for one Python, which need not be ours."""
    named, ros2, said = os.environ.get(PYTHON_VARIABLE), shutil.which("ros2"), ""
    beside = re.findall(rb"\A#!(/\S+/python[\d.]*)\s", Path(ros2).read_bytes()[:200]) if ros2 else []
    usual = [*map(os.fsdecode, beside), sys.executable, "python3", "/usr/bin/python3"]
    for python in [named] if named else dict.fromkeys(usual):
        try:
            subprocess.run([python, "-c", "import rclpy.node"], check=True, capture_output=True, timeout=60)
        except (OSError, subprocess.SubprocessError) as error:
            said = said or (getattr(error, "stderr", None) or str(error).encode()).decode(errors="replace").strip()
        else:
            return python
    raise CouldNotFinishError(
        f"ROS 2 was not found ({said.splitlines()[-1]}). Source its setup.bash before the testbed, or set "
        f"${PYTHON_VARIABLE} to a Python that has rclpy."
    )


def _domains(launched: bool) -> Iterator[int]:
    """The user's own domain is where their robots are, so it is used only for nodes that they start themselves."""
    own = os.environ.get("ROS_DOMAIN_ID", "")
    if own.isdecimal() and not launched:
        yield int(own)
    else:
        yield from (domain for domain in DOMAINS if str(domain) != own)


def claim_domain(parts: ExitStack, launched: bool) -> int:
    """By a file, since DDS's shared memory is common to all the networks of a machine."""
    for domain in _domains(launched):
        with suppress(OSError), ExitStack() as opened:
            lock = os.open(f"/tmp/testbed-ros-domain-{domain}", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
            opened.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            parts.push(opened.pop_all())
            return domain
    raise CouldNotFinishError("Other runs on this machine have every ROS domain that this one could use.")


def discovery(domain: int, peer: str | None) -> dict[str, str]:
    """An empty value removes the variable. Humble knows only ROS_LOCALHOST_ONLY, which would overrule a peer."""
    return {
        "ROS_DOMAIN_ID": str(domain),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_LOCALHOST_ONLY": "" if peer else "1",
        "ROS_STATIC_PEERS": peer or "",
    } | ({} if peer else dict.fromkeys(NAMING_PEERS, ""))


class Ros2Link:
    def __init__(
        self, python: str, names: Mapping[str, str], environment: Mapping[str, str], folder: Path, timeout_s: float
    ) -> None:
        self.graph: dict[str, Any] = {}
        self._broke = False
        self._log, (self._channel, theirs) = folder / LOG_NAME, socket.socketpair()
        self._channel.settimeout(timeout_s)
        self._channel.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
        with theirs:
            command = [python, ros2_bridge.__file__, str(theirs.fileno())]
            self._node = Launched(
                command, {**environment, **dict.fromkeys(PROFILES, PROFILE)}, self._log, theirs.fileno()
            )
        topics = {
            key: {"name": names[key], "type": kind, "out": key in SENT}
            | {"latched": key in LATCHED, "optional": key in OPTIONAL}
            for key, kind in (SENT | RECEIVED).items()
        }
        self._send(topics)

    def _broken(self) -> CouldNotFinishError:
        self._broke = True
        return CouldNotFinishError(
            f"The testbed's ROS node {self._node.ending(1) or 'hung'}. {self._node.last_words()}"
        )

    def _send(self, content: Any, pixels: bytes | memoryview = b"") -> None:
        try:
            send_packet(self._channel, content, pixels)
        except OSError as error:
            raise self._broken() from error

    def publish(self, messages: list[Message], pixels: bytes | memoryview = b"") -> None:
        """`pixels` belong to the one image among them, if there is one."""
        self._send(messages, pixels)

    def receive(self, wait_s: float = 0.0) -> list[tuple[str, float, dict[str, Any]]]:
        """Each message with its topic, and the reading of `time.monotonic` when it was heard."""
        heard = []
        while select.select([self._channel], [], [], wait_s)[0]:
            try:
                packet, wait_s = receive_packet(self._channel)[0], 0.0
            except OSError as error:
                raise self._broken() from error
            self.graph = packet.get("graph", self.graph)
            heard += packet.get("heard", [])
        return heard

    def close(self) -> None:
        with closing(self._node):
            self._channel.close()
        if self.graph and not self._broke:  # it holds only ROS's remarks on our variables
            self._log.unlink()
