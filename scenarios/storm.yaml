extends: day_chase.yaml
description: Weather. Rain and strong gusts at dusk, while the car swerves and changes speed.
world: {light: dusk, weather: rain, wind: {speed_mps: 8, gust_mps: 2.5}}
target: {behaviour: evade, speed_mps: [4, 11]}
camera: {vibration_deg: 0.1}
