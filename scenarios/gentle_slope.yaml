extends: day_chase.yaml
description: A slope. A car climbs an open road, and the drone has a range finder to climb with it.
world: {kind: upland, size_m: 540, relief_m: 70, traffic: 3}
range_finder: {}
