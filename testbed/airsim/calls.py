"""The calls of AirSim's API that the testbed makes or answers, with their arguments and results in each dialect."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import msgpack
import numpy as np

from testbed.airsim.wire import DIALECTS, DOUBLE, FLOATS, REQUEST, Dialect, Kind, Struct, array_header, pack
from testbed.core.geometry import Pose

VERSIONS: dict[Dialect, int] = {"airsim": 1, "colosseum": 1, "cosys": 4}
SETTINGS_VERSIONS: dict[Dialect, float] = {"airsim": 1.2, "colosseum": 1.2, "cosys": 2.0}
RED_FIRST: Dialect = "cosys"  # the others send raw pixels as blue, green, red
DEFAULT_ORIGIN = {"Latitude": 47.641468, "Longitude": -122.140165, "Altitude": 122}


class ImageType(IntEnum):
    SCENE = 0
    DEPTH_PLANAR = 1
    DEPTH_PERSPECTIVE = 2
    DEPTH_VIS = 3
    DISPARITY = 4
    SEGMENTATION = 5
    NORMALS = 6
    INFRARED = 7


class Weather(IntEnum):
    RAIN = 0
    ROAD_WETNESS = 1
    SNOW = 2
    ROAD_SNOW = 3
    MAPLE_LEAF = 4
    ROAD_LEAF = 5
    DUST = 6
    FOG = 7
    ENABLED = 8


def _all(kind: Kind, names: str) -> dict[str, Kind]:
    return dict.fromkeys(names.split(), kind)


VECTOR = Struct(_all(float, "x_val y_val z_val"), np.array)
QUATERNION = Struct(_all(float, "w_val x_val y_val z_val"), tuple)
POSE = Struct({"position": VECTOR, "orientation": QUATERNION}, lambda parts: Pose(*parts))
GEO_POINT = Struct(_all(DOUBLE, "latitude longitude") | {"altitude": float})
YAW_MODE = Struct({"is_rate": bool, "yaw_or_rate": float}, tuple)
KINEMATICS = Struct(
    POSE.fields | _all(VECTOR, "linear_velocity angular_velocity linear_acceleration angular_acceleration")
)
COLLISION = Struct(
    {"has_collided": bool, "penetration_depth": float, "time_stamp": int}
    | _all(VECTOR, "normal impact_point position")
    | {"object_name": str, "object_id": int}
)
RC_DATA = Struct(
    {"timestamp": int}
    | _all(float, "pitch roll throttle yaw left_z right_z")
    | {"switches": int, "vendor_id": str, "is_initialized": bool, "is_valid": bool}
)
STATE = Struct(
    {"collision": COLLISION, "kinematics_estimated": KINEMATICS, "gps_location": GEO_POINT}
    | {"timestamp": int, "landed_state": int, "rc_data": RC_DATA},
    extra={"colosseum": {"ready": bool, "ready_message": str, "can_arm": bool}},
)
IMAGE_REQUEST = Struct(
    {"camera_name": str, "image_type": int, "pixels_as_float": bool, "compress": bool},
    extra={"cosys": {"annotation_name": str}},
)
IMAGE_RESPONSE = Struct(
    {"image_data_uint8": bytes, "image_data_float": FLOATS, "camera_position": VECTOR, "camera_name": str}
    | {"camera_orientation": QUATERNION, "time_stamp": int, "message": str}
    | _all(bool, "pixels_as_float compress")
    | _all(int, "width height image_type"),
    extra=IMAGE_REQUEST.extra,
)
CAMERA_INFO = Struct({"pose": POSE, "fov": float, "proj_mat": Struct({"matrix": [[float]]})})
DETECTION = Struct(
    {"name": str, "geo_point": GEO_POINT, "box2D": Struct(_all(Struct(_all(float, "x_val y_val"), tuple), "min max"))}
    | {"box3D": Struct(_all(VECTOR, "min max")), "relative_pose": POSE}
)
ENVIRONMENT = Struct(
    {"position": VECTOR, "geo_point": GEO_POINT, "gravity": VECTOR}
    | _all(float, "air_pressure temperature air_density")
)
IMU = Struct({"time_stamp": int, "orientation": QUATERNION} | _all(VECTOR, "angular_velocity linear_acceleration"))
GNSS = Struct(
    {"geo_point": GEO_POINT, "eph": float, "epv": float, "velocity": VECTOR, "fix_type": int, "time_utc": int}
)
GPS = Struct({"time_stamp": int, "gnss": GNSS, "is_valid": bool})
BAROMETER = Struct({"time_stamp": int} | _all(float, "altitude pressure qnh"))
MAGNETOMETER = Struct({"time_stamp": int, "magnetic_field_body": VECTOR, "magnetic_field_covariance": [float]})


class Usual(NamedTuple):
    """An argument after a call's own, for which the testbed knows one value only."""

    name: str
    value: Any
    dialects: tuple[Dialect, ...] = DIALECTS


VEHICLE = Usual("vehicle_name", "")
SENSOR = Usual("sensor_name", "")
EXTERNAL = Usual("external", False, ("airsim", "colosseum"))
ANNOTATION = Usual("annotation_name", "", ("cosys",))
NED = Usual("ned", True, ("cosys",))


class Call(NamedTuple):
    own: list[Kind]
    result: Kind = None
    usual: tuple[Usual, ...] = ()

    def usual_in(self, dialect: Dialect) -> list[Usual]:
        return [each for each in self.usual if dialect in each.dialects]


_V, _CAMERA, _VIEW = (VEHICLE,), (VEHICLE, EXTERNAL), (VEHICLE, EXTERNAL, ANNOTATION)
_BY_VELOCITY = Call([float, float, float, float, int, YAW_MODE], bool, _V)
_BY_ATTITUDE = Call([float] * 5, bool, _V)
CALLS = {
    "ping": Call([], bool),
    "getServerVersion": Call([], int),
    "getMinRequiredClientVersion": Call([], int),
    "listVehicles": Call([], [str]),
    "getSettingsString": Call([], str),
    "reset": Call([]),
    "simPause": Call([bool]),
    "simIsPaused": Call([], bool),
    "simContinueForTime": Call([float]),
    "simContinueForFrames": Call([int]),
    "simLoadLevel": Call([str], bool),
    "testbedDrawMargin": Call([bool]),  # our server's alone
    "simPrintLogMessage": Call([str, str, int]),
    "simGetImages": Call([[IMAGE_REQUEST]], [IMAGE_RESPONSE], _CAMERA),
    "simGetImage": Call([str, int], bytes, _VIEW),
    "simGetCameraInfo": Call([str], CAMERA_INFO, _CAMERA),
    "simSetCameraPose": Call([str, POSE], None, _CAMERA),
    "simSetCameraFov": Call([str, float], None, _CAMERA),
    "simAddDetectionFilterMeshName": Call([str, int, str], None, _VIEW),
    "simSetDetectionFilterRadius": Call([str, int, float], None, _VIEW),
    "simClearDetectionMeshNames": Call([str, int], None, _VIEW),
    "simGetDetections": Call([str, int], [DETECTION], _VIEW),
    "simListAssets": Call([], [str]),
    "simListSceneObjects": Call([str], [str]),
    "simSpawnObject": Call([str, str, POSE, VECTOR, bool, bool], str),
    "simDestroyObject": Call([str], bool),
    "simGetObjectPose": Call([str], POSE, (NED,)),
    "simSetObjectPose": Call([str, POSE, bool], bool),
    "simGetObjectScale": Call([str], VECTOR),
    "simSetObjectScale": Call([str, VECTOR], bool),
    "simGetSegmentationObjectID": Call([str], int),
    "simSetSegmentationObjectID": Call([str, int, bool], bool),
    "simSetTimeOfDay": Call([bool, str, bool, float, float, bool]),
    "simEnableWeather": Call([bool]),
    "simSetWeatherParameter": Call([int, float]),
    "simSetWind": Call([VECTOR]),
    "simGetVehiclePose": Call([], POSE, _V),
    "simSetVehiclePose": Call([POSE, bool], None, _V),
    "simSetKinematics": Call([KINEMATICS, bool], None, _V),
    "simGetGroundTruthKinematics": Call([], KINEMATICS, _V),
    "simGetGroundTruthEnvironment": Call([], ENVIRONMENT, _V),
    "simGetCollisionInfo": Call([], COLLISION, _V),
    "getMultirotorState": Call([], STATE, _V),
    "getHomeGeoPoint": Call([], GEO_POINT, _V),
    "getImuData": Call([], IMU, (SENSOR, VEHICLE)),
    "getGpsData": Call([], GPS, (SENSOR, VEHICLE)),
    "getBarometerData": Call([], BAROMETER, (SENSOR, VEHICLE)),
    "getMagnetometerData": Call([], MAGNETOMETER, (SENSOR, VEHICLE)),
    "enableApiControl": Call([bool], None, _V),
    "isApiControlEnabled": Call([], bool, _V),
    "armDisarm": Call([bool], bool, _V),
    "cancelLastTask": Call([], None, _V),
    "takeoff": Call([float], bool, _V),
    "land": Call([float], bool, _V),
    "goHome": Call([float], bool, _V),
    "hover": Call([], bool, _V),
    "moveByVelocity": _BY_VELOCITY,
    "moveByVelocityZ": _BY_VELOCITY,
    "moveByVelocityBodyFrame": _BY_VELOCITY,
    "moveByVelocityZBodyFrame": _BY_VELOCITY,
    "moveByRollPitchYawZ": _BY_ATTITUDE,
    "moveByRollPitchYawrateZ": _BY_ATTITUDE,
    "moveByRollPitchYawThrottle": _BY_ATTITUDE,
    "moveByRollPitchYawrateThrottle": _BY_ATTITUDE,
    "moveToPosition": Call([float, float, float, float, float, int, YAW_MODE, float, float], bool, _V),
    "moveOnPath": Call([[VECTOR], float, float, int, YAW_MODE, float, float], bool, _V),
    "moveToZ": Call([float, float, float, YAW_MODE, float, float], bool, _V),
    "rotateToYaw": Call([float, float, float], bool, _V),
    "rotateByYawRate": Call([float, float], bool, _V),
}


def request(number: int, method: str, own: Sequence[Any], dialect: Dialect) -> bytes:
    call = CALLS[method]
    usual = [msgpack.packb(each.value) for each in call.usual_in(dialect)]
    parts = [array_header(4), *map(msgpack.packb, (REQUEST, number, method)), array_header(len(own) + len(usual))]
    for value, kind in zip(own, call.own, strict=True):
        parts += pack(value, kind, dialect, reply=False)
    return b"".join(parts + usual)
