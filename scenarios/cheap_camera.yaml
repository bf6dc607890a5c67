extends: day_chase.yaml
description: A poor camera. A cyclist seen through a fixed, shaking, badly calibrated rolling-shutter lens that drops frames.
world: {kind: park, size_m: 360, corridor_width_m: 26, corridor_height_m: 7}
target: {kind: cyclist, speed_mps: [3, 6], accel_mps2: 1, brake_mps2: 2, corner_mps2: 2}
camera: {mount: fixed, pitch_deg: -32, fov_deg: 76, distortion_k1: -0.1, readout_ms: 25, vibration_deg: 0.25, drop_share: 0.1, latency_ms: 120}
telemetry: {clock_offset_ms: 15, mount_error_deg: 1.5, focal_error: 0.03}
follow: {distance_m: 12, height_m: 9}
