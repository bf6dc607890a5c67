# Found in fast_motion, with world.light=dusk, target.lookalikes=2, target.speed_mps=11.1, target.behaviour=stop_and_go.
#   4 of 10 checks failed: follow.success, tracking.final_loss_s, follow.range_rmse_m, follow.following.
# First broken link: unclear. The camera pointed 37 degrees from the target. The record does not say whether it was told
#   to, or could not do otherwise.
# The likeliest cause is the darkness (world.light=dusk): with noon light, 3 of 3 nudged flights pass, against 0 of 4 as
#   it was, and it also passes with true boxes.
# It is fair, since it was passed by the testbed's follower with true boxes.
description: At dusk a drone with a fixed camera rocks to and fro, and loses a car that stops.
seed: 798381
duration_s: 20.0
rig: typical
world:
  kind: field
  light: dusk
  wind:
    speed_mps: 3.0
    gust_mps: 1.5
  traffic: 4
  size_m: 640.0
  obstacles: false
  corridor_width_m: 50.0
target:
  behaviour: stop_and_go
  speed_mps: [11.1, 11.1]
  brake_mps2: 4.0
  lookalikes: 2
camera:
  width: 320
  height: 240
  fps: 10.0
  fov_deg: 90.0
  mount: fixed
  pitch_deg: -22.0
  vibration_deg: 0.08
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
