description: The baseline. A car turns through a sunlit town among traffic, seen from a gimbal.
seed: 1
duration_s: 60
world: {kind: town, light: noon, traffic: 12, wind: {speed_mps: 2, gust_mps: 0.5}}
target: {kind: car, speed_mps: [6, 12], turn_share: 0.75}
camera: {width: 640, height: 480, fps: 30, fov_deg: 70, mount: gimbal, latency_ms: 60}
tracker: {name: ossl, latency_ms: 30}
controller: {name: predictive, compensate: true, latency_ms: 10}
follow: {distance_m: 15, height_m: 12}
checks:
  follow.following: {min: 0.9}
  tracking.on_target: {min: 0.8}
