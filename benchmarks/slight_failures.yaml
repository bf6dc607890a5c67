# Small troubles, for `explain_planted.py --list slight`. Few of them would fail the usual checks. So a case takes the
# first seed on which its plant adds a third to the range error, and is held to a bound halfway between the two errors.
# Otherwise they are like those of planted_failures.yaml, and have its `usual`.
slight:
  - {cause: rig, with: {follow.distance_m: 24, follow.height_m: 8, telemetry.mount_error_deg: 0}, plant: {telemetry.mount_error_deg: 3}}
  - {cause: rig, with: {rig: ideal, target.speed_mps: [6, 12]}, plant: {telemetry.mount_error_deg: -3}}
  - {cause: rig, with: {camera.mount: fixed, camera.pitch_deg: -35, camera.fov_deg: 90, target.accel_mps2: 1.5, telemetry.clock_offset_ms: 0}, plant: {telemetry.clock_offset_ms: 120}}
  - {cause: rig, with: {rig: ideal}, plant: {telemetry.height_drift_m: 4}}
  - {cause: delay, with: {target.speed_mps: [6, 12]}, plant: {camera.latency_ms: 350}}
  - {cause: delay, with: {controller.name: ibvs}, plant: {tracker.latency_ms: 250}}
  - {cause: delay, with: {controller.compensate: false}, plant: {camera.latency_ms: 200}}
  - {cause: delay, plant: {controller.rate_hz: 2}}
  - {cause: wind, with: {airframe.drag_per_s: 0.3}, plant: {world.wind.speed_mps: 9, world.wind.gust_mps: 4}}
  - {cause: speed, with: {target.turn_share: 0.2}, plant: {target.speed_mps: 13.5}}
  - {cause: speed, with: {target.kind: cyclist, target.speed_mps: 4, follow.distance_m: 10, follow.height_m: 9}, plant: {target.speed_mps: 10}}
  - {cause: manoeuvres, plant: {events: [{at_s: 5, target: turn_round}]}}
  - {cause: vehicle, plant: {follow.max_accel_mps2: 2.5}}
  - {cause: camera, plant: {camera.drop_share: 0.7}}
  - {cause: fault camera_frozen, plant: {faults: [{kind: camera_frozen, at_s: 2, lasts_s: 1.2}]}}
  - {cause: fault link_lost, plant: {faults: [{kind: link_lost, at_s: 5, lasts_s: 1}]}}
