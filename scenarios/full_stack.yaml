# testbed airsim serve full_stack            the pictures
# testbed hil serve                          on the board
# testbed run full_stack --hil HOST:PORT     with $PX4_BIN naming PX4 SITL
extends: night_chase.yaml
description: The night chase with pictures over AirSim's API and real PX4 through MAVSDK. Add --hil for the board.
renderer: {backend: airsim}
autopilot: {backend: px4}
