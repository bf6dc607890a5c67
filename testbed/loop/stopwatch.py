"""Where the wall-clock time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._inner_s = 0.0

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        """Time in a nested stage counts for that stage alone."""
        began, outer_s, self._inner_s = time.perf_counter(), self._inner_s, 0.0
        try:
            yield
        finally:
            took_s = time.perf_counter() - began
            self.seconds[stage] += took_s - self._inner_s
            self._inner_s = outer_s + took_s
