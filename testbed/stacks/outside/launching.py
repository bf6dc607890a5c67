"""Start a program, keep its output, and say why it ended."""

import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from testbed.stacks.outside import launch_parent

TAIL_BYTES, LAST_LINES = 4000, 3


def in_a_shell(command: str) -> list[str]:
    """Bash where there is one, for `source`."""
    return [shutil.which("bash") or "/bin/sh", "-c", command]


class Launched:
    """An empty value in `environment` removes that variable."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], log: Path, *fds: int) -> None:
        self._log, (self._channel, theirs) = log, socket.socketpair()
        merged = {**os.environ, "PYTHONUNBUFFERED": "1", **environment}  # what it has not flushed would die with it
        with theirs, log.open("ab") as output:
            self._parent = subprocess.Popen(
                [sys.executable, "-I", "-S", launch_parent.__file__, str(theirs.fileno()), *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={name: value for name, value in merged.items() if value or name not in environment},
                pass_fds=[theirs.fileno(), *fds],
                start_new_session=True,  # Ctrl-C reaches only the testbed, which stores the run first
            )

    def ending(self, wait_s: float = 0.0) -> str | None:
        """How it ended, if it has."""
        if not select.select([self._channel], [], [], wait_s)[0]:
            return None
        status = int(self._channel.recv(32, socket.MSG_PEEK).partition(b" ")[0] or -signal.SIGKILL)
        return f"was ended by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"

    def last_words(self) -> str:
        with self._log.open("rb") as file:
            file.seek(max(self._log.stat().st_size - TAIL_BYTES, 0))
            text = re.sub(r"\x1b\[[\d;]*m", "", file.read().decode(errors="replace"))  # colours
        lines = [line.strip()[:200] for line in text.splitlines() if line.strip()]
        return f"{self._log.name} ends: {' | '.join(lines[-LAST_LINES:])}" if lines else "It printed nothing."

    def close(self) -> None:
        with self._channel:
            with suppress(OSError):
                self._channel.sendall(b".")
            self._parent.wait()
