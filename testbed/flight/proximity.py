"""How near the drone comes to things, and what it hits."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from testbed.core.geometry import Pose
from testbed.flight.body import SENSED_M, Body
from testbed.reports.rows import PEOPLE_SENSED_M, Collision
from testbed.world.actors import Actor
from testbed.world.build import World
from testbed.world.routes import SAMPLE_S
from testbed.world.standing import axes_of

PEOPLE = ("person", "cyclist")
CLOSES_BY = 0.2  # of a gap, at most, between two looks. A near miss is then measured to under 1%


class Gaps(NamedTuple):
    """From the airframe's surface."""

    clearance_m: float = SENSED_M  # to anything, the ground included
    target_m: float = math.inf
    person_m: float = PEOPLE_SENSED_M  # to anybody on foot or on a bicycle, the target included
    nearest: str = ""  # what the clearance is to, if that is less than SENSED_M


class Proximity:
    """It looks more often the nearer anything is, and at every physics step well before a touch is possible.

    So neither a collision nor a near miss depends on the controller's rate.
    """

    def __init__(self, body: Body, world: World, level_gap_m: Callable[[Pose], float] | None = None) -> None:
        """`level_gap_m` measures from the airframe to scenery that the world does not hold."""
        self._body, self._cast, self._level_gap_m = body, world.cast, level_gap_m
        strides_m = np.linalg.norm(np.diff(world.cast.journeys[..., :3], axis=0), axis=-1)
        self._fastest_mps = float(np.nanmax(strides_m)) / SAMPLE_S + 1
        self._due_s, self._now, self._least = 0.0, Gaps(), Gaps()

    def look(self, t_s: float) -> Actor:
        """Moves the actors to where they are at that time, and returns the target."""
        body, actors = self._body, self._cast.at(t_s)
        body.surround(actors)
        if self._level_gap_m:
            w, x, y, z = body.values[6:10]
            if (gap_m := self._level_gap_m(Pose(body.state[0, :3], (w, x, y, z)))) < body.gap_m:
                body.gap_m, body.nearest = gap_m, "the level's scenery"
        people_m = [self._gap_m(each) for each in actors if each.model.body in PEOPLE]
        ground_m, self._target = body.above_ground_m(), actors[0]
        clearance_m, least = max(min(body.gap_m, ground_m), 0.0), self._least
        nearest = self._nearest(ground_m) if clearance_m < SENSED_M else ""
        self._now = now = Gaps(clearance_m, self._gap_m(actors[0]), min([*people_m, PEOPLE_SENSED_M]), nearest)
        nearer = min(least, now)
        self._least = Gaps(
            nearer.clearance_m, min(least.target_m, now.target_m), min(least.person_m, now.person_m), nearer.nearest
        )
        self._due_s = t_s + CLOSES_BY * clearance_m / (self._fastest_mps + math.hypot(*body.values[3:6]))
        return actors[0]

    def after_step(self, t_s: float) -> Collision | None:
        body = self._body
        touching = body.touching()
        if touching or t_s >= self._due_s:
            self.look(t_s)
        if not touching and body.gap_m > 0:
            return None
        self._least = self._least._replace(clearance_m=0.0, nearest=self._nearest(body.above_ground_m()))
        return Collision(t_s, self._least.nearest, *body.values[:3])

    def take_least(self) -> Gaps:
        """The least of each gap since the last call."""
        least, self._least = self._least, self._now
        return least

    def _nearest(self, ground_m: float) -> str:
        body = self._body
        if body.nearest is None or ground_m < body.gap_m:
            return "the ground"
        if isinstance(body.nearest, str):
            return body.nearest
        if body.nearest is self._target:
            return "the target"
        return "an SUV" if (kind := body.nearest.model.body) == "suv" else f"a {kind}"

    def _gap_m(self, actor: Actor) -> float:
        """To the actor's box. Past an edge of the airframe this is a few centimetres short, and never long."""
        (north, east, down), (length, width, height) = actor.position.tolist(), actor.model.size_m.tolist()
        axes, drone = axes_of(actor.yaw, actor.pitch, actor.roll), self._body.values
        x, y, z = drone[0] - north, drone[1] - east, drone[2] - down
        ahead, aside, below = (x * a + y * b + z * c for a, b, c in axes)
        ahead, aside, below = (
            math.copysign(max(abs(offset) - size / 2, 0.0), offset)
            for offset, size in ((ahead, length), (aside, width), (below + height / 2, height))
        )
        range_m = max(math.hypot(ahead, aside, below), 1e-9)
        x, y, z = ((ahead * a + aside * b + below * c) / range_m for a, b, c in zip(*axes, strict=True))
        away = x, y, z
        return max(range_m - self._body.reach_m(away), self._body.gap_m, 0.0)
