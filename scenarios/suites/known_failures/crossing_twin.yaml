# Found in drone_chase, with target.lookalikes=2, target.speed_mps=2, target.behaviour=cruise. 6 of 10 checks failed:
#   follow.success, tracking.final_loss_s, follow.range_rmse_m, follow.height_rmse_m, follow.following,
#   tracking.on_target.
# First broken link: box. The box was off the target from 1.8 s. The estimate was then 7.2 m wrong.
# The likeliest cause is the look-alikes (target.lookalikes=2): with no look-alikes, 3 of 3 nudged flights pass, against
#   0 of 4 as it was, and it also passes with true boxes.
# It is fair, since it was passed by the testbed's follower with true boxes.
description: The tracker goes off with a drone that looks like the target and crosses in front of it.
seed: 798381
duration_s: 7.0
rig: ideal
world:
  kind: field
  traffic: 0
  obstacles: false
target:
  kind: drone
  speed_mps: [2.0, 2.0]
  corner_mps2: 3.0
  turn_share: 0.75
  lookalikes: 2
  altitude_m: 16.0
camera:
  width: 320
  height: 240
  fps: 10.0
tracker:
  latency_ms: 30.0
controller:
  rate_hz: 25.0
follow:
  distance_m: 10.0
  height_m: 5.0
autopilot:
  link: direct
