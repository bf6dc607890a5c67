description: The cheapest chase that still needs following, for hunt_planted.py.
duration_s: 6
rig: ideal
world: {kind: field, size_m: 250, traffic: 0, obstacles: false, wind: {gust_mps: 0.5}}
target: {route: [[0, -40], [0, 60]], accel_mps2: 2}
camera: {width: 160, height: 120}
tracker: {name: truth, latency_ms: 0}
controller: {rate_hz: 10, compute_ms: 0}
follow: {distance_m: 16, height_m: 8}
autopilot: {link: direct}
