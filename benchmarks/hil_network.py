"""`testbed run --hil` between two network namespaces, over a link that is slow, lossy or cut. Linux, as root.

python benchmarks/hil_network.py

The script moves itself into a new namespace, and carries the IP packets to the agent's through two TUN devices, so it
needs no netem and touches no real interface. A round trip is twice the delay.
"""

import ctypes
import fcntl
import os
import random
import select
import signal
import struct
import subprocess
import tempfile
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import numpy as np
from hil_agent import TESTBED, serving

from testbed.hil.keys import write_key
from testbed.reports.record import load_run

CLONE_NEWNET, TUNSETIFF, TUN_WITHOUT_HEADER = 0x40000000, 0x400454CA, 0x1001
HOST, BOARD = "10.99.0.1", "10.99.0.2"
SHORT = "--no-video", "--set=duration_s=2", "--set=camera.width=320", "--set=camera.height=240"
STRIKE_AFTER_BYTES = 150 * 640 * 480 * 3  # about 5 s into the chase


class Cable:
    def __init__(self):
        self.delay_s, self.loss, self.carried = 0.0, 0.0, 0
        self._ends = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(2)]
        for end, name in zip(self._ends, (b"host", b"board"), strict=True):
            fcntl.ioctl(end, TUNSETIFF, struct.pack("16sH", name, TUN_WITHOUT_HEADER))

    def carry(self):
        with suppress(OSError):  # the board's device goes with its namespace
            self._carry()

    def _carry(self):
        rng, flying = random.Random(0), deque()
        while True:
            for end in select.select(self._ends, [], [], max(0, flying[0][0] - time.monotonic()) if flying else 1)[0]:
                packet = os.read(end, 65536)
                self.carried += len(packet)
                if rng.random() >= self.loss:
                    flying.append((time.monotonic() + self.delay_s, sum(self._ends) - end, packet))
            while flying and flying[0][0] <= time.monotonic():
                os.write(*flying.popleft()[1:])


@contextmanager
def two_namespaces():
    """Gives the cable, and the words that run a command on the board's side of it."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNET):
        raise SystemExit("Making a network namespace needs root.")
    cable = Cable()
    with subprocess.Popen(["unshare", "-n", "sh", "-c", "echo; cat"], stdin=-1, stdout=-1) as holder:
        holder.stdout.readline()
        inside = "nsenter", "-t", str(holder.pid), "-n"
        subprocess.run(["ip", "link", "set", "board", "netns", str(holder.pid)], check=True)
        for prefix, device, address in (((), "host", HOST), (inside, "board", BOARD)):
            for words in (f"addr add {address}/24 dev {device}", f"link set {device} up txqueuelen 5000"):
                subprocess.run([*prefix, "ip", *words.split()], check=True)
        threading.Thread(target=cable.carry, daemon=True).start()
        yield cable, inside


class Trials:
    def __init__(self, folder, cable, inside):
        self._folder, self._cable, self._inside, self._numbers = folder, cable, inside, count()
        write_key(folder / "key")

    def agent(self):
        return serving("--bind", BOARD, "--key", self._folder / "key", prefix=self._inside)

    def start(self, agent, *words):
        out = self._folder / str(next(self._numbers))
        hil = ("--hil", agent.address, "--key", self._folder / "key") if agent else ()
        command = [*TESTBED, "run", "night_chase", "--out", out, "--set=tracker.latency_ms=30", *hil, *words]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL), out

    def finish(self, agent, *words):
        process, out = self.start(agent, *words)
        process.wait()
        return load_run(out)

    def slow_links(self):
        local = self.finish(None, *SHORT)
        with self.agent() as agent:
            for delay_ms, loss, placement in ((20, 0, "tracker"), (5, 0.02, "tracker"), (5, 0.02, "onboard")):
                self._cable.delay_s, self._cable.loss = delay_ms / 1000, loss
                run = self.finish(agent, *SHORT, "--placement", placement)
                same = run.frames.equals(local.frames) and run.flight.equals(local.flight)
                shipping = run.info.parts["agent"].get("shipping, not charged")
                print(
                    f"{delay_ms} ms, {loss:.0%} loss, {placement}: same tables {same}; shipping {shipping}", flush=True
                )
        self._cable.delay_s = self._cable.loss = 0

    def fault(self, kind, placement):
        with self.agent() as agent:
            self._cable.carried = 0
            process, out = self.start(agent, "--placement", placement)
            while self._cable.carried < STRIKE_AFTER_BYTES and process.poll() is None:
                time.sleep(0.05)
            if kind == "link cut":
                self._cable.loss = 1
            else:
                agent.send_signal(signal.SIGKILL if kind == "agent killed" else signal.SIGSTOP)
            struck = time.monotonic()
            status, took_s = process.wait(), time.monotonic() - struck
            self._cable.loss = 0
            agent.send_signal(signal.SIGCONT)
            again = "not tried" if kind == "agent killed" else self.finish(agent, *SHORT).status
        run = load_run(out)
        speed_mps = np.hypot(run.flight.north_mps, run.flight.east_mps)
        print(
            f"{kind}, {placement}: exit {status} after {took_s:.1f} s, from {speed_mps.max():.1f} to "
            f"{speed_mps.iloc[-1]:.1f} m/s; next run {again}; load {os.getloadavg()[0]:.1f}\n  {run.cause}",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, two_namespaces() as network:
        trials = Trials(Path(temporary), *network)
        trials.slow_links()
        for fault in ("agent killed", "agent stalled", "link cut"):
            for where in ("tracker", "onboard"):
                trials.fault(fault, where)
