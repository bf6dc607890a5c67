import math
import socket
from contextlib import suppress

import cv2
import msgpack
import numpy as np
import pytest

from testbed.airsim.calls import ImageType, Weather
from testbed.airsim.client import RefusedError
from testbed.airsim.daylight import clock_time
from testbed.airsim.frames import LEVEL
from testbed.airsim.server.cameras import colour_of
from testbed.core.geometry import Pose, from_euler, to_euler

KEEP_YAW = True, 0


def at(x, y, z, attitude=LEVEL):
    return Pose(np.array((x, y, z), float), attitude)


def picture(client, kind=ImageType.SCENE, as_float=False):
    (image,) = client.call("simGetImages", [{"camera_name": "0", "image_type": kind, "pixels_as_float": as_float}])
    if as_float:
        return image["image_data_float"].reshape(120, 160)
    return np.frombuffer(image["image_data_uint8"], np.uint8).reshape(120, 160, 3)


def test_every_kind_of_picture_agrees_on_a_cube(serve):
    client = serve().client()
    client.call("simSetVehiclePose", at(0, 0, -100), True)
    name = client.call("simSpawnObject", "Box", "1M_Cube", at(11.3, 0, -102), (2, 4, 2), False, False)
    assert client.call("simSetSegmentationObjectID", "bo.", 42, True)
    assert client.call("simGetSegmentationObjectID", name.lower()) == 42
    mask = (picture(client, ImageType.SEGMENTATION)[..., ::-1] == colour_of(42)).all(2)
    focal_px = 80 / math.tan(math.radians(35))
    rows, columns = np.nonzero(mask)
    assert np.ptp(columns) + 1 == pytest.approx(4 / 10 * focal_px, abs=1)
    assert rows.min() == pytest.approx(60 - 3 / 10 * focal_px, abs=1)  # above the camera is the top of the picture
    row = rows.min() + 3
    assert picture(client, ImageType.DEPTH_PLANAR, True)[row, 95] == pytest.approx(10, abs=1e-3)
    along_ray = 10 * math.hypot(1, 15.5 / focal_px, (59.5 - row) / focal_px)
    assert picture(client, ImageType.DEPTH_PERSPECTIVE, True)[row, 95] == pytest.approx(along_ray, rel=1e-3)
    assert picture(client, ImageType.DEPTH_VIS)[row, 80, 0] == pytest.approx(25.5, abs=1)
    assert picture(client, ImageType.NORMALS)[row, 80].tolist() == pytest.approx([128, 128, 0], abs=1)
    png = cv2.imdecode(np.frombuffer(client.call("simGetImage", "0", 0), np.uint8), cv2.IMREAD_COLOR)
    assert (png == picture(client))[mask].all()
    client.call("simAddDetectionFilterMeshName", "0", 0, "Bo*")
    (found,) = client.call("simGetDetections", "0", 0)
    assert found["box2D"]["min"] == pytest.approx((columns.min(), rows.min()), abs=1)
    assert client.call("simDestroyObject", name)
    assert picture(client, ImageType.DEPTH_PLANAR, True)[row, 80] > 1000


def test_time_of_day_and_fog_change_the_picture_and_can_be_undone(serve):
    client = serve().client()
    client.call("simPause", True)
    client.call("simSetVehiclePose", at(0, 0, -40, from_euler(0, -0.5, 0)), True)
    day = picture(client)
    client.call("simSetTimeOfDay", True, clock_time("night", -122.14), False, 1, 60, True)
    assert picture(client).mean() < 0.5 * day.mean()
    client.call("simSetTimeOfDay", False, "", False, 1, 60, True)
    client.call("simSetWeatherParameter", Weather.FOG, 0.5)
    assert (picture(client) == day).all()  # weather must be enabled first
    client.call("simEnableWeather", True)
    assert picture(client).std() < 0.6 * day.std()


def test_a_paused_world_moves_by_exactly_the_time_asked(serve):
    client = serve().client()
    client.call("simPause", True)
    client.call("reset")
    before, start = client.call("getMultirotorState")["timestamp"], client.call("simGetObjectPose", "Target").position
    client.call("simContinueForTime", 1.5)
    assert client.call("simIsPaused")
    assert client.call("getMultirotorState")["timestamp"] - before == 1_500_000_000
    assert math.hypot(*start[:2]) == pytest.approx(15, abs=0.01)
    assert math.dist(client.call("simGetObjectPose", "Target").position, start) == pytest.approx(2.25, abs=0.2)


def test_the_multirotor_flies_its_moves(serve):
    client = serve(settings={"world.kind": "field", "world.traffic": 0}).client()

    def state(name="position"):
        return client.call("simGetGroundTruthKinematics")[name]

    assert client.call("moveByVelocity", 0, 0, -2, 1, 0, KEEP_YAW)  # without API control it does nothing
    assert state().tolist() == [0, 0, 0]
    client.call("enableApiControl", True)
    assert client.call("takeoff", 20)
    assert state()[2] == pytest.approx(-2, abs=0.3)
    assert client.call("moveToZ", -14, 3, 60, KEEP_YAW, -1, 1)
    assert client.call("moveOnPath", [(8, 0, -14), (8, 20, -15)], 4, 60, 1, (False, 0), -1, 1)
    assert state() == pytest.approx((8, 20, -15), abs=0.5)
    assert to_euler(state("orientation"))[2] == pytest.approx(math.pi / 2, abs=0.4)  # it faced the way it flew
    assert client.call("rotateToYaw", 180, 20, 1)
    assert client.call("moveByVelocityZBodyFrame", 3, 0, -15, 4, 0, KEEP_YAW)
    assert client.call("hover")
    assert state() == pytest.approx((8 - 12, 20, -15), abs=1)
    assert not client.call("moveToPosition", 500, 0, -15, 1, 0.2, 0, KEEP_YAW, -1, 1)  # timed out
    assert client.call("goHome", 90)
    assert client.call("land", 20)
    assert state() == pytest.approx((0, 0, 0), abs=0.6)
    assert client.call("getMultirotorState")["landed_state"] == 0
    assert client.call("simGetCollisionInfo")["object_name"] == "Ground"


def test_a_tilt_is_held_and_a_new_move_cancels_the_old_one(serve):
    client = serve().client()
    client.call("simPause", True)
    client.call("enableApiControl", True)
    client.call("simSetVehiclePose", at(0, 0, -60), True)
    old, tilt = ("moveByVelocity", 0, 0, 0, 99, 0, KEEP_YAW), ("moveByRollPitchYawZ", 0.2, -0.1, 0, -60, 1.5)
    assert client.call_all([old, tilt, ("simContinueForTime", 1.52)]) == [False, True, None]
    assert to_euler(client.call("simGetVehiclePose").attitude) == pytest.approx((0.2, -0.1, 0), abs=0.04)


def test_wind_pushes_a_falling_vehicle(serve):
    client = serve(settings={"world.wind.gust_mps": 0}).client()
    client.call("simPause", True)
    client.call("enableApiControl", True)
    client.call("simSetVehiclePose", at(0, 0, -60), True)
    client.call("simSetWind", (20, 0, 0))
    client.call_all([("moveByVelocity", 0, 0, 0, 9, 0, KEEP_YAW), ("armDisarm", False), ("simContinueForTime", 1)])
    drift, fall = 20 * -math.expm1(-0.15), 9.81 / 0.15 * -math.expm1(-0.15)  # with a drag of 0.15 a second
    assert client.call("simGetGroundTruthKinematics")["linear_velocity"] == pytest.approx((drift, 0, fall), abs=0.15)


def test_bad_calls_are_errors_that_say_why(serve):
    client = serve().client()
    for call, words in (
        (("simSpawnObject", "A", "Unicorn", at(0, 0, 0), (1, 1, 1), False, False), "no asset 'Unicorn'"),
        (("simSetVehiclePose", at(math.inf, 0, 0), True), "A position should be"),
        (("simSetVehiclePose", at(0, 0, 0, (0, 0, 0, 0)), True), "quaternion"),
        (("simSetCameraFov", "0", math.nan), "field of view"),
        (("simGetImages", [{"image_type": 8}]), "Image type 8"),
        (("simGetImages", [{}] * 17), "number of images"),
        (("simSetWeatherParameter", Weather.SNOW, 0.5), "SNOW is not supported"),
        (("simSetTimeOfDay", True, "midnight", False, 1, 1, True), "not a time"),
        (("simListSceneObjects", "("), "regular expression"),
        (("simContinueForTime", 1e30), "time to continue"),
        (("simLoadLevel", "empty:1:9999"), "cannot be built"),
        (("moveToZ", math.nan, 1, 1, KEEP_YAW, -1, 1), "should be from"),
    ):
        with pytest.raises(RefusedError, match=words):
            client.call(*call)
    client.call("simSpawnObject", "a" * 150, "1M_Cube", at(0, 0, 0), (1, 1, 1), False, False)
    assert client.call("simListSceneObjects", "(a*)*b") == []  # a backtracking engine would never finish
    assert picture(client).any()


def test_malformed_and_oversized_requests_cost_only_their_own_connection(serve):
    served = serve()
    bystander, rng = served.client(), np.random.default_rng(0)
    streams = [
        b"\xc1",
        b"not msgpack\n",
        b"\xdd\xff\xff\xff\xff",
        b"\x91" * 5000,
        msgpack.packb([0, 1, "ping"]),
        msgpack.packb([0, 1, "simDestroyObject", ["x" * 3_000_000]]),
        msgpack.packb([0, 1, "ping", [[0.5] * 9000] * 40]),
        *(rng.bytes(200) for _ in range(20)),
    ]
    for stream in streams:
        with socket.create_connection(("127.0.0.1", served.port), 120) as peer, suppress(ConnectionError):
            peer.sendall(stream + b"\xc1" * 8)
            with suppress(OSError):
                peer.shutdown(socket.SHUT_WR)
            assert peer.recv(100) == b""
        assert bystander.call("ping")
    with socket.create_connection(("127.0.0.1", served.port), 120) as deaf:
        deaf.sendall(msgpack.packb([0, 1, "simGetImage", ["0", 0, "", False]]) * 5)
    assert picture(bystander).any()
