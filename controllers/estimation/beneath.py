"""The ground under the drone, by a range finder whose returns may be wrong, or may stop."""

from collections import deque
from statistics import median

NEWEST, KEPT_S, SILENT_S = 5, 2.0, 0.5


class Beneath:
    def __init__(self) -> None:
        self._returns: deque[tuple[float, float]] = deque()  # the time of each, and its down
        self._long: deque[tuple[float, float]] = deque(maxlen=NEWEST)

    def add(self, t_s: float, down_m: float, is_short: bool) -> None:
        self._returns.append((t_s, down_m))
        if not is_short:
            self._long.append((t_s, down_m))
        while len(self._returns) > NEWEST and self._returns[0][0] < t_s - KEPT_S:
            self._returns.popleft()

    def forget_short(self) -> None:
        """They were not of the ground."""
        self._returns = deque(self._long)

    def down_m(self, now_s: float) -> float | None:
        """None until there are enough returns. Once they stop, as over water, it is the highest of the last ones."""
        if len(self._returns) < NEWEST:
            return None
        if now_s - self._returns[-1][0] > SILENT_S:
            return min(down_m for _, down_m in self._returns)
        return median(self._returns[-1 - back][1] for back in range(NEWEST))
