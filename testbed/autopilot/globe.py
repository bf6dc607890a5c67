"""Where on the earth the autopilots believe that they are."""

import math

import numpy as np

from testbed.core.earth import Place
from testbed.core.extras import needing
from testbed.core.geometry import Array

USUAL = Place(47.397742, 8.545594, 488.0)  # PX4 SITL's own, for a world that is nowhere
USUAL_FIELD_GAUSS = np.array((0.2152, 0.0125, 0.4300))
EARTH_RADIUS_M = 6_371_000.0  # as in PX4's map projection
FIELD_YEAR = 2025.0


def to_degrees(north_m: float, east_m: float, place: Place | None = None) -> tuple[float, float]:
    """Latitude and longitude. With no place, by the inverse of the azimuthal equidistant projection that PX4 uses."""
    if place:
        latitude, longitude = place.to_degrees((north_m, east_m)).tolist()
        return latitude, longitude
    latitude, longitude = map(math.radians, USUAL[:2])
    arc, bearing = math.hypot(north_m, east_m) / EARTH_RADIUS_M, math.atan2(east_m, north_m)
    sine = math.sin(latitude) * math.cos(arc) + math.cos(latitude) * math.sin(arc) * math.cos(bearing)
    turn = math.atan2(math.sin(bearing) * math.sin(arc) * math.cos(latitude), math.cos(arc) - math.sin(latitude) * sine)
    return math.degrees(math.asin(sine)), math.degrees(longitude + turn)


def to_metres(latitude_deg: float, longitude_deg: float, place: Place | None = None) -> tuple[float, float]:
    """North and east. It undoes `to_degrees`."""
    if place:
        north_m, east_m = place.to_metres((latitude_deg, longitude_deg)).tolist()
        return north_m, east_m
    start, end, turn = map(math.radians, (USUAL.latitude_deg, latitude_deg, longitude_deg - USUAL.longitude_deg))
    north = math.cos(start) * math.sin(end) - math.sin(start) * math.cos(end) * math.cos(turn)
    east = math.cos(end) * math.sin(turn)
    sine = min(max(math.hypot(north, east), 1e-12), 1.0)
    return north * math.asin(sine) / sine * EARTH_RADIUS_M, east * math.asin(sine) / sine * EARTH_RADIUS_M


def field_gauss(place: Place | None) -> Array:
    """NED. PX4 takes the declination from its GPS, and will not arm in a field that is not that of the place."""
    if not place:
        return USUAL_FIELD_GAUSS
    with needing("site", "PX4 at a site"):
        from pygeomag import GeoMag
    model = GeoMag(coefficients_file="wmm/WMM_2025.COF")
    found = model.calculate(place.latitude_deg, place.longitude_deg, place.altitude_m / 1000, FIELD_YEAR)
    return np.array((found.x, found.y, found.z)) / 1e5
