extends: day_chase.yaml
description: No first box. The drone is given a picture of a car, and has to find it among the traffic.
start: search
