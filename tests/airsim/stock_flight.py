"""Run by a stock client's own Python: takes off, moves, fetches pictures, and prints what it found as JSON."""

import importlib
import json
import sys

import numpy as np

airsim = importlib.import_module(sys.argv[1])
client = airsim.MultirotorClient("127.0.0.1", int(sys.argv[2]), 120)
client.confirmConnection()
client.enableApiControl(True)
client.armDisarm(True)
client.takeoffAsync().join()
heights = [client.getMultirotorState().kinematics_estimated.position.z_val]
client.moveToPositionAsync(2, -1, -20, 5).join()
client.hoverAsync().join()
client.simSetCameraPose("0", airsim.Pose(airsim.Vector3r(), airsim.Quaternionr(0, -(0.5**0.5), 0, 0.5**0.5)))
place = client.simGetVehiclePose().position
client.simSpawnObject("Mark", "1M_Cube", airsim.Pose(place + airsim.Vector3r(0, 0, 5.5)), airsim.Vector3r(1, 1, 1))
client.simSetSegmentationObjectID("Mark", 42)
kinds = airsim.ImageType
scene, depth, labels = client.simGetImages(
    [airsim.ImageRequest("0", kind, kind == kinds.DepthPlanar, False) for kind in (0, kinds.DepthPlanar, 5)]
)
middle = scene.height // 2, scene.width // 2
found = {
    "take_off_z": heights[0],
    "position": [place.x_val, place.y_val, place.z_val],
    "size": [scene.width, scene.height, len(scene.image_data_uint8)],
    "depth_m": float(airsim.get_pfm_array(depth)[middle]),
    "label": np.frombuffer(labels.image_data_uint8, np.uint8).reshape(labels.height, -1, 3)[middle].tolist(),
    "png": list(client.simGetImage("0", kinds.Scene)[1:4]),
    "latitude": client.getGpsData().gnss.geo_point.latitude,
}
print(json.dumps(found))
