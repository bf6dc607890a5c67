extends: day_chase.yaml
description: Darkness. A pickup on a country road with no light but the moon and its own lamps.
world: {kind: country, light: unlit, traffic: 6}
target: {kind: pickup, speed_mps: [7, 11], turn_share: 0.5}
checks:
  scene.mean_brightness: {max: 25}
