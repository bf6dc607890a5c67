description: Built-in trackers in closed loop, at 10 frames a second and each charged 30 ms. NanoTrack and ViT need $TESTBED_MODELS.
scenarios: [day_chase, occlusion, fast_motion, low_resolution, viewpoint, lookalikes, person, night_chase]
seeds: 5-7  # none of these was tuned on
trackers:
  - ossl
  - {name: ossl, label: siamfc, settings: {tracker.options.variant: siamfc}}
  - {name: ossl, label: subspace, settings: {tracker.options.variant: subspace}}
  - {name: ossl, label: paper, settings: {tracker.options.variant: paper}}
  - nanotrack
  - vit
  - csrt
  - kcf
settings:
  duration_s: 15
  camera.fps: 10
  tracker.latency_ms: 30
  autopilot.link: direct
checks: {passed: null}
