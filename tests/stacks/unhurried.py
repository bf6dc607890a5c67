"""Stands in for a machine that always keeps real time, however busy this one is. As a script, it is `testbed` on one.

No picture is handed over while a program still has work to do, and the time that this takes is not counted.
"""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from testbed.stacks.outside.launch_parent import descendants
from testbed.stacks.outside.program import ProgramStack
from testbed.stacks.pace import Pace


def at_work(pids):
    for thread in (each for pid in pids for each in Path(f"/proc/{pid}/task").glob("*")):
        with suppress(OSError):
            state = (thread / "stat").read_text().rpartition(") ")[2][0]
            if state in "RD" and int(thread.name) != threading.get_native_id():
                return True
    return False


def wait_until_idle():
    """Work passes from thread to thread, so one look could miss it."""
    pids, idle_looks, deadline = [os.getpid(), *descendants(os.getpid())], 0, time.monotonic() + 10
    while idle_looks < 2 and time.monotonic() < deadline:
        time.sleep(0.001 if idle_looks else 0.005)
        with suppress(OSError):  # a process has just ended
            idle_looks = 0 if at_work(pids) else idle_looks + 1


def unhurry(patch=setattr, paced=False):
    """A chase goes as fast as it can, unless it is `paced` for a program that reads the wall clock."""
    keep, add_picture = Pace.keep, ProgramStack.add_picture

    def never_behind(pace, now_s, in_chase=True):
        if paced or not in_chase:
            keep(pace, now_s, False)
        pace._zero_at, pace.lag_s = time.monotonic() - now_s, 0.0

    def once_idle(stack, picture):
        wait_until_idle()
        add_picture(stack, picture)

    patch(Pace, "keep", never_behind)
    patch(ProgramStack, "add_picture", once_idle)


if __name__ == "__main__":
    from testbed.cli import main

    unhurry()
    main()
