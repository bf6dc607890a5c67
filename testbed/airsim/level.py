"""An AirSim level, borrowed for one run: every change to it is noted, and undone at the end.

Poses here are in the frame of AirSim's objects: NED from the player start.
"""

import atexit
import json
import logging
import math
import secrets
from collections import Counter
from dataclasses import replace
from itertools import count
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from testbed.airsim.calls import RED_FIRST, ImageType
from testbed.airsim.client import Client, RefusedError, Request
from testbed.airsim.frames import LEVEL, compose, invert, shifted, to_world
from testbed.airsim.settings import OUR_KEY, WRITE_SETTINGS, fov_deg
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.geometry import Array, Intrinsics, Pose, turn_between
from testbed.scenario.renderer import AirSimSettings

TRIES = 5
POSE_WITHIN_M, POSE_WITHIN_PX = 0.01, 0.25
OUR_OBJECTS = "Testbed[0-9a-f]{6}n.*"
PARKED = Pose(np.array((0.0, 0.0, 500.0)), LEVEL)  # underground, and above Unreal's default kill height
IDS_ASKED = 500  # each question walks all of the level's meshes
Pictures = dict[ImageType, NDArray[Any]]
_borrowed: dict[tuple[str, int], "Level"] = {}


def connect(settings: AirSimSettings) -> Client:
    dialect = None if settings.dialect == "auto" else settings.dialect
    return Client(settings.host, settings.port, settings.timeout_s, dialect)


class Level:
    def __init__(self, settings: AirSimSettings, camera: Intrinsics) -> None:
        self._where = settings.host, settings.port
        if self._where in _borrowed:  # an AirSim has one camera, so the newer of this process's runs takes it
            _borrowed[self._where].close()
        self.client, self.camera, self.retries = connect(settings), camera, 0
        self._camera_name, self._undo = settings.camera, dict[str, Request]()
        self._names = (f"Testbed{token}n{number}x" for token in [secrets.token_hex(3)] for number in count())
        _borrowed[self._where] = self
        atexit.register(self.close)  # training scripts seldom close their environments

    def read_settings(self) -> dict[str, Any]:
        try:
            settings = json.loads(self.client.call("getSettingsString").lstrip("\ufeff"))
        except ValueError:
            settings = None
        if not isinstance(settings, dict):
            raise CouldNotFinishError(f"AirSim's settings are not a JSON object. {WRITE_SETTINGS}")
        self.settings: dict[str, Any] = settings
        return settings

    def check_mode(self) -> str:
        """Under AirSim's own physics, the camera would fall away from each pose that it is given."""
        settings = self.read_settings()
        if OUR_KEY in settings:
            mode = "testbed airsim serve"
        elif settings.get("SimMode") == "ComputerVision":
            mode = "ComputerVision"
        elif settings.get("PhysicsEngineName") == "ExternalPhysicsEngine":
            mode = "ExternalPhysicsEngine"
        else:
            raise CouldNotFinishError(
                f"AirSim's SimMode is {settings.get('SimMode') or 'not set'}, and the testbed needs ComputerVision "
                f"(or the ExternalPhysicsEngine), since it flies the drone itself. {WRITE_SETTINGS}"
            )
        if left := self.client.call("simListSceneObjects", OUR_OBJECTS):
            raise CouldNotFinishError(
                f"{len(left)} objects of another run are in the level at {self.client.address}, and an AirSim draws "
                "for one run at a time. If that run is over, `testbed airsim check --tidy` removes them."
            )
        if self.client.call("simIsPaused"):
            self.change(("simPause", False), ("simPause", True))
        return mode

    def on_close(self, *undo: Any) -> None:
        self._undo.setdefault(repr(undo), undo)

    def change(self, request: Request, undo: Request) -> Any:
        self.on_close(*undo)
        return self.client.call(*request)

    def take_camera(self) -> None:
        """The camera stays on its mount, and the vehicle is put wherever brings the camera to a pose."""
        client = self.client
        vehicle, vehicles = client.call_all([("simGetVehiclePose",), ("listVehicles",)])
        try:  # before any other call with the name, since those crash AirSim on one that it does not know
            response = self._filled([ImageType.SCENE])
        except RefusedError as error:
            raise CouldNotFinishError(f"{error} Check renderer.airsim.camera.") from error
        self._to_vehicle = compose(invert(_pose_of(response[0])), vehicle)
        as_object = client.call("simGetObjectPose", vehicles[0]) if vehicles else None
        if as_object is None or not np.isfinite(as_object.position).all():
            raise CouldNotFinishError(f"AirSim does not tell where in the level its vehicle is. {WRITE_SETTINGS}")
        self.vehicle_start: Array = as_object.position - vehicle.position
        self.on_close("simSetVehiclePose", vehicle, True)
        found_deg, wanted_deg = client.call("simGetCameraInfo", self._camera_name)["fov"], fov_deg(self.camera)
        # Set even if it is right for the scene, since each type of picture has a setting of its own.
        self.change(*(("simSetCameraFov", self._camera_name, each) for each in (wanted_deg, found_deg)))
        self._fov_deg = wanted_deg
        if abs(client.call("simGetCameraInfo", self._camera_name)["fov"] - wanted_deg) > 0.02:
            raise CouldNotFinishError(f"AirSim did not take a field of view of {wanted_deg:.2f}. {WRITE_SETTINGS}")

    def capture(
        self, pose: Pose, kinds: list[ImageType], moves: list[Request] | None = None, focal_px: float | None = None
    ) -> Pictures:
        """Pictures of one frame, from the pose, after the moves. Colour is RGB, and depth is in metres."""
        wanted, moves = shifted(pose, -self.vehicle_start), moves or []
        place = "simSetVehiclePose", compose(wanted, self._to_vehicle), True
        wanted_deg = fov_deg(replace(self.camera, focal_px=focal_px or self.camera.focal_px))
        zoom = [("simSetCameraFov", self._camera_name, wanted_deg)] * (abs(wanted_deg - self._fov_deg) > 1e-6)
        self._fov_deg = wanted_deg
        for (_, name, to, _), moved in zip(moves, self.client.call_all([*moves, place, *zoom]), strict=False):
            # Unreal also answers false to a move that is too small to make.
            if not (
                moved or math.dist(self.client.call("simGetObjectPose", name).position, to.position) < POSE_WITHIN_M
            ):
                raise CouldNotFinishError(f"AirSim could not move {name}. It must exist, and be Movable.")
        for _ in range(TRIES):
            responses = self._filled(kinds)
            poses = [_pose_of(each) for each in responses]
            off_m = np.max([math.dist(each.position, wanted.position) for each in poses])
            off_rad = np.max([math.hypot(*turn_between(each.attitude, wanted.attitude)) for each in poses])
            if off_m <= POSE_WITHIN_M and off_rad * self.camera.focal_px <= POSE_WITHIN_PX:
                return {kind: self._pixels(kind, each) for kind, each in zip(kinds, responses, strict=True)}
            self.retries += 1
            self.client.call(*place)
        raise CouldNotFinishError(
            f"AirSim's picture came from {off_m:.2f} m and {math.degrees(off_rad):.2f} degrees off the pose that was "
            f"set, {TRIES} times. Stop other clients, and take any Gimbal out of the camera's settings."
        )

    def _filled(self, kinds: list[ImageType]) -> list[dict[str, Any]]:
        """A failed capture comes back empty, with no error."""
        asked = [
            {"camera_name": self._camera_name, "image_type": kind, "pixels_as_float": kind == ImageType.DEPTH_PLANAR}
            for kind in kinds
        ]
        for _ in range(TRIES):
            responses: list[dict[str, Any]] = self.client.call("simGetImages", asked)
            if len(responses) == len(kinds) and all(map(_is_whole, responses)):
                return responses
            self.retries += 1
        raise CouldNotFinishError(
            f"AirSim returned an empty picture {TRIES} times in a row. In Unreal's editor, turn off "
            "'Use Less CPU when in Background', and do not minimise the window."
        )

    def _pixels(self, kind: ImageType, response: dict[str, Any]) -> NDArray[Any]:
        width, height = self.camera.width, self.camera.height
        if (response["width"], response["height"]) != (width, height):
            fix = "Serve the scenario with the same camera settings." if OUR_KEY in self.settings else WRITE_SETTINGS
            raise BadInputError(
                f"AirSim's {kind.name.lower()} picture is {response['width']}x{response['height']}, "
                f"and this scenario needs {width}x{height}. {fix}"
            )
        if kind == ImageType.DEPTH_PLANAR:
            return np.asarray(response["image_data_float"]).reshape(height, width)
        raw = np.frombuffer(response["image_data_uint8"], np.uint8).reshape(height, width, 3)
        return raw if self.client.dialect == RED_FIRST else cv2.cvtColor(raw, cv2.COLOR_BGR2RGB)

    def points(self, pose: Pose, depth: NDArray[Any], rows: NDArray[Any], columns: NDArray[Any]) -> Array:
        """Where the surfaces at some pixels of a depth picture are."""
        return to_world(pose, self.camera.ray(np.c_[columns, rows] + 0.5) * depth[rows, columns, None])

    def spawn(self, asset: str, segmentation_id: int) -> tuple[str, bool]:
        """The new object's name, and whether segmentation knows it. If not, the target shows through it there."""
        name = self.client.call("simSpawnObject", next(self._names), asset, PARKED, (1, 1, 1), False, False)
        self.on_close("simDestroyObject", name)
        return name, self.client.call("simSetSegmentationObjectID", name, segmentation_id, False)

    def destroy(self, name: str) -> None:
        self.client.call(*self._undo.pop(repr(("simDestroyObject", name))))

    def borrow(self, actor: str, segmentation_id: int | None) -> Array:
        """Returns the actor's scale."""
        pose, scale = self.client.call_all([("simGetObjectPose", actor), ("simGetObjectScale", actor)])
        if not np.isfinite(pose.position).all():
            raise BadInputError(f"AirSim cannot move '{actor}'. It moves only actors that were there at its start.")
        self.on_close("simSetObjectPose", actor, pose, True)
        self.on_close("simSetObjectScale", actor, scale)
        if segmentation_id is not None and (found := max(self._ids([actor, actor.lower()]))) >= 0:
            self.change(*(("simSetSegmentationObjectID", actor, each, False) for each in (segmentation_id, found)))
        return np.asarray(scale)

    def _ids(self, names: list[str]) -> list[int]:
        return self.client.call_all([("simGetSegmentationObjectID", name) for name in names])

    def rarest_id(self, objects: list[str]) -> int:
        """For the target. Clearing all the others, as is usual, would change the user's level beyond undoing."""
        used = Counter(self._ids([name.lower() for name in objects[:IDS_ASKED]]))
        return min(range(1, 255), key=lambda each: used[each])

    def close(self) -> None:
        if _borrowed.get(self._where) is not self:
            return
        del _borrowed[self._where]
        atexit.unregister(self.close)
        failed = []
        for undo in reversed(self._undo.values()):
            try:
                self.client.call(*undo)
            except CouldNotFinishError:
                failed.append(undo[0])
        self.client.close()
        self.client.lost = f"A newer run in this process has taken over the AirSim at {self.client.address}."
        if failed:
            logging.getLogger(__name__).warning(
                "%d changes to the level at %s could not be undone (%s). If it is still running, restart it.",
                *(len(failed), self.client.address, ", ".join(sorted(set(failed)))),
            )


def _pose_of(response: dict[str, Any]) -> Pose:
    return Pose(response["camera_position"], response["camera_orientation"])


def _is_whole(response: dict[str, Any]) -> bool:
    pixels = response["width"] * response["height"]
    held = len(response["image_data_float"]) if response["pixels_as_float"] else len(response["image_data_uint8"]) / 3
    return bool(0 < pixels == held)
