"""The served vehicle's five cameras, their pictures, and the detections in them."""

import math
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.airsim.calls import RED_FIRST, ImageType
from testbed.airsim.daylight import reference_level_s
from testbed.airsim.frames import LEVEL, compose, invert, shifted
from testbed.airsim.server.checks import LONGEST_NAME, proper, within
from testbed.airsim.server.objects import LAYER_NAMES, SKY
from testbed.airsim.server.rpc import CallError
from testbed.airsim.server.sensors import geo_point
from testbed.airsim.server.simulator import Simulator
from testbed.airsim.settings import fov_deg
from testbed.airsim.wire import Dialect
from testbed.core.geometry import Intrinsics, Pose, from_euler
from testbed.render.geometry import Colour, GeometryRenderer
from testbed.render.shots import Shot
from testbed.render.stage import NEAR_M
from testbed.sensors.lens import Lens
from testbed.world.models import Model

MOUNTS = {
    "front_center": Pose(np.array((0.3, 0, 0)), LEVEL),
    "front_right": Pose(np.array((0.3, 0.125, 0)), LEVEL),
    "front_left": Pose(np.array((0.3, -0.125, 0)), LEVEL),
    "bottom_center": Pose(np.zeros(3), from_euler(0, -math.pi / 2, 0)),
    "back_center": Pose(np.array((-0.3, 0, 0)), from_euler(0, 0, math.pi)),
}
ALIASES = {"": "front_center", "fpv": "front_center"} | {str(number): name for number, name in enumerate(MOUNTS)}
MAX_IMAGES, MAX_FILTERS = 16, 100
MAX_MESHES = 2000  # the renderer keeps each that it has drawn, and an object has a new one at each scale
EXPOSURE_S = 0.001  # the gain does the rest, so that rain keeps its shortest streaks
SKY_DEPTH_M, DEPTH_VIS_M, BASELINE_M = 65504.0, 100.0, 0.25
# AirSim's documented colours for these IDs. Its releases differ, so scripts learn the others from a picture.
KNOWN_COLOURS = {0: (0, 0, 0), 1: (153, 108, 6), 2: (112, 105, 191), 42: (92, 31, 106), 255: (255, 255, 255)}


def colour_of(number: int) -> Colour:
    return KNOWN_COLOURS.get(number, (number * 97 % 256, number * 57 % 256, number * 181 % 256))


@dataclass
class _Camera:
    mount: Pose
    lens: Intrinsics
    filters: dict[int, list[str]] = field(default_factory=dict)  # by image type, like the next
    radius_m: dict[int, float] = field(default_factory=dict)


class Cameras:
    def __init__(self, simulator: Simulator, dialect: Dialect) -> None:
        self._simulator, self._dialect = simulator, dialect
        size = simulator.scenario.camera
        self._lens = self._plain = Intrinsics.from_fov(size.width, size.height, size.fov_deg)
        self._cameras = {name: _Camera(mount, self._lens) for name, mount in MOUNTS.items()}
        self._renderer: GeometryRenderer | None = None
        self._built_for: tuple[Any, ...] = ()
        self._meshes: set[Model] = set()

    def _camera(self, name: str) -> _Camera:
        if ALIASES.get(name, name) not in self._cameras:
            raise CallError(f"There is no camera '{name}'. There are 0 to 4, or {', '.join(MOUNTS)}.")
        return self._cameras[ALIASES.get(name, name)]

    def _pose(self, camera: _Camera) -> Pose:
        return compose(self._simulator.vehicle.pose, camera.mount)

    def set_pose(self, name: str, pose: Pose) -> None:
        camera = self._camera(name)
        camera.mount = proper(pose, camera.mount)

    def set_fov(self, name: str, degrees: float) -> None:
        within("The field of view", degrees, 1, 170)
        self._camera(name).lens = Intrinsics.from_fov(self._lens.width, self._lens.height, degrees)

    def draw_margin(self, on: bool) -> None:
        """The back end bends each picture as the lens and the shutter do, and needs what lies just outside it."""
        self._lens = Lens(self._simulator.scenario.camera).ideal if on else self._plain
        for camera in self._cameras.values():
            camera.lens = replace(self._lens, focal_px=camera.lens.focal_px)

    def info(self, name: str) -> dict[str, Any]:
        camera = self._camera(name)
        across, down = (2 * camera.lens.focal_px / side for side in (camera.lens.width, camera.lens.height))
        matrix = [[0, across, 0, 0], [0, 0, -down, 0], [0, 0, 0, NEAR_M], [-1, 0, 0, 0]]
        pose = shifted(self._pose(camera), -self._simulator.vehicle.start)
        return {"pose": pose, "fov": fov_deg(camera.lens), "proj_mat": {"matrix": matrix}}

    def _ready(self) -> GeometryRenderer:
        """Light is compiled into the renderer, so a change of it builds another."""
        simulator = self._simulator
        wanted = simulator.world_name, simulator.atmosphere.state(), self._lens
        if not self._renderer or wanted != self._built_for or len(self._meshes) > MAX_MESHES:
            self.close()
            light, samples = simulator.atmosphere.lighting(), simulator.scenario.renderer.samples
            self._renderer = GeometryRenderer(simulator.world.scenery, light, self._lens, samples)
            self._built_for, self._gain, self._meshes = wanted, reference_level_s(light) / EXPOSURE_S, set()
        return self._renderer

    def images(self, requests: list[dict[str, Any]]) -> list[dict[str, Any]]:
        within("The number of images in one call", len(requests), 0, MAX_IMAGES)
        simulator, actors = self._simulator, self._simulator.objects.actors()
        renderer, still, responses = self._ready(), np.zeros(3), []
        self._meshes.update(actor.model for actor in actors.values())
        for request in requests:
            camera, kind = self._camera(request["camera_name"]), request["image_type"]
            if kind not in list(ImageType) or request.get("annotation_name"):
                raise CallError(f"Image type {kind} is not supported by testbed airsim serve; 0 to 7 are.")
            pose = self._pose(camera)
            renderer.zoom(camera.lens.focal_px)
            shot = Shot(simulator.objects.t_s, pose, still, still, list(actors.values()), EXPOSURE_S, self._gain)
            pixels = self._draw(renderer, ImageType(kind), shot, camera.lens, list(actors))
            place = {"camera_position": pose.position - simulator.vehicle.start, "camera_orientation": pose.attitude}
            size = {"width": camera.lens.width, "height": camera.lens.height, "time_stamp": simulator.stamp_ns}
            responses.append(request | place | size | self._encode(pixels, request))
        return responses

    def image(self, name: str, kind: int) -> bytes:
        request = {"camera_name": name, "image_type": kind, "pixels_as_float": False, "compress": True}
        return bytes(self.images([request])[0]["image_data_uint8"])

    def _draw(
        self, renderer: GeometryRenderer, kind: ImageType, shot: Shot, lens: Intrinsics, names: list[str]
    ) -> NDArray[Any]:
        """RGB bytes, or one float a pixel."""
        if kind == ImageType.SCENE:
            return renderer.picture(shot)
        if kind == ImageType.NORMALS:
            return renderer.normals(shot)
        if kind in (ImageType.SEGMENTATION, ImageType.INFRARED):
            ids = map(self._simulator.objects.id_of, (SKY, *LAYER_NAMES, *names))
            sky, *colours = (colour_of(each) if kind == ImageType.SEGMENTATION else (each, each, each) for each in ids)
            return renderer.labels(shot, sky, colours)
        depth = renderer.depth(shot)
        depth[depth == 0] = SKY_DEPTH_M
        if kind == ImageType.DEPTH_PERSPECTIVE:
            return np.asarray(np.minimum(depth * _ray_lengths(lens), SKY_DEPTH_M))
        if kind == ImageType.DISPARITY:
            return BASELINE_M * lens.focal_px / lens.width / depth
        return np.minimum(depth / DEPTH_VIS_M, 1) if kind == ImageType.DEPTH_VIS else depth

    def _encode(self, pixels: NDArray[Any], request: dict[str, Any]) -> dict[str, Any]:
        """As in Unreal, floats are the red channel to 16 bits, and bytes hold floats from 0 to 1."""
        if request["pixels_as_float"]:
            red = pixels if pixels.ndim == 2 else pixels[..., 0] / 255
            return {"image_data_float": red.astype(np.float16).astype(np.float32)}
        if pixels.ndim == 2:
            pixels = cv2.cvtColor(cv2.convertScaleAbs(np.minimum(pixels, 1), alpha=255), cv2.COLOR_GRAY2RGB)
        if request["compress"]:
            return {"image_data_uint8": cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGRA))[1].tobytes()}
        raw = pixels if self._dialect == RED_FIRST else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        return {"image_data_uint8": raw.tobytes()}

    def add_filter(self, name: str, kind: int, wildcard: str) -> None:
        filters = self._camera(name).filters.setdefault(_known(kind), [])
        within("The number of filters", len(filters) + 1, 0, MAX_FILTERS)
        within("A filter's length", len(wildcard), 0, LONGEST_NAME)
        filters += [wildcard.lower()] * (wildcard.lower() not in filters)

    def set_radius(self, name: str, kind: int, radius_cm: float) -> None:
        self._camera(name).radius_m[_known(kind)] = radius_cm / 100

    def clear_filters(self, name: str, kind: int) -> None:
        self._camera(name).filters.pop(kind, None)

    def detections(self, name: str, kind: int) -> list[dict[str, Any]]:
        """The box around each matching object's cuboid, if a corner is in the picture. Hidden objects count too."""
        camera, found = self._camera(name), []
        eye, lens = self._pose(camera), camera.lens
        for label, actor in self._simulator.objects.actors().items():
            local = eye.to_local(actor.to_world(actor.model.corners))
            pixels, near = (
                lens.project(local),
                math.dist(actor.position, eye.position) <= camera.radius_m.get(kind, 200),
            )
            wanted = any(fnmatchcase(label.lower(), each) for each in camera.filters.get(kind, ()))
            if wanted and near and lens.contains(pixels).any():
                pixels = np.clip(pixels, 0, (lens.width, lens.height))
                found.append(
                    {
                        "name": label,
                        "geo_point": geo_point(actor.position - self._simulator.player_start),
                        "box2D": (np.nanmin(pixels, axis=0), np.nanmax(pixels, axis=0)),
                        "box3D": (local.min(0), local.max(0)),
                        "relative_pose": compose(invert(eye), Pose(actor.position, actor.attitude)),
                    }
                )
        return found

    def close(self) -> None:
        if self._renderer:
            self._renderer.close()
            self._renderer = None


def _known(kind: int) -> int:
    within("The image type", kind, 0, max(ImageType))
    return kind


def _ray_lengths(lens: Intrinsics) -> NDArray[np.float32]:
    x, y = ((np.arange(side, dtype=np.float32) + 0.5 - side / 2) / lens.focal_px for side in (lens.width, lens.height))
    return np.sqrt(1 + x**2 + y[:, None] ** 2)
