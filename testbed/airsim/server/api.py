"""Which part of the server answers each call, and running the whole."""

import asyncio
import json
from collections.abc import Callable
from contextlib import closing

import cv2

from testbed.airsim.calls import DEFAULT_ORIGIN, SETTINGS_VERSIONS, VERSIONS
from testbed.airsim.frames import shifted
from testbed.airsim.server.cameras import Cameras
from testbed.airsim.server.checks import matching
from testbed.airsim.server.moves import Moves
from testbed.airsim.server.rpc import Handlers, RpcServer
from testbed.airsim.server.sensors import Sensors
from testbed.airsim.server.simulator import Simulator
from testbed.airsim.server.vehicle import TICK_S
from testbed.airsim.settings import OUR_KEY, world_key
from testbed.airsim.wire import Dialect
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Pose
from testbed.scenario.schema import Scenario

VEHICLE_NAME = "SimpleFlight"


def handlers(sim: Simulator, cameras: Cameras, dialect: Dialect) -> Handlers:
    """The vehicle and the atmosphere are looked up at each call, since a reset or a new level replaces them."""
    moves, sensors, objects = Moves(sim), Sensors(sim), sim.objects

    def settings() -> str:
        ours = {"Level": sim.level, "World": world_key(sim.scenario), "WorldOrigin": (-sim.player_start).tolist()}
        usual = {"SettingsVersion": SETTINGS_VERSIONS[dialect], "SimMode": "Multirotor"}
        return json.dumps(usual | {"OriginGeopoint": DEFAULT_ORIGIN, OUR_KEY: ours})

    def object_pose(name: str) -> Pose:
        return shifted(sim.vehicle.pose, -sim.player_start) if name == VEHICLE_NAME else objects.pose(name)

    return {
        "ping": lambda: True,
        "getServerVersion": lambda: VERSIONS[dialect],
        "getMinRequiredClientVersion": lambda: VERSIONS[dialect],
        "listVehicles": lambda: [VEHICLE_NAME],
        "getSettingsString": settings,
        "reset": sim.reset,
        "simPause": sim.pause,
        "simIsPaused": lambda: sim.paused,
        "simContinueForTime": sim.continue_for,
        "simContinueForFrames": lambda frames: sim.continue_for(frames * TICK_S),
        "simLoadLevel": sim.load_level,
        "testbedDrawMargin": cameras.draw_margin,
        "simPrintLogMessage": lambda text, more, _severity: print(ascii(text + more)[:500], flush=True),
        "simGetImages": cameras.images,
        "simGetImage": cameras.image,
        "simGetCameraInfo": cameras.info,
        "simSetCameraPose": cameras.set_pose,
        "simSetCameraFov": cameras.set_fov,
        "simAddDetectionFilterMeshName": cameras.add_filter,
        "simSetDetectionFilterRadius": cameras.set_radius,
        "simClearDetectionMeshNames": cameras.clear_filters,
        "simGetDetections": cameras.detections,
        "simListAssets": objects.assets,
        "simListSceneObjects": lambda pattern: matching(pattern, [VEHICLE_NAME, *objects.names()]),
        "simSpawnObject": objects.spawn,
        "simDestroyObject": objects.destroy,
        "simGetObjectPose": object_pose,
        "simSetObjectPose": objects.set_pose,
        "simGetObjectScale": objects.scale,
        "simSetObjectScale": objects.set_scale,
        "simGetSegmentationObjectID": objects.segmentation_id,
        "simSetSegmentationObjectID": objects.set_segmentation_id,
        "simSetTimeOfDay": lambda *given: sim.atmosphere.set_time(*given),
        "simEnableWeather": lambda on: sim.atmosphere.enable_weather(on),
        "simSetWeatherParameter": lambda kind, amount: sim.atmosphere.set_weather(kind, amount),
        "simSetWind": lambda wind: sim.vehicle.set_wind(wind),
        "simGetVehiclePose": lambda: sim.vehicle.own_pose(),
        "simSetVehiclePose": lambda *given: sim.vehicle.set_pose(*given),
        "simSetKinematics": lambda *given: sim.vehicle.set_kinematics(*given),
        "simGetGroundTruthKinematics": lambda: sim.vehicle.kinematics(),
        "simGetGroundTruthEnvironment": sensors.environment,
        "simGetCollisionInfo": sensors.collision,
        "getMultirotorState": sensors.state,
        "getHomeGeoPoint": sensors.home,
        "getImuData": sensors.imu,
        "getGpsData": sensors.gps,
        "getBarometerData": sensors.barometer,
        "getMagnetometerData": sensors.magnetometer,
        "enableApiControl": lambda on: sim.vehicle.enable_control(on),
        "isApiControlEnabled": lambda: sim.vehicle.api_control,
        "armDisarm": lambda armed: sim.vehicle.arm(armed),
        "cancelLastTask": lambda: sim.vehicle.cancel(),
        "takeoff": moves.takeoff,
        "land": moves.land,
        "goHome": moves.go_home,
        "hover": moves.hover,
        "moveByVelocity": moves.by_velocity(holds_z=False, in_body=False),
        "moveByVelocityZ": moves.by_velocity(holds_z=True, in_body=False),
        "moveByVelocityBodyFrame": moves.by_velocity(holds_z=False, in_body=True),
        "moveByVelocityZBodyFrame": moves.by_velocity(holds_z=True, in_body=True),
        "moveByRollPitchYawZ": moves.by_attitude(holds_z=True, yaw_is_rate=False),
        "moveByRollPitchYawrateZ": moves.by_attitude(holds_z=True, yaw_is_rate=True),
        "moveByRollPitchYawThrottle": moves.by_attitude(holds_z=False, yaw_is_rate=False),
        "moveByRollPitchYawrateThrottle": moves.by_attitude(holds_z=False, yaw_is_rate=True),
        "moveToPosition": moves.to_position,
        "moveOnPath": moves.on_path,
        "moveToZ": moves.to_z,
        "rotateToYaw": moves.to_yaw,
        "rotateByYawRate": moves.by_yaw_rate,
    }


async def serve(
    scenario: Scenario, dialect: Dialect, host: str, port: int, clock_speed: float, ready: Callable[[int], None]
) -> None:
    """Until it is cancelled. `ready` is told the port, which the system chooses if 0 is asked for."""
    cv2.setNumThreads(1)
    simulator = Simulator(scenario, clock_speed)
    with closing(Cameras(simulator, dialect)) as cameras:
        cameras.image("", 0)  # so that a missing OpenGL shows now, and no client waits for the shaders
        rpc = RpcServer(handlers(simulator, cameras, dialect), dialect, VEHICLE_NAME, simulator.catch_up)
        try:
            server = await asyncio.start_server(rpc.serve_client, host, port)
        except (OSError, UnicodeError) as error:
            raise CouldNotFinishError(f"Cannot listen on {host}:{port} ({error}). Try another --port.") from error
        with closing(server):
            ready(server.sockets[0].getsockname()[1])
            await simulator.keep_time()
