description: A car climbs a winding road through hills and goes over a crest.
seed: 1
duration_s: 60
rig: typical
world:
  kind: upland
  size_m: 540
  relief_m: 130
  light: noon
  traffic: 3
  corridor_width_m: 0
  wind: {speed_mps: 3, gust_mps: 1}
target: {kind: car, speed_mps: [8, 14]}
camera: {width: 640, height: 480, fps: 30, fov_deg: 70, mount: gimbal, latency_ms: 60}
depth: {}
range_finder: {}
tracker: {name: ossl, latency_ms: 30}
controller: {name: predictive, compensate: true, latency_ms: 10}
follow: {distance_m: 20, height_m: 6}
checks:
  follow.following: {min: 0.9}
  follow.visible: {min: 0.9}
  tracking.on_target: {min: 0.8}
