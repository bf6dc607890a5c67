extends: fast_motion.yaml
description: Fast motion in AirSim. The target reaches 18 m/s and brakes hard for corners, seen by a fixed camera.
duration_s: 40
world: {traffic: 0}
target:
  kind: sedan
  # North and east of the player start. `testbed airsim check` tells whether they are clear in your level.
  route: [[0, -100], [0, 100], [-100, 100], [-100, -100], [0, -100]]
renderer: {backend: airsim}
