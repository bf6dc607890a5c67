description: What delay costs. Both followers chase a fast car, with 50 to 650 ms from exposure to controller.
scenarios: [fast_motion]
seeds: 5
controllers: [predictive, ibvs]
settings:
  duration_s: 20
  camera: {width: 320, height: 240, fps: 15}
  autopilot.link: direct
matrix:
  camera.latency_ms: [10, 160, 310, 460, 610]  # the tracker and the link add 40
checks: {passed: null}
