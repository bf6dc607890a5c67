"""Where a target that has gone out of sight may be."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from testbed.controllers.estimation.motion import Belief, mean_at
from testbed.core.geometry import Array

DOUBTFUL_S = 0.3  # just before a loss, boxes cling to the part that still shows
CHORD_S, CARRIED_CHANGE = 0.7, 0.3
# While the target is hidden, a look-alike is often in plain view. So for this long, a box must lie within some target
# sizes of the estimate, plus some more for each second.
HIDDEN_FOR_S, HIDDEN_REACH, HIDDEN_REACH_PER_S = 3.5, 1.0, 0.55
STEADY_MPS2 = 1.2  # a target that was last seen accelerating harder may be that much further from the estimate


@dataclass(frozen=True)
class Fix:
    """The estimate just after a box was believed."""

    belief: Belief
    extent_m: Array  # the box's width and height, at the target's depth
    residual_m: Array  # from the estimate to the ray through the box
    errors: Array  # of the rig and of the ground's height, as they were then thought to be


def last_sure(fixes: deque[Fix], earlier_s: float = 0.0) -> Fix:
    """The last one before the boxes became doubtful, or the one from that much earlier."""
    wanted_s = fixes[-1].belief.t_s - DOUBTFUL_S - earlier_s
    return min(fixes, key=lambda fix: abs(wanted_s - fix.belief.t_s))


def discount_last(fixes: deque[Fix]) -> float:
    """Coast on the last second's mean velocity: the filter's own is too quick to trust for long.

    Returns by how much the target was accelerating harder than is steady.
    """
    last_s = fixes[-1].belief.t_s
    recent, earlier, earliest = (last_sure(fixes, step * CHORD_S) for step in range(3))
    if earliest is earlier or earlier is recent:  # too little history for that, or for the filter's own to be sure
        last, trust = fixes.pop(), min((last_s - earliest.belief.t_s) / CHORD_S / 2, 1.0)
        fixes.append(replace(last, belief=replace(last.belief, mean=last.belief.mean * ((1,), (trust,), (0,)))))
        return 0.0
    before, velocity = (
        (b.belief.position - a.belief.position) / (b.belief.t_s - a.belief.t_s)
        for a, b in ((earliest, earlier), (earlier, recent))
    )
    while fixes.pop() is not recent:
        pass
    mean = np.array((recent.belief.position, velocity + CARRIED_CHANGE * (velocity - before), (0, 0, 0)))
    fixes.append(replace(recent, belief=replace(recent.belief, mean=mean)))
    return max(0.0, math.dist(before, velocity) / CHORD_S - STEADY_MPS2)


def too_far(last: Belief, position: Array, t_s: float, size_m: float, manoeuvre_mps2: float) -> bool:
    """For a hidden target to have got there."""
    hidden_s = t_s - last.t_s
    reach_m = (
        size_m * (HIDDEN_REACH + HIDDEN_REACH_PER_S * hidden_s) + manoeuvre_mps2 * (hidden_s + DOUBTFUL_S) ** 2 / 2
    )
    expected, velocity, _ = mean_at(last, t_s)
    (north, east, _), speed = position - expected, math.hypot(velocity[0], velocity[1], 1)
    aside_m = (north * velocity[1] - east * velocity[0]) / speed  # counts again: other lanes, parked cars
    return hidden_s < HIDDEN_FOR_S and math.hypot(north, east, aside_m) > reach_m
