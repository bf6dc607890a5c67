"""A simulation-in-the-loop testbed for drones that follow a target by camera."""

from importlib.util import find_spec

if find_spec("gymnasium"):  # a board's light install has none
    import gymnasium

    gymnasium.register("testbed/Chase-v0", "testbed.envs.chase:ChaseEnv")
