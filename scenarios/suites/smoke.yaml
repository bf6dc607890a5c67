description: Does the whole loop still work? Three short chases with a small picture. Too few to compare.
scenarios: [day_chase, night_chase, fast_motion]
seeds: 2
settings:
  duration_s: 8
  camera: {width: 320, height: 240, fps: 15}
