"""Clock times and light. AirSim reads a time in its machine's zone, and puts the sun where it then is at its origin."""

import math
from datetime import datetime, timedelta, timezone

from testbed.airsim.calls import Weather
from testbed.render.lighting import SENSITIVITY_PER_S, Lighting
from testbed.scenario.schema import Scenario
from testbed.scenario.world import Light

TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
EQUINOX = datetime(2024, 3, 20, tzinfo=timezone.utc)  # the sun sets at six, at every latitude
SOLAR_HOURS: dict[Light, float] = {"noon": 12, "overcast": 12, "afternoon": 16.3, "dusk": 17.7, "night": 0, "unlit": 0}
WEATHERS: dict[str, dict[Weather, float]] = {
    "clear": {},
    "fog": {Weather.FOG: 0.5},
    "rain": {Weather.RAIN: 0.5, Weather.ROAD_WETNESS: 0.5},
}


def clock_time(light: Light, longitude_deg: float, later_h: float = 0) -> str:
    """In this machine's zone."""
    moment = EQUINOX + timedelta(hours=SOLAR_HOURS[light] - longitude_deg / 15 + later_h)
    return moment.astimezone().strftime(TIME_FORMAT)


def sun_elevation_deg(moment: datetime, latitude_deg: float, longitude_deg: float) -> float:
    """To about three degrees."""
    days = (moment.astimezone(timezone.utc) - EQUINOX) / timedelta(days=1)
    declination, latitude = math.radians(23.44) * math.sin(math.tau * days / 365.24), math.radians(latitude_deg)
    hour_angle = math.tau * (days - 0.5) + math.radians(longitude_deg)
    up = math.sin(latitude) * math.sin(declination) + math.cos(latitude) * math.cos(declination) * math.cos(hour_angle)
    return math.degrees(math.asin(up))


def reference_level_s(light: Lighting) -> float:
    """The exposure times gain that an AirSim picture is taken to have: what the default camera would meter."""
    camera = Scenario().camera
    return min(1 / (SENSITIVITY_PER_S * light.on_ground), camera.max_exposure_ms / 1000 * camera.max_gain)
