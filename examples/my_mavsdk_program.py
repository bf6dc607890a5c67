"""A whole stack as a program that speaks MAVLink, as it would on the drone. It needs MAVSDK 4 and OpenCV.

testbed run day_chase --stack mavlink --launch "python examples/my_mavsdk_program.py"
"""

import json
import math
import os
import time
from pathlib import Path

import cv2
from follow_me import FollowMe
from mavsdk import ComponentType, Configuration, Mavsdk
from mavsdk.plugins.gimbal import ControlMode, Gimbal, GimbalMode, SendMode
from mavsdk.plugins.offboard import Offboard, VelocityNedYaw
from mavsdk.plugins.telemetry import Telemetry

mission = json.loads(Path(os.environ["TESTBED_MISSION"]).read_text())
follow_me = FollowMe(mission["distance_m"], mission["height_m"], mission["camera"]["focal_px"], mission["first_box"])

sdk = Mavsdk(Configuration.create_with_component_type(ComponentType.COMPANION_COMPUTER))
sdk.add_any_connection(os.environ["TESTBED_MAVLINK"])
vehicle = sdk.first_autopilot(10)
telemetry, offboard, gimbal = Telemetry(vehicle), Offboard(vehicle), Gimbal(vehicle)
while not telemetry.health_all_ok() or (mission["gimbal"] and not gimbal.gimbal_list().gimbals):
    time.sleep(0.1)
if mission["gimbal"]:
    gimbal.take_control(1, ControlMode.PRIMARY)

camera = cv2.VideoCapture(os.environ["TESTBED_VIDEO"])
follow_me.find(camera.read()[1])
offboard.set_velocity_ned(VelocityNedYaw(0, 0, 0, telemetry.attitude_euler().yaw_deg))
offboard.start()  # the chase starts now

while True:
    asked_s = time.monotonic()
    if not camera.grab():
        break
    if time.monotonic() - asked_s < 0.005:  # it was waiting, so there may be a newer one
        continue
    box = follow_me.find(camera.retrieve()[1])
    at = telemetry.position_velocity_ned().position
    pointing = gimbal.get_attitude(1).euler_angle_north if mission["gimbal"] else telemetry.attitude_euler()
    angles = math.radians(pointing.pitch_deg + mission["mount_deg"][1]), math.radians(pointing.yaw_deg)
    velocity, pitch, yaw = follow_me.steer(time.monotonic(), box, (at.north_m, at.east_m, at.down_m), *angles)
    offboard.set_velocity_ned(VelocityNedYaw(*velocity, math.degrees(yaw)))
    if mission["gimbal"]:
        gimbal.set_angles(1, 0, math.degrees(pitch), math.degrees(yaw), GimbalMode.YAW_LOCK, SendMode.STREAM)
