"""What the stack had mapped and what the controller planned, now and then, for the record of a run or a real flight."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from testbed.core.array_log import ArrayLog, read_arrays

PLANS_NAME, SEEN_NAME = "plans.npy.gz", "seen.npy.gz"
PLAN_EVERY_S, SEEN_EVERY_S = 0.2, 0.5
PLAN_STEP_M, SEEN_STEP_M = 1 / 64, 1 / 16  # a multiple of a power of two ends in zero bits, which take no room


class _Places:
    def __init__(self, path: Path, every_s: float, step_m: float) -> None:
        self.log, self._every_s, self._step_m = ArrayLog(path), every_s, step_m
        self._due_s, self._had_any = -math.inf, False

    def add(self, t_s: float, places: Any, shift: ArrayLike) -> None:
        """That there are none any more is written once."""
        if t_s < self._due_s or not (len(places) or self._had_any):
            return
        self._due_s, self._had_any = t_s + self._every_s - 1e-6, bool(len(places))
        rounded = np.round((np.reshape(places, (-1, 3)) + np.asarray(shift, float)) / self._step_m) * self._step_m
        self.log.write(t_s, np.asfortranarray(rounded, np.float32))


class SpaceLog:
    """Its methods raise OSError."""

    def __init__(self, folder: Path) -> None:
        self._plans = _Places(folder / PLANS_NAME, PLAN_EVERY_S, PLAN_STEP_M)
        self._seen = _Places(folder / SEEN_NAME, SEEN_EVERY_S, SEEN_STEP_M)

    def add(self, t_s: float, plan: Sequence[Sequence[float]], seen: Any, shift: ArrayLike = 0.0) -> None:
        """Both have a row for each place, to which `shift` is added."""
        self._plans.add(t_s, plan, shift)
        self._seen.add(t_s, seen, shift)

    def close(self) -> None:
        try:
            self._plans.log.close()
        finally:
            self._seen.log.close()


def read_places(path: Path) -> Iterator[tuple[float, NDArray[np.float32]]]:
    """Each time in one of the two files, with its rows of north, east and down."""
    for t_s, places in read_arrays(path):
        if places.dtype != np.float32 or places.shape[1:] != (3,) or not math.isfinite(t_s):
            return
        yield t_s, places[np.isfinite(places).all(axis=1)]
