name: night_chase
description: Low light. A car turns through a town at night, and over a third of its route has no street lamp.
seed: 1
duration_s: 2.0
world:
  kind: town
  light: night
  weather: clear
  wind: {speed_mps: 2.0, from_deg: 270.0, gust_mps: 0.5}
  traffic: 12
  size_m: 250.0
  unlit_share: 0.38
  covers_per_min: 0.0
  corridor_width_m: 36.0
  corridor_height_m: 9.0
target:
  kind: car
  look: random
  behaviour: cruise
  speed_mps: [6.0, 12.0]
  accel_mps2: 2.0
  brake_mps2: 3.0
  corner_mps2: 4.0
  turn_share: 0.75
  lookalikes: 0
  altitude_m: 0.0
camera:
  width: 320
  height: 240
  fps: 15.0
  fov_deg: 70.0
  mount: gimbal
  pitch_deg: -30.0
  gimbal_pitch_deg: [-90.0, 20.0]
  gimbal_yaw_deg: 90.0
  gimbal_rate_dps: 120.0
  latency_ms: 60.0
  max_exposure_ms: 16.0
  max_gain: 32.0
  readout_ms: 0.0
  distortion_k1: 0.0
  vibration_deg: 0.03
  drop_share: 0.0
tracker:
  name: ossl
  latency_ms: 30.0
  options: {}
controller:
  name: predictive
  compensate: true
  latency_ms: 10.0
  rate_hz: 25.0
  options: {}
follow: {distance_m: 15.0, height_m: 12.0, max_height_m: 120.0, max_radius_m: 3000.0}
telemetry: {latency_ms: 20.0, position_noise_m: 0.15, velocity_noise_mps: 0.05, attitude_noise_deg: 0.15, clock_offset_ms: 0.0, mount_error_deg: 0.0, focal_error: 0.0}
airframe:
  mass_kg: 1.5
  inertia_kgm2: [0.029, 0.029, 0.055]
  thrust_to_weight: 2.0
  motor_lag_ms: 30.0
  drag_per_s: 0.15
renderer:
  backend: embedded
  samples: 1
  airsim:
    host: 127.0.0.1
    port: 41451
    dialect: auto
    timeout_s: 15.0
    camera: front_center
    level: auto
    light: sun
    truth: auto
    distractors: []
    occluders: []
autopilot:
  backend: embedded
  link: mavsdk
  parameters: {}
  start: isolated
  instance: 0
faults: []
checks:
  follow.following: {min: 0.9}
  tracking.on_target: {min: 0.8}
  scene.mean_brightness: {max: 40.0}
