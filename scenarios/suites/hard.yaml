description: Worlds that do not cooperate. Hills, a forest, streets and long hiding, each for a minute.
scenarios: [hill_climb, forest_trail, street_canyon, hide_and_seek]
seeds: 20
checks:
  passed: {min: 0.9}
