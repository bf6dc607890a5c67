extends: day_chase.yaml
description: Similar objects. Eight identical cars lead the target, meet it and cross its path while it stops and goes.
world: {traffic: 6}
target: {behaviour: stop_and_go, speed_mps: [5, 10], lookalikes: 8}
