"""The parent process of a program that the testbed starts. Run as a script, it needs only the standard library.

    launch_parent.py CHANNEL_FD PROGRAM ARGUMENT...

It adopts whatever the program leaves behind. When the channel closes, which it also does when the testbed is killed,
they all go. If the program fails first, or all of them end, the exit status is sent over the channel.
"""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

SET_CHILD_SUBREAPER = 36
ENDINGS = signal.SIGINT, signal.SIGTERM
LEAVING_S, LEAVING_IN_HASTE_S = 2.0, 0.3


def descendants(pid: int) -> dict[int, int]:
    """Those that are alive, each with its session."""
    children = defaultdict(list)
    for name in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError, ValueError):  # it has just ended
            state, parent, _, session, *_ = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
            children[int(parent)].append((int(name), int(session), state))
    found = list(children[pid])
    for each, *_ in found:
        found += children.pop(each, [])
    return {each: session for each, session, state in found if state != b"Z"}


def send_signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _report_the_end(channel: socket.socket, program: int) -> None:
    """A script may start its nodes in the background and end well, and that is not the end."""
    with suppress(OSError):
        with suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if pid == program and status:
                    channel.sendall(b"%d " % os.waitstatus_to_exitcode(status))
        channel.sendall(b"0 ")


def _end_all(first_signal: int, within_s: float) -> None:
    send_signal(descendants(os.getpid()), first_signal)
    deadline = time.monotonic() + within_s
    while (left := descendants(os.getpid())) and time.monotonic() < deadline + LEAVING_S:
        send_signal(left if time.monotonic() > deadline else (), signal.SIGKILL)
        time.sleep(0.02)


def _supervise(channel: socket.socket, command: list[str]) -> None:
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    channel.set_inheritable(False)
    program = subprocess.Popen(command, start_new_session=True, close_fds=False)
    threading.Thread(target=_report_the_end, args=(channel, program.pid), daemon=True).start()
    asked = b""
    try:
        with suppress(ConnectionError):
            asked = channel.recv(1)
    finally:
        for ending in ENDINGS:  # a job that is cancelled signals all its processes, and this must go on
            signal.signal(ending, signal.SIG_IGN)
        _end_all(*((signal.SIGINT, LEAVING_S) if asked else (signal.SIGTERM, LEAVING_IN_HASTE_S)))


if __name__ == "__main__":
    for ending in ENDINGS:  # a signal that this process ignored, the program would too
        signal.signal(ending, lambda *_: sys.exit(1))
    _supervise(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
