"""The light of each time of day and weather. Irradiance is linear, with full sunlight near 1."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.core.geometry import Array
from testbed.scenario.world import WorldSettings

LAMP_IRRADIANCE = 6e-4  # at the brightest that the night's light map can hold
SENSITIVITY_PER_S = 1500.0  # an irradiance of 1 fills the sensor in 0.67 ms at a gain of 1

# Sun's elevation in degrees, sunlight, skylight, and the sky's colour at the zenith relative to the horizon.
_SKIES = {
    "noon": (58, (0.9, 0.85, 0.76), (0.17, 0.2, 0.26), (0.55, 0.7, 1.0)),
    "afternoon": (17, (0.75, 0.58, 0.38), (0.075, 0.09, 0.12), (0.55, 0.68, 0.95)),
    "overcast": (50, (0.025, 0.025, 0.024), (0.14, 0.147, 0.16), (0.85, 0.86, 0.88)),
    "dusk": (4, (4e-4, 1.9e-4, 0.9e-4), (1.7e-4, 2.0e-4, 3.0e-4), (0.35, 0.42, 0.7)),
    "night": (40, (4e-7, 4e-7, 5e-7), (2.5e-6, 2.1e-6, 1.8e-6), (0.5, 0.5, 0.6)),
    "unlit": (40, (1.2e-6, 1.4e-6, 1.8e-6), (1e-6, 1.1e-6, 1.4e-6), (0.5, 0.55, 0.7)),
}
_SIGHT_M = {"clear": 900.0, "rain": 220.0, "fog": 42.0}  # contrast falls to 1/e over this distance
HILL_SIGHT_M = 2200.0  # in clear weather, so that far ridges show


@dataclass(frozen=True)
class Lighting:
    to_sun: Array  # NED unit vector; the moon, at night
    sun: Array
    sky: Array
    horizon: Array  # radiance of the haze
    zenith: Array  # relative to the horizon
    sight_m: float
    dark: bool  # headlights are on, and the sun casts no shadows
    street_lamps: bool
    raining: bool

    @property
    def on_ground(self) -> float:
        """What a light meter would read before the first frame."""
        return float((self.sky - self.sun * self.to_sun[2]).mean()) + 0.15 * LAMP_IRRADIANCE * self.street_lamps


def make_lighting(settings: WorldSettings, azimuth: float) -> Lighting:
    elevation_deg, *colours = _SKIES[settings.light]
    sun, sky, zenith = np.array(colours)
    elevation = math.radians(elevation_deg)
    if settings.weather != "clear":  # cloud turns nearly all of the sun into skylight
        sun, sky, zenith = sun * 0.03, 0.6 * (sky + sun.mean() * math.sin(elevation) * 0.5), np.full(3, 0.9)
    to_sun = np.array((math.cos(azimuth), math.sin(azimuth), -math.tan(elevation))) * math.cos(elevation)
    horizon = (0.62 if settings.weather == "clear" else 0.42) * (sky + sun.mean() * math.sin(elevation))
    dark = settings.light in ("dusk", "night", "unlit")
    lamps = dark and settings.light != "unlit"
    sight_m = HILL_SIGHT_M if settings.relief_m and settings.weather == "clear" else _SIGHT_M[settings.weather]
    return Lighting(to_sun, sun, sky, horizon, zenith, sight_m, dark, lamps, settings.weather == "rain")
