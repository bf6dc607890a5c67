extends: day_chase.yaml
description: Low light. A car turns through a town at night, and over a third of its route has no street lamp.
world: {light: night, unlit_share: 0.38}
checks:
  scene.mean_brightness: {max: 40}
