description: Covers hide the car while three look-alikes are about. They differ from it in a detail, or only in where they can be.
scenarios:
  - {name: occlusion, label: detail, settings: {target.lookalikes_differ: true}}
  - {name: occlusion, label: place}
seeds: 1001-1020  # tune on seeds below 1000
settings:
  duration_s: 30
  target.lookalikes: 3
  camera: {width: 320, height: 240, fps: 15}
  autopilot.link: direct
checks: {passed: null}
