extends: day_chase.yaml
description: Viewpoint change. A van makes U-turns and drives back at the drone, showing every side.
target: {kind: van, behaviour: u_turn, speed_mps: [5, 8]}
