extends: airsim_night.yaml
description: Full occlusion in AirSim. Three spawned covers hide the target, and a copy of it drives just ahead.
world: {light: noon, covers_per_min: 4.5}
target: {speed_mps: [6, 9], lookalikes: 1}
checks:
  scene.mean_brightness: null
  scene.occluded_share: {min: 0.05}
