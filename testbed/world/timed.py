"""The journey of a target that is at given places at given times."""

import numpy as np
from scipy.interpolate import Akima1DInterpolator, PchipInterpolator

from testbed.core.geometry import Array
from testbed.world.routes import PATH_STEP_M, SAMPLE_S, Path, distances, evenly


def timed_journey(waypoints: Array, times_s: Array, samples: int) -> tuple[Path, Array]:
    """A smooth path through them, and how far along it the target is at each sample. It waits at both ends."""
    chords_m = distances(np.ascontiguousarray(waypoints))
    moved = np.diff(chords_m, prepend=-1) > 0
    fine_m = np.union1d(np.arange(0, chords_m[-1], PATH_STEP_M), chords_m)
    if moved.sum() > 2:
        line = Akima1DInterpolator(chords_m[moved], waypoints[moved])(fine_m)
    else:
        line = PchipInterpolator(chords_m[moved], waypoints[moved])(fine_m)
    along_m = np.interp(chords_m, fine_m, distances(line))
    line = np.vstack((line, line[-1] + (line[-1] - line[-1 - min(4, len(line) - 1)])))  # `evenly` may stop short
    travelled_m = PchipInterpolator(times_s, along_m)((np.arange(samples) * SAMPLE_S).clip(times_s[0], times_s[-1]))
    return Path.exactly(evenly(line)), travelled_m
