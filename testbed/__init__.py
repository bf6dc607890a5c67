"""A simulation-in-the-loop testbed for drones that follow a target by camera."""
