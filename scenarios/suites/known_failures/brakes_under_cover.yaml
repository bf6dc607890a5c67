# Found in day_chase, with world.covers_per_min=3, target.behaviour=evade. 5 of 10 checks failed: follow.success,
#   tracking.final_loss_s, follow.range_rmse_m, follow.following, tracking.on_target.
# First broken link: box. The target had no box from 6.3 s, while something hid it. The estimate was then 8.4 m wrong.
# The likeliest cause is the covers (world.covers_per_min=3): with no covers, 3 of 3 nudged flights pass, against 0 of 4
#   as it was, and it also passes with a slower target or a steady target.
# It is fair, since it was passed by a pilot that is given the truth.
description: A car brakes under a cover. The estimator refuses it when it comes out, as it would a look-alike.
seed: 223723
duration_s: 20.0
rig: ideal
world:
  traffic: 0
  obstacles: false
  covers_per_min: 3.0
target:
  behaviour: evade
  turn_share: 0.75
camera:
  width: 320
  height: 240
  fps: 10.0
tracker:
  latency_ms: 30.0
controller:
  rate_hz: 25.0
autopilot:
  link: direct
