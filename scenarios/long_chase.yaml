extends: day_chase.yaml
description: Endurance. Ten minutes through a large town, with stops, look-alikes and a cover every minute.
duration_s: 600
world: {light: afternoon, size_m: 800, covers_per_min: 1}
target: {behaviour: stop_and_go, speed_mps: [6, 11], turn_share: 0.5, lookalikes: 2}
