"""A simulation-in-the-loop testbed for drones that follow a target by camera."""

from testbed.envs import register_with_gymnasium

register_with_gymnasium()
