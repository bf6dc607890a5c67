description: The gate before a flight. The first 20 s of eight chases, with the full picture and MAVSDK in the loop.
scenarios: [night_chase, occlusion, fast_motion, lookalikes, storm, cheap_camera, person, gentle_slope]
seeds: 6
settings:
  duration_s: 20
checks:
  passed:
    - {min: 0.75}
    - {min: 0.9, over: suite}
  follow.following: {min: 0.9}
  follow.least_clearance_m: {min: 1, of: worst}
