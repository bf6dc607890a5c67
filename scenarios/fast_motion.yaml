extends: day_chase.yaml
description: Fast motion. A car reaches 18 m/s and brakes hard for corners, in gusts, seen by a fixed camera.
world: {kind: field, size_m: 640, traffic: 4, corridor_width_m: 50, wind: {speed_mps: 3, gust_mps: 1.5}}
target: {speed_mps: [10, 18], accel_mps2: 2, brake_mps2: 4, corner_mps2: 4, turn_share: 0.6}
camera: {mount: fixed, pitch_deg: -22, fov_deg: 90, vibration_deg: 0.08}
follow: {distance_m: 25, height_m: 14}
autopilot: {parameters: {MPC_XY_VEL_MAX: 22}}
