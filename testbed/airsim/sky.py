"""Setting a level's time of day and weather, and making sure from its pictures that they took."""

import cv2
import numpy as np

from testbed.airsim.calls import DEFAULT_ORIGIN, ImageType
from testbed.airsim.daylight import WEATHERS, clock_time
from testbed.airsim.level import Level
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Pose
from testbed.scenario.schema import Scenario

NIGHT_BELOW = 55.0  # mean brightness out of 255; a street with lamps is under 40, and day above 70
DIMMED_TO = 22.0  # about that of the embedded night
ZONE_GUESSES_H = (0, 12, 6, -6)  # AirSim's machine may be in another time zone


def set_sky(level: Level, scenario: Scenario, views: list[Pose]) -> tuple[float, str]:
    """Returns the factor that the pictures' values are to be multiplied by, and what was done."""
    light, how = scenario.world.light, scenario.renderer.airsim.light
    night = light in ("night", "unlit")
    longitude_deg = (DEFAULT_ORIGIN | level.settings.get("OriginGeopoint", {}))["Longitude"]
    dim, done = 1.0, "the level's own light"
    if how == "sun" or (how == "camera" and not night):
        for later_h in ZONE_GUESSES_H:
            time = clock_time(light, longitude_deg, later_h)
            level.change(*(("simSetTimeOfDay", on, time, False, 0, 60, True) for on in (True, False)))
            brightness, done = _brightness(level, views), f"time of day {time}"
            if light == "dusk" or (brightness < NIGHT_BELOW) == night:
                break
        else:
            if not night:
                raise CouldNotFinishError(
                    f"The level is dark at every hour (mean brightness {brightness:.0f} of 255), and world.light is "
                    f"{light}. If it is meant to be, set renderer.airsim.light: level."
                )
    else:
        brightness = _brightness(level, views)
    if night and how == "camera" and brightness > DIMMED_TO:
        dim, done = DIMMED_TO / brightness, f"the level's own light, dimmed from {brightness:.0f} in the camera"
    if night and brightness * dim >= NIGHT_BELOW:
        raise CouldNotFinishError(
            f"Night is not dark: the mean brightness is {brightness:.0f} of 255, and should be under "
            f"{NIGHT_BELOW:.0f}. AirSim moves the sun only in a level with a BP_Sky_Sphere, and Unreal's auto-exposure "
            "must be held as `testbed airsim settings` does. Or set renderer.airsim.light: camera to dim the picture."
        )
    if how != "level" and (amounts := WEATHERS[scenario.world.weather]):
        level.change(("simEnableWeather", True), ("simEnableWeather", False))
        for kind, amount in amounts.items():
            level.change(("simSetWeatherParameter", kind, amount), ("simSetWeatherParameter", kind, 0))
        done += f", {scenario.world.weather}"
    return dim, f"{done}; mean brightness {brightness * dim:.0f}"


def _brightness(level: Level, views: list[Pose]) -> float:
    """The first picture is thrown away, since the sun moves only on Unreal's next tick."""
    pictures = [level.capture(pose, [ImageType.SCENE])[ImageType.SCENE] for pose in (views[0], *views)]
    return float(np.mean([cv2.mean(each)[:3] for each in pictures[1:]]))
