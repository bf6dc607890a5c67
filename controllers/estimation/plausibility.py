"""Whether a box can be the target at all. A tracker that has lost it often goes on giving boxes."""

import math

from testbed.tracker.types import Box

LEARNT_IN_S = 2.0
GIVEN_UP_AFTER_S = 0.4
MOVING_MPS = 1.0
CARRIED_BY, SCENERY_AFTER = 0.1, 4  # a clear difference in `Flow.carried`, and how many pairs of pictures must show it


class Plausibility:
    def __init__(self, fastest_mps: float) -> None:
        self._fastest_mps = fastest_mps
        self._first_s = self._doubted_since_s = self._changed_s = math.inf
        self._box: Box | None = None
        self._impossible = self._stuck = self._on_scenery = False
        self._suspicion = 0.0

    @property
    def given_up(self) -> bool:
        """The boxes have for a while been of something that the target cannot be."""
        return self._impossible or self._stuck or self._on_scenery

    @property
    def suspect(self) -> bool:
        return self.given_up or self._suspicion > 1

    def admits(self, t_s: float, sized: bool, speed_mps: float) -> bool:
        """`sized` says that a thing of the target's size could stand on the ground there."""
        self._first_s = min(self._first_s, t_s)
        possible = (sized or t_s - self._first_s < LEARNT_IN_S) and speed_mps <= self._fastest_mps
        self._doubted_since_s = math.inf if possible else min(self._doubted_since_s, t_s)
        self._impossible |= t_s - self._doubted_since_s >= GIVEN_UP_AFTER_S
        return possible

    def believed(self, t_s: float, box: Box, speed_mps: float) -> None:
        """A box that repeats to a fraction of a pixel would pass for a target that keeps pace with the drone."""
        if box != self._box or all(each == round(each) for each in box):
            self._box, self._changed_s, self._stuck = box, t_s, False
        self._stuck |= t_s - self._changed_s >= GIVEN_UP_AFTER_S and speed_mps > MOVING_MPS
        self._impossible = False

    def add_contents(self, carried: float | None) -> None:
        """A box that moves over the ground and leaves its contents behind is on no target.

        Once the drone has stopped, such a box looks like a target at rest. So only one that is seen to carry something
        along takes the verdict back.
        """
        if carried is None:
            return
        if carried > CARRIED_BY:
            self._suspicion = max(self._suspicion - SCENERY_AFTER / 2, 0.0)
        elif carried < 0:
            self._suspicion = min(self._suspicion + (1 if carried < -CARRIED_BY else 0.5), SCENERY_AFTER)
        self._on_scenery = self._suspicion > 0 if self._on_scenery else self._suspicion >= SCENERY_AFTER
