"""A track as its file gives it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from testbed.core.earth import from_centre
from testbed.core.geometry import Array

MOST_FIXES = 200_000


@dataclass(frozen=True)
class Fixes:
    """What a file leaves out is NaN."""

    source: str
    in_degrees: bool
    spots: Array  # (n, 2): latitude and longitude, or north and east
    up_m: Array
    t_s: Array
    speed_mps: Array
    notes: list[str] = field(default_factory=list)  # what was changed or passed over, in sentences

    def __len__(self) -> int:
        return len(self.spots)

    def __getitem__(self, rows: Any) -> "Fixes":
        return replace(self, **{name: getattr(self, name)[rows] for name in ("spots", "up_m", "t_s", "speed_mps")})

    @property
    def timed(self) -> bool:
        return not np.isnan(self.t_s).all()

    @property
    def points(self) -> Array:
        """In metres, for measuring distances anywhere on the earth."""
        return from_centre(self.spots) if self.in_degrees else self.spots

    @property
    def steps_m(self) -> Array:
        return np.asarray(np.linalg.norm(np.diff(self.points, axis=0), axis=1))

    @property
    def along_m(self) -> Array:
        return np.r_[0, self.steps_m.cumsum()]

    def without(self, column: str) -> "Fixes":
        return replace(self, **{column: np.full(len(self), np.nan)})  # type: ignore[arg-type]


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
