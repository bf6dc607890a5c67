extends: day_chase.yaml
description: Low light in AirSim. A car-sized target follows waypoints through your level at midnight.
duration_s: 40
world: {light: night, traffic: 0}
target:
  kind: sedan
  speed_mps: [5, 9]
  # North and east of the player start. `testbed airsim check` tells whether they are clear in your level.
  route: [[0, 0], [0, 80], [-70, 80], [-70, -40], [0, -40], [0, 0]]
renderer: {backend: airsim}
checks:
  scene.mean_brightness: {max: 40}
