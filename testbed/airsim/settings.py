"""AirSim's settings.json for a scenario, and what our own server adds to its settings to be recognised."""

import json
import math
import zlib
from typing import Any

from testbed.airsim.calls import SETTINGS_VERSIONS, ImageType
from testbed.airsim.wire import Dialect
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Intrinsics
from testbed.scenario.schema import Scenario
from testbed.sensors.lens import Lens
from testbed.world.models import Model

OUR_KEY = "Testbed"
CUBE = "1M_Cube_Chamfer"  # ships with Blocks
WRITE_SETTINGS = "Write settings.json with `testbed airsim settings SCENARIO`, and restart AirSim."
MAIN_CAMERA = -1  # the image type whose exposure and blur every fork copies over those of the other types
EXPOSURE_BOUNDS = "AutoExposureMinBrightness", "AutoExposureMaxBrightness"
HELD_LUMINANCE = 0.64  # cd/m2


def fov_deg(camera: Intrinsics) -> float:
    return math.degrees(2 * math.atan(camera.width / 2 / camera.focal_px))


def settings_json(scenario: Scenario, dialect: Dialect, ev100: bool) -> dict[str, Any]:
    """The picture is that of the ideal pinhole, which has a margin if the lens or the shutter bend it.

    `ev100` is for an Unreal project with the extended luminance range, which reads the exposure's bounds in stops.
    """
    camera, link = Lens(scenario.camera).ideal, scenario.renderer.airsim
    size = {"Width": camera.width, "Height": camera.height, "FOV_Degrees": round(fov_deg(camera), 4)}
    # Exposure and blur are the sensor model's. Equal bounds hold Unreal's exposure, which would turn night into day.
    bound = round(math.log2(HELD_LUMINANCE), 2) if ev100 else HELD_LUMINANCE
    held = {"MotionBlurAmount": 0} | dict.fromkeys(EXPOSURE_BOUNDS, bound)
    captures = [{"ImageType": MAIN_CAMERA} | size | held] + [
        {"ImageType": int(kind)} | size for kind in (ImageType.SCENE, ImageType.DEPTH_PLANAR, ImageType.SEGMENTATION)
    ]
    return {
        "SettingsVersion": SETTINGS_VERSIONS[dialect],
        "SimMode": "ComputerVision",
        "LocalHostIp": link.host,  # without it AirSim listens on every interface
        "ApiServerPort": link.port,
        "CameraDefaults": {"CaptureSettings": captures},
    }


def check_exposure(settings: dict[str, Any]) -> str:
    """Says who sets the exposure. Settings that hold it where AirSim then overwrites them are refused."""
    held = {
        capture.get("ImageType", 0)
        for capture in settings.get("CameraDefaults", {}).get("CaptureSettings", ())
        if capture.get(EXPOSURE_BOUNDS[0], math.nan) == capture.get(EXPOSURE_BOUNDS[1])
    }
    if OUR_KEY in settings or MAIN_CAMERA in held:
        return "held"
    if ImageType.SCENE in held:
        raise CouldNotFinishError(
            f"settings.json holds the exposure of ImageType 0, which AirSim overwrites with that of ImageType "
            f"{MAIN_CAMERA}, so Unreal would brighten the night. {WRITE_SETTINGS}"
        )
    return "not held by CameraDefaults, so Unreal may brighten and blur the picture by itself"


def world_key(scenario: Scenario) -> dict[str, Any]:
    """The settings that shape a generated world, but for the seed and the duration, which the server can change."""
    sections = {
        "world": scenario.world.model_dump(mode="json", exclude={"wind"}),
        "target": scenario.target.model_dump(mode="json", exclude={"model"}),
        "follow": scenario.follow.model_dump(include={"distance_m", "height_m"}),
    }
    key = {f"{section}.{name}": value for section, values in sections.items() for name, value in values.items()}
    key["events"] = ", ".join(each.model_dump_json(exclude_none=True) for each in scenario.events) or "empty"
    if scenario.target.route:
        key["target.route"] = f"waypoints {zlib.crc32(json.dumps(scenario.target.route).encode()):08x}"
    return key


def level_name(scenario: Scenario, peopled: bool) -> str:
    """For our server's simLoadLevel."""
    return f"{'chase' if peopled else 'empty'}:{scenario.seed}:{scenario.duration_s!r}"


def asset_name(model: Model) -> str:
    """On our server. Two ends agree on a name only if they agree on the mesh."""
    return f"{model.body}_{zlib.crc32(model.poses[0].round(2).tobytes()):08x}"
