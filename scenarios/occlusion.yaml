extends: day_chase.yaml
description: Full occlusion. Bridges and tree tunnels hide the car six times, and an identical car drives just ahead.
world: {light: overcast, covers_per_min: 6}
target: {speed_mps: [6, 9], turn_share: 0.3, lookalikes: 1}
