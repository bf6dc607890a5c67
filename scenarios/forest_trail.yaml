description: Under trees. A cyclist rides a winding trail 2.5 m wide, between trunks and under low branches.
seed: 1
duration_s: 60
rig: typical
world: {kind: forest, area_per_tree_m2: 25, light: noon, traffic: 0, wind: {speed_mps: 1, gust_mps: 0.3}}
target: {kind: cyclist, speed_mps: [3, 7], accel_mps2: 1.5, brake_mps2: 2.5, corner_mps2: 3, turn_share: 0.5}
camera: {width: 640, height: 480, fps: 30, fov_deg: 70, mount: gimbal, latency_ms: 60}
depth: {}
range_finder: {}
tracker: {name: ossl, latency_ms: 30}
controller: {name: predictive, compensate: true, latency_ms: 10}
follow: {distance_m: 6, height_m: 2}
checks:
  follow.following: {min: 0.9}
  follow.visible: {min: 0.85}
  follow.least_clearance_m: {min: 0.2}  # the usual 1 m does not fit: the middle of the trail leaves 0.9 m each side
  tracking.on_target: {min: 0.8}
