description: Between buildings. A car takes corners among tall fronts, and passes under signals, wires and bridges.
seed: 1
duration_s: 60
rig: typical
world: {kind: city, light: noon, traffic: 10, wind: {speed_mps: 2, gust_mps: 0.5}}
target: {kind: car, speed_mps: [5, 10], turn_share: 0.75}
camera: {width: 640, height: 480, fps: 30, fov_deg: 70, mount: gimbal, latency_ms: 60}
depth: {}
range_finder: {}
tracker: {name: ossl, latency_ms: 30}
controller: {name: predictive, compensate: true, latency_ms: 10}
follow: {distance_m: 12, height_m: 6}
checks:
  follow.following: {min: 0.9}
  follow.visible: {min: 0.85}
  tracking.on_target: {min: 0.8}
