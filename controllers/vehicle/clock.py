"""Time and threads for a real flight. Its logic takes them from here alone, so tests need not wait."""

import faulthandler
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

SLICE_S = 0.1  # of a long wait, since Ctrl-C is not seen inside one of MAVSDK's
FROZEN_S = 2.0


def patience(seconds: float, now: Callable[[], float] = time.monotonic) -> Iterator[None]:
    """Yields until that much time has passed. A gap, as after Ctrl-Z or a laptop's sleep, counts as a moment."""
    last_s = now()
    while seconds > 0:
        yield
        now_s = now()
        seconds, last_s = seconds - min(now_s - last_s, 5 * SLICE_S), now_s


class Clock:
    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def repeat(self, task: Callable[[], bool]) -> "Future[None]":
        """Calls `task` beside the caller until it returns False or raises. One that hangs holds up no exit."""
        outcome: Future[None] = Future()

        def work() -> None:
            try:
                while task():
                    pass
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return outcome

    @contextmanager
    def ending_if_frozen(self) -> Iterator[None]:
        """End the process if Python stops running, as it does when a tracker hangs in native code with the GIL.

        No guard of ours could act then, while MAVSDK's own thread would go on repeating the last setpoint. Without the
        process the setpoints end, and the autopilot's failsafe takes over.
        """
        done = threading.Event()

        def postpone() -> bool:
            signal.setitimer(signal.ITIMER_REAL, FROZEN_S)
            return not done.wait(FROZEN_S / 10)

        faulthandler.register(signal.SIGALRM, file=2, chain=True)  # says where it hung, and then lets the signal kill
        postponing = self.repeat(postpone)
        try:
            yield
        finally:
            done.set()
            postponing.result()
            signal.setitimer(signal.ITIMER_REAL, 0)
            faulthandler.unregister(signal.SIGALRM)
