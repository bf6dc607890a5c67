extends: day_chase.yaml
description: Weather. A truck on a highway in fog, passing under two overpasses.
world: {kind: highway, size_m: 700, light: overcast, weather: fog, covers_per_min: 2, corridor_width_m: 45}
target: {kind: truck, speed_mps: [12, 16], accel_mps2: 1.2}
follow: {distance_m: 22, height_m: 15}
autopilot: {parameters: {MPC_XY_VEL_MAX: 20}}
