"""The parent process of a PX4 that the testbed starts. Run as a script, it needs only the standard library.

    px4_parent.py CHANNEL_FD isolated|shared SCRATCH PROGRAM DATA_FOLDER

It opens the testbed's two sockets, hands them back over the channel and starts PX4. A socket stays in the network that
it was opened in, so the testbed reaches a PX4 that nothing else can. When the channel closes, which it also does when
the testbed is killed, PX4 and its scratch folder go. If PX4 ends first, its exit status is sent over the channel.
"""

import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

SIMULATOR_PORT, OFFBOARD_PORT = 4560, 14540
# 0 is left to a PX4 that the user runs. Above 9, instances share their offboard port unless each has its own network.
INSTANCES = {"isolated": range(1, 200), "shared": range(1, 10)}
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def bring_up_loopback() -> None:
    """In a new network it starts down."""
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


def open_ports(instance: int) -> tuple[socket.socket, socket.socket]:
    """Where PX4 connects to its simulator, and where it sends its offboard link. Both on loopback."""
    with ExitStack() as opened:
        simulator = opened.enter_context(socket.create_server(("127.0.0.1", SIMULATOR_PORT + instance)))
        offboard = opened.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        offboard.bind(("127.0.0.1", OFFBOARD_PORT + min(instance, 9)))
        opened.pop_all()
    return simulator, offboard


def _files_of(instance: int) -> tuple[Path, Path]:
    """PX4 fixes these paths, so instance numbers are shared by all networks of a machine."""
    return Path(f"/tmp/px4_lock-{instance}"), Path(f"/tmp/px4-sock-{instance}")


def _claim(instances: range) -> tuple[int, tuple[socket.socket, socket.socket]]:
    flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
    for instance in instances:
        with suppress(OSError), ExitStack() as files:
            lock = _files_of(instance)[0]
            ours = os.open(f"{lock}.testbed", flags, 0o666)
            files.callback(os.close, ours)
            fcntl.lockf(ours, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with os.fdopen(os.open(lock, flags, 0o666), "wb") as theirs:
                fcntl.lockf(theirs, fcntl.LOCK_EX | fcntl.LOCK_NB)
            ports = open_ports(instance)
            files.pop_all()  # ours stays locked for as long as this process lives
            return instance, ports
    sys.exit(f"PX4 instances {instances[0]} to {instances[-1]} are all in use.")


def _supervise(channel: socket.socket, start: str, scratch: str, program: str, data: str) -> None:
    if start == "isolated":
        bring_up_loopback()
    instance, ports = _claim(INSTANCES[start])
    px4 = subprocess.Popen([program, "-d", "-i", str(instance), "-w", scratch, data], start_new_session=True)

    def report_the_end() -> None:
        with suppress(OSError):
            channel.sendall(str(px4.wait()).encode())

    try:
        socket.send_fds(channel, [bytes([instance])], [port.fileno() for port in ports])
        for port in ports:
            port.close()
        threading.Thread(target=report_the_end, daemon=True).start()
        channel.recv(1)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(px4.pid, signal.SIGKILL)  # its own shutdown waits for a clock that has stopped
        px4.wait()
        for path in _files_of(instance):
            path.unlink(missing_ok=True)
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        _supervise(socket.socket(fileno=int(sys.argv[1])), *sys.argv[2:])
    except OSError as error:
        sys.exit(str(error))
