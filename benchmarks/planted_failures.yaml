# Failures with one planted cause each, for explain_planted.py. They were written down before `testbed explain` was.
# A case is `day_chase` with `usual`, its `with`, and its `plant`. It takes the first seed on which it passes without
# the plant and fails with it. `usual` has innocent troubles of its own, so that there are wrong answers to give.
usual:
  duration_s: 12
  world: {kind: field, size_m: 300, light: overcast, traffic: 3, wind: {speed_mps: 3, gust_mps: 1}}
  target: {speed_mps: [6, 9], accel_mps2: 3}
  camera: {width: 320, height: 240, fps: 10}
  tracker: {name: truth, latency_ms: 30}
  controller: {rate_hz: 25}
  autopilot: {link: direct}

measured:
  - {cause: delay, plant: {camera.latency_ms: 1500}}
  - {cause: delay, with: {controller.name: ibvs}, plant: {tracker.latency_ms: 700}}
  - {cause: delay, with: {camera.mount: fixed}, plant: {telemetry.latency_ms: 800}}
  - {cause: rig, with: {follow.distance_m: 30, follow.height_m: 6}, plant: {telemetry.mount_error_deg: 5}}
  - {cause: rig, with: {camera.mount: fixed, camera.pitch_deg: -35, camera.fov_deg: 100, target.accel_mps2: 1.5}, plant: {telemetry.clock_offset_ms: 450}}
  - {cause: rig, with: {follow.height_m: 8}, plant: {telemetry.position_noise_m: 9}}
  - {cause: wind, with: {airframe.drag_per_s: 0.4}, plant: {world.wind.speed_mps: 24, world.wind.gust_mps: 6}}
  - {cause: speed, with: {target.turn_share: 0, target.accel_mps2: 5}, plant: {target.speed_mps: 20}}
  - {cause: speed, with: {target.kind: cyclist, follow.distance_m: 8, follow.height_m: 9, follow.max_speed_mps: 10}, plant: {target.speed_mps: 15}}
  - {cause: obstacles, with: {world.kind: country, follow.height_m: 10, follow.distance_m: 25, target.turn_share: 1}, plant: {world.kind: forest, world.corridor_width_m: 0}}
  - {cause: covers, with: {duration_s: 20, target.behaviour: stop_and_go}, plant: {world.covers_per_min: 3, world.covers_at: [anywhere], world.cover_s: 8}}
  - {cause: fault camera_black, with: {faults: [{kind: gps_jump, at_s: 2, error_m: 1}]}, plant: {faults: [{kind: gps_jump, at_s: 2, error_m: 1}, {kind: camera_black, at_s: 4, lasts_s: 4}]}}
  - {cause: fault link_lost, with: {faults: [{kind: camera_frozen, at_s: 2, lasts_s: 0.2}]}, plant: {faults: [{kind: link_lost, at_s: 5, lasts_s: 3}, {kind: camera_frozen, at_s: 2, lasts_s: 0.2}]}}
  - {cause: fault tracker_hung, plant: {faults: [{kind: tracker_hung, at_s: 4, lasts_s: 4}]}}
  - {cause: fault gps_degraded, plant: {faults: [{kind: gps_degraded, at_s: 1, error_m: 25}]}}
  - {cause: light, with: {tracker.name: ossl, tracker.latency_ms: 30, camera.max_gain: 1, camera.max_exposure_ms: 1, target.kind: cyclist, target.speed_mps: [4, 6], duration_s: 8}, plant: {world.light: unlit}}
  - {cause: light, with: {tracker.name: ossl, tracker.latency_ms: 30, tracker.options.variant: siamfc, target.kind: person, target.speed_mps: [3, 4], follow.distance_m: 10, follow.height_m: 9, duration_s: 8}, plant: {world.light: unlit}}
  - {cause: lookalikes, with: {tracker.name: 'explain_planted:Bluest', tracker.latency_ms: 30, target.look: blue, duration_s: 8}, plant: {target.lookalikes: 2}}
  - {cause: tracker, with: {duration_s: 10, target.behaviour: evade, follow.distance_m: 30}, plant: {tracker.name: kcf, tracker.latency_ms: 30}}
  - {cause: tracker, with: {duration_s: 8, target.kind: cyclist, target.speed_mps: [4, 6]}, plant: {tracker.name: kcf, tracker.latency_ms: 30}}

tuning:
  - {cause: delay, plant: {controller.latency_ms: 1400}}
  - {cause: rig, with: {follow.distance_m: 24, follow.height_m: 8}, plant: {telemetry.mount_pitch_deg: -7}}
  - {cause: wind, with: {autopilot.parameters.MPC_TILTMAX_AIR: 25}, plant: {world.wind.speed_mps: 20}}
  - {cause: speed, with: {target.turn_share: 0.2, target.accel_mps2: 6}, plant: {target.speed_mps: 22}}
  - {cause: fault camera_frozen, plant: {faults: [{kind: camera_frozen, at_s: 3, lasts_s: 5}]}}
  - {cause: vehicle, plant: {autopilot.parameters.MPC_XY_VEL_MAX: 4}}
  - {cause: camera, plant: {camera.drop_share: 0.9, camera.fps: 3}}
