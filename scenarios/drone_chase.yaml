extends: day_chase.yaml
description: A flying target. Another drone swerves and climbs over fields, and only its size gives its range.
world: {kind: field, traffic: 2}
target: {kind: drone, altitude_m: 16, behaviour: evade, speed_mps: [4, 8], corner_mps2: 3}
follow: {distance_m: 10, height_m: 5}
