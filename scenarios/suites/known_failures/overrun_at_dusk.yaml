# Found in fast_motion, with world.light=dusk, world.wind.gust_mps=1.26, world.wind.from_deg=109, world.traffic=2 and 5
#   more. 3 of 10 checks failed: follow.success, follow.range_rmse_m, follow.following.
# First broken link: command. The vehicle flew as it was asked to, and at 17.6 s it was 12.6 m too close. The command
#   was at a limit of speed or acceleration.
# The likeliest cause is the darkness (world.light=dusk): with noon light, 5 of 5 nudged flights pass, against 2 of 6 as
#   it was, and it also passes with a better camera.
# It is fair, since it was passed by the testbed's follower with true boxes.
description: At dusk a drone with a fixed camera brakes too gently for a car that stops.
seed: 271633
duration_s: 20.0
rig: typical
world:
  kind: field
  light: dusk
  wind:
    speed_mps: 3.0
    from_deg: 109.0
    gust_mps: 1.26
  traffic: 2
  size_m: 640.0
  corridor_width_m: 50.0
target:
  behaviour: stop_and_go
  speed_mps: [13.6, 13.6]
  brake_mps2: 4.0
  lookalikes: 2
camera:
  width: 320
  height: 240
  fps: 10.0
  fov_deg: 90.0
  mount: fixed
  pitch_deg: -22.0
  latency_ms: 96.0
  vibration_deg: 0.08
  drop_share: 0.016
tracker:
  latency_ms: 30.0
controller:
  rate_hz: 25.0
follow:
  distance_m: 25.0
  height_m: 14.0
autopilot:
  link: direct
  parameters:
    MPC_XY_VEL_MAX: 22.0
