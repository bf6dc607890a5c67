extends: day_chase.yaml
description: A person. A runner stops and goes through a park, among walkers and cyclists.
world: {kind: park, size_m: 270, traffic: 14, corridor_width_m: 20, corridor_height_m: 7}
target: {kind: person, behaviour: stop_and_go, speed_mps: [1.4, 3.5], accel_mps2: 1.5, brake_mps2: 2, corner_mps2: 2}
follow: {distance_m: 10, height_m: 9}
