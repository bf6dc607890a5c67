"""As such programs are usually written. It flies east and up, and prints what it is told."""

import json
import math
import os
import sys
import time
from pathlib import Path

os.environ["MAVLINK20"] = "1"
import av
from pymavlink import mavutil

mav, mission = mavutil.mavlink, json.loads(Path(os.environ["TESTBED_MISSION"]).read_text())
link = mavutil.mavlink_connection(os.environ["TESTBED_PYMAVLINK"], dialect="common")
link.wait_heartbeat()
vehicle = link.target_system, link.target_component
link.arducopter_arm()
link.motors_armed_wait()
link.mav.command_long_send(*vehicle, mav.MAV_CMD_NAV_TAKEOFF, 0, 0, 0, 0, 0, 0, 0, 10)
if "orbit" in sys.argv:
    link.mav.command_long_send(*vehicle, mav.MAV_CMD_DO_ORBIT, 0, *[0] * 7)
start = link.recv_match(type="LOCAL_POSITION_NED", blocking=True)
print(json.dumps({"start": [start.x, start.y, start.z], "mission": mission}))
for count, frame in enumerate(av.open(os.environ["TESTBED_VIDEO"]).decode(video=0)):
    while link.recv_match():
        pass
    link.mav.debug_float_array_send(count, b"box", 0, [*(mission["first_box"] or [0] * 4), *[0] * 54])
    link.mav.set_position_target_local_ned_send(
        0, *vehicle, 1, 0b100111000111, 0, 0, 0, 0, 3, -1, 0, 0, 0, math.pi / 2, 0
    )
    link.mav.command_long_send(
        *vehicle, mav.MAV_CMD_DO_GIMBAL_MANAGER_PITCHYAW, 0, 10, 90, math.nan, math.nan, 16, 0, 0
    )
    if link.flightmode != "OFFBOARD":
        link.set_mode("OFFBOARD")
    if "freeze" in sys.argv:
        time.sleep(600)
    told = {name: link.messages[name].to_dict() for name in link.messages if name.endswith(("_NED", "TUDE", "N_INT"))}
    print(json.dumps(told | {"size": [frame.width, frame.height]}))
