description: What hunts found in our own stack, with a small picture. It fails until each is mended.
seeds: own
scenarios:
  - known_failures/brakes_under_cover.yaml
  - known_failures/roof_without_depth.yaml
  - known_failures/rocking_at_dusk.yaml
  - known_failures/overrun_at_dusk.yaml
  - known_failures/crossing_twin.yaml
