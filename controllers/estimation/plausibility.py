"""Whether a box can be the target at all. A tracker that has lost it often goes on giving boxes."""

import math

from testbed.controllers.types import Mission

LARGEST, SMALLEST = 1.9, 0.35  # against its size at the start. Turning and partial hiding stay within these
LEARNT_IN_S = 2.0
GIVEN_UP_AFTER_S = 0.4


class Plausibility:
    """On the ground, where a box is gives its range, and with that how large the thing in it would be."""

    def __init__(self, mission: Mission) -> None:
        self._fastest_mps = mission.target_max_speed_mps
        self._first_s: float | None = None
        self._sizes_m: list[float] = []
        self._size_m = mission.target_size_m
        self._doubted_since_s = math.inf
        self.given_up = False  # the boxes have for a while been of something that the target cannot be

    def admits(self, t_s: float, size_m: float | None, speed_mps: float, cut: bool) -> bool:
        """`size_m` is infinite for a box above the horizon, and None where the range does not tell it."""
        self._first_s = t_s if self._first_s is None else self._first_s
        if t_s - self._first_s < LEARNT_IN_S or not self._sizes_m:
            if size_m is not None and size_m < math.inf and not cut:
                self._sizes_m.append(size_m)
                self._size_m = sorted(self._sizes_m)[len(self._sizes_m) // 2]
            size_m = None
        sized = size_m is None or (size_m < LARGEST * self._size_m and (cut or size_m > SMALLEST * self._size_m))
        possible = sized and speed_mps <= self._fastest_mps
        self._doubted_since_s = math.inf if possible else min(self._doubted_since_s, t_s)
        self.given_up |= t_s - self._doubted_since_s >= GIVEN_UP_AFTER_S
        return possible

    def believed(self) -> None:
        self.given_up = False
