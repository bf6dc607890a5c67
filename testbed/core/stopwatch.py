"""Where the wall-clock time goes."""

import time
from collections import defaultdict
from collections.abc import Callable


class Stopwatch:
    """`with stopwatch("render"):` adds to that stage. Time in a nested stage counts for that stage alone."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._stages: list[str] = []
        self._since = 0.0
        self.on_stage: Callable[[str], None] | None = None  # hears of each change; "" is between stages

    def __call__(self, stage: str) -> "Stopwatch":
        self._lap()
        self._stages.append(stage)
        if self.on_stage:
            self.on_stage(stage)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._lap()
        self._stages.pop()
        if self.on_stage:
            self.on_stage(self._stages[-1] if self._stages else "")

    def _lap(self) -> None:
        now = time.perf_counter()
        if self._stages:
            self.seconds[self._stages[-1]] += now - self._since
        self._since = now
