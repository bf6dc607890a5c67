"""Between degrees on WGS 84 and metres north and east of a place."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from testbed.core.geometry import Array

EQUATOR_M, SQUARED_ECCENTRICITY = 6_378_137.0, 6.69437999014e-3


def from_centre(degrees: ArrayLike) -> Array:
    """Earth-centred metres, shape (..., 3), of latitudes and longitudes at sea level."""
    latitude, longitude = np.moveaxis(np.radians(degrees), -1, 0)
    across_m = EQUATOR_M / np.sqrt(1 - SQUARED_ECCENTRICITY * np.sin(latitude) ** 2)
    out_m, up_m = across_m * np.cos(latitude), across_m * (1 - SQUARED_ECCENTRICITY) * np.sin(latitude)
    return np.stack((out_m * np.cos(longitude), out_m * np.sin(longitude), up_m), axis=-1)


class Place(NamedTuple):
    """Where a world's north 0, east 0 and down 0 are. The world is the plane that touches the earth there."""

    latitude_deg: float
    longitude_deg: float
    altitude_m: float = 0.0

    def __str__(self) -> str:
        north, east = self.latitude_deg, (self.longitude_deg + 180) % 360 - 180
        return f"{abs(north):.5f}° {'NS'[int(north < 0)]}, {abs(east):.5f}° {'EW'[int(east < 0)]}"

    @property
    def _axes(self) -> Array:
        """North, east and up, as rows."""
        latitude, longitude = math.radians(self.latitude_deg), math.radians(self.longitude_deg)
        out, east = np.array((math.cos(longitude), math.sin(longitude), 0)), (-math.sin(longitude), math.cos(longitude))
        sin, cos, pole = math.sin(latitude), math.cos(latitude), np.array((0, 0, 1))
        return np.array((cos * pole - sin * out, (*east, 0), sin * pole + cos * out))

    def to_metres(self, degrees: ArrayLike) -> Array:
        """North and east, shape (..., 2). Each is as far from the place as it is in a straight line."""
        offset = (from_centre(degrees) - from_centre(self[:2])) @ self._axes.T
        level_m = np.hypot(offset[..., :1], offset[..., 1:2])
        return np.asarray(offset[..., :2] * np.hypot(1, offset[..., 2:] / np.maximum(level_m, 1e-6)))

    def to_degrees(self, spots: ArrayLike) -> Array:
        """Latitudes and longitudes, shape (..., 2). It undoes `to_metres` to within 1 cm, up to 10 km away."""
        spots = np.asarray(spots, float)[..., :2]
        drop_m = (spots**2).sum(-1, keepdims=True) / (2 * EQUATOR_M)
        centred = from_centre(self[:2]) + np.concatenate((spots, -drop_m), axis=-1) @ self._axes
        x, y, z = np.moveaxis(centred, -1, 0)
        latitude = np.arctan2(z, (1 - SQUARED_ECCENTRICITY) * np.hypot(x, y))
        return np.degrees(np.stack((latitude, np.arctan2(y, x)), axis=-1))
