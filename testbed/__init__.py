"""A simulation-in-the-loop testbed for drones that follow a target by camera."""

from testbed.core.forks import forks
from testbed.core.offline import turn_telemetry_off
from testbed.envs import register_with_gymnasium

turn_telemetry_off()
forks.watch()
register_with_gymnasium()
