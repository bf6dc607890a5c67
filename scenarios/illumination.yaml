extends: day_chase.yaml
description: Illumination variation. A low sun throws glare, and long shadows from woods across a country road.
world: {kind: country, light: afternoon, traffic: 6}
target: {speed_mps: [7, 11], turn_share: 0.5}
