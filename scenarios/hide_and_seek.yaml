description: Long hiding. A runner among others goes behind buildings and under roofs, and stops or turns round there.
seed: 1
duration_s: 60
rig: typical
world:
  kind: campus
  size_m: 280
  light: overcast
  traffic: 12
  covers_per_min: 2
  covers_at: [stop, turn]
  cover_s: [4, 8]
  wind: {speed_mps: 2, gust_mps: 0.5}
target: {kind: person, behaviour: dodge, speed_mps: [2.5, 4], accel_mps2: 1.5, brake_mps2: 2, corner_mps2: 2, turn_share: 0.9}
camera: {width: 640, height: 480, fps: 30, fov_deg: 70, mount: gimbal, latency_ms: 60}
depth: {}
range_finder: {}
tracker: {name: ossl, latency_ms: 30}
controller: {name: predictive, compensate: true, latency_ms: 10}
follow: {distance_m: 10, height_m: 6}
checks:
  follow.following: {min: 0.9}
  follow.visible: {min: 0.7}
  tracking.on_target: {min: 0.8}
