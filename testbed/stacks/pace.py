"""The simulated clock, held to the wall clock."""

import time

from testbed.core.errors import CouldNotFinishError
from testbed.core.stopwatch import Stopwatch

GIVES_UP_S = 1.0  # before a chase, a simulator that is further behind does not try to catch up


class Pace:
    """It starts with the first `keep`."""

    def __init__(self, max_lag_ms: float, stopwatch: Stopwatch, advice: str) -> None:
        self._max_lag_ms, self._stopwatch, self._advice = max_lag_ms, stopwatch, advice
        self._zero_at: float | None = None
        self.lag_s = self._worst_lag_s = 0.0
        self.slipped_s = 0.0  # the lag that it has given up on

    def simulated_s(self, wall_s: float) -> float:
        """Of a reading of `time.monotonic`."""
        assert self._zero_at is not None
        return wall_s - self._zero_at

    def restart_from(self, now_s: float) -> None:
        """The simulated clock is set back, so that this moment is its zero."""
        assert self._zero_at is not None
        self._zero_at += now_s

    def keep(self, now_s: float, in_chase: bool = True) -> None:
        """Waits for that simulated time. A chase that is too far behind it is void."""
        if self._zero_at is None:
            self._zero_at = time.monotonic() - now_s
        self.lag_s = self.simulated_s(time.monotonic()) - now_s
        if not in_chase and self.lag_s > GIVES_UP_S:
            self._zero_at, self.slipped_s, self.lag_s = self._zero_at + self.lag_s, self.slipped_s + self.lag_s, 0.0
        if in_chase:
            self._worst_lag_s = max(self._worst_lag_s, self.lag_s)
        if self._worst_lag_s * 1000 > self._max_lag_ms:
            raise CouldNotFinishError(
                f"The run is void: at {now_s:.2f} s the simulator was {self.lag_s * 1000:.0f} ms behind real "
                f"time, and the limit is {self._max_lag_ms:g} ms. {self._advice}"
            )
        if self.lag_s < 0:
            with self._stopwatch("waiting"):
                time.sleep(-self.lag_s)

    def describe(self) -> dict[str, str]:
        return {"worst lag": f"{self._worst_lag_s * 1000:.0f} ms of {self._max_lag_ms:g} allowed"}
