# Found in cheap_camera, with world.wind.speed_mps=0.5, world.traffic=9, world.covers_per_min=3, target.speed_mps=2.62.
#   1 of 10 checks failed: follow.least_clearance_m.
# The likeliest cause is the covers (world.covers_per_min=4): with no covers, 3 of 3 nudged flights pass, against 0 of 4
#   as it was.
# It is fair, since it was passed by a pilot that is given the truth.
description: A drone with no depth camera, 9 m up, passes within a metre of the roof of a cover.
seed: 981680
duration_s: 15.0
rig: ideal
world:
  kind: park
  wind:
    speed_mps: 0.5
    gust_mps: 0.5
  traffic: 9
  size_m: 360.0
  obstacles: false
  covers_per_min: 4.0
  corridor_width_m: 26.0
  corridor_height_m: 7.0
target:
  kind: cyclist
  speed_mps: [2.62, 2.62]
  accel_mps2: 1.0
  brake_mps2: 2.0
  corner_mps2: 2.0
  turn_share: 0.75
camera:
  width: 320
  height: 240
  fps: 10.0
  fov_deg: 76.0
  mount: fixed
  pitch_deg: -32.0
  latency_ms: 120.0
  readout_ms: 25.0
  distortion_k1: -0.1
  vibration_deg: 0.25
  drop_share: 0.1
tracker:
  latency_ms: 30.0
controller:
  rate_hz: 25.0
follow:
  distance_m: 12.0
  height_m: 9.0
telemetry:
  clock_offset_ms: 15.0
  mount_error_deg: 1.5
  focal_error: 0.03
autopilot:
  link: direct
