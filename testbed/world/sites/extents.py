"""The part of the earth that a file covers."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from testbed.core.earth import Place
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array

SPREAD = np.array(((-1,), (1,)))  # times a distance, it widens a box


def beside(longitudes: Array | float, middle: float) -> Array:
    """The same longitudes, within half a turn of `middle`, so that the antimeridian is no edge."""
    return np.asarray((longitudes - middle + 180) % 360 - 180 + middle)


class Extent(NamedTuple):
    """In degrees. `east` may pass 180."""

    south: float
    west: float
    north: float
    east: float

    @classmethod
    def around(cls, degrees: Array) -> "Extent":
        latitudes, longitudes = degrees[:, 0], beside(degrees[:, 1], degrees[0, 1])
        return cls(*map(float, (latitudes.min(), longitudes.min(), latitudes.max(), longitudes.max())))

    def __str__(self) -> str:
        return f"from {Place(self.south, self.west)} to {Place(self.north, self.east)}"

    @property
    def middle(self) -> Place:
        return Place(round((self.south + self.north) / 2, 7), round(float(beside((self.west + self.east) / 2, 0)), 7))

    def meets(self, south: float, west: float, north: float, east: float) -> bool:
        apart = abs(((west + east - self.west - self.east) / 2 + 180) % 360 - 180)
        return south <= self.north and north >= self.south and 2 * apart <= east - west + self.east - self.west

    def nearest(self, other: "Extent") -> Array:
        """The lowest and the highest corner of the part of this one that is in the other, or nearest to it."""
        corners = np.c_[other[::2], beside(np.array(other[1::2]), (self.west + self.east) / 2)]
        return np.asarray(corners.clip(self[:2], self[2:]))

    def holds(self, degrees: Array) -> Array:
        latitudes, longitudes = degrees[..., 0], beside(degrees[..., 1], (self.west + self.east) / 2)
        return np.asarray(
            (latitudes >= self.south)
            & (latitudes <= self.north)
            & (longitudes >= self.west)
            & (longitudes <= self.east)
        )


def corners_of(box: Array) -> Array:
    """Of a box whose rows are its lowest and its highest north and east."""
    return np.c_[box[[0, 0, 1, 1], 0], box[[0, 1, 1, 0], 1]]


def check_file(path: Path, setting: str, most_bytes: int, advice: str) -> None:
    if not path.is_file():
        raise BadInputError(f"world.site.{setting} names {path}, and there is no such file.")
    if (size := path.stat().st_size) > most_bytes:
        raise BadInputError(f"{path} has {size / 1e6:,.0f} MB, and the limit is {most_bytes // 10**6:,} MB. {advice}")
