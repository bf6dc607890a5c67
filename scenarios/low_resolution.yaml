extends: day_chase.yaml
description: Low resolution. From 60 m behind and 45 m up, the car covers under 400 pixels.
world: {corridor_width_m: 80, corridor_height_m: 15}
follow: {distance_m: 60, height_m: 45}
