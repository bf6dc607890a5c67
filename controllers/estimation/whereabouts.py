"""Where a hidden target may be, as many guesses that each go on, stop, take a corner or turn round.

A guess loses weight where the target would have been seen, and where it walks into a wall. So the weight gathers where
the target could still be hidden, and at the exits from there.
"""

import math

import numpy as np

from testbed.controllers.estimation.motion import Belief
from testbed.controllers.obstacles.space import Cloud, Mask, Space
from testbed.controllers.types import Mission, View
from testbed.core.geometry import Array

GUESSES, STEP_S, SPOTS = 300, 0.12, 7
STOPS, STARTS, CORNERS, TURNS_ROUND, WANDERS = 0.22, 0.3, 0.3, 0.12, 0.4  # each that often a second
ACCELERATION_MPS2, WALKING_MPS, NIMBLE_MPS = 3.2, 1.5, 3.5  # above the last, all of those grow rarer
# The rates at which a guess loses weight, per second: in plain view, and where the depth camera also finds nothing.
IN_VIEW, IN_THIN_AIR, IN_A_WALL = 0.8, 3.5, 20.0
IN_THE_OPEN = 0.2  # and anywhere but under cover, since covers are built over paths and people wait under them
WALL_M = np.array((1.2, 2.6, 4.0))  # above the target. Something at two of these heights in a row is no roof
SPOTS_AHEAD_S = 0.6
EXITS, HINTED_HIDDEN = 3, 0.1  # the weight of a hidden guess, in telling the tracker where to look
LEAST_CHANCE = 0.004  # near a box that is to be believed


class Whereabouts:
    """Level places and velocities are complex numbers, north + i east."""

    def __init__(self, mission: Mission, last: Belief, cruise: complex) -> None:
        """`cruise` is how it would go on from a stop."""
        self._mission, self.t_s, self.since_s, self._rng = mission, last.t_s, last.t_s, np.random.default_rng(0)
        place, velocity, acceleration = last.mean[:, :2] @ (1, 1j)
        noise = self._rng.standard_normal((3, GUESSES, 2)) @ (1, 1j)
        self._down_m, self._size_m = float(last.position[2]), mission.target_size_m
        self._places = place + noise[0] * 0.25 * self._size_m
        self._velocities = velocity + noise[1] * 0.5 * math.sqrt(last.covariance[3, 3] + last.covariance[4, 4]) / 2
        ways = self._velocities + acceleration * self._rng.random(GUESSES) ** 2 + 0.2 * cruise + 0.05 * noise[2]
        speeds_mps = abs(self._velocities) + (abs(cruise) - abs(self._velocities)) * self._rng.uniform(0, 1.5, GUESSES)
        self._wanted = ways / abs(ways) * np.maximum(speeds_mps, max(WALKING_MPS, 0.8 * abs(cruise)))
        self._stopped = self._rng.random(GUESSES) < (0.6 if abs(velocity) < WALKING_MPS / 2 else 0.05)
        self._weights, self._shown = np.full(GUESSES, 1 / GUESSES), np.zeros(GUESSES, bool)
        self._cornered = np.zeros(GUESSES, bool)  # a second corner seldom follows at once
        self._summarise()

    def shift(self, step: Array) -> None:
        self._places, self._down_m = self._places + complex(*step[:2]), self._down_m + float(step[2])
        self._summarise()

    def advance(self, t_s: float, space: Space, view: View) -> None:
        """To the time of a frame that did not show the target."""
        if (dt_s := t_s - self.t_s) < STEP_S:
            return
        self.t_s, dt_s = t_s, min(dt_s, 5 * STEP_S)
        self._move(dt_s)
        kept = self._weights * np.exp(-dt_s * self._objections(space, view))
        self._weights = kept / kept.sum()
        if self._weights @ self._weights > 2 / GUESSES:
            drawn = self._drawn(GUESSES)
            self._places, self._velocities, self._wanted, self._stopped, self._shown = (
                each[drawn] for each in (self._places, self._velocities, self._wanted, self._stopped, self._shown)
            )
            self._weights, self._cornered = np.full(GUESSES, 1 / GUESSES), self._cornered[drawn]
        self._summarise()

    def _drawn(self, count: int) -> Array:
        return np.minimum(self._weights.cumsum().searchsorted((np.arange(count) + 0.5) / count), GUESSES - 1)

    def _move(self, dt_s: float) -> None:
        halts, corners, turns, wanders = self._rng.random((4, GUESSES)) / dt_s
        briskness = np.maximum(abs(self._velocities) / NIMBLE_MPS, 1) ** 2
        halts, corners, turns = (
            halts * briskness,
            corners * briskness * np.where(self._cornered, 4, 1),
            turns * briskness,
        )
        self._cornered |= corners < CORNERS
        self._stopped ^= halts < np.where(self._stopped, STARTS, STOPS)
        change = np.exp(self._rng.standard_normal((GUESSES, 2)) @ (0.2, 0.15j) * (wanders < WANDERS))
        change *= np.where(corners < CORNERS, np.where(corners < CORNERS / 2, 1j, -1j), 1)
        self._wanted = self._wanted * change * np.where(turns < TURNS_ROUND, -1, 1)
        lacking = self._wanted * ~self._stopped - self._velocities
        self._velocities = self._velocities + lacking * np.minimum(ACCELERATION_MPS2 * dt_s / (abs(lacking) + 1e-9), 1)
        self._places = self._places + self._velocities * dt_s

    def _centres(self, places: Array, view: View | None) -> Array:
        centres = np.column_stack((places.real, places.imag, np.full(len(places), self._down_m)))
        if view and not self._mission.target_flies:
            ground = view.ground
            rise_m = (centres[:, :2] - ground.place) @ ground.slope
            centres[:, 2] = ground.down_m + rise_m - self._mission.target_height_m / 2
        return centres

    def _objections(self, space: Space, view: View) -> Array:
        mission, centres = self._mission, self._centres(self._places, view)
        self._down_m = float(self._weights @ centres[:, 2])
        judged, beyond_m = space.beyond(centres)
        hidden: Mask = np.where(judged, beyond_m < -0.6 - self._size_m, space.hides(view.origin, centres, self._size_m))
        self._shown = mission.camera.contains(mission.camera.project((centres - view.origin) @ view.axes)) & ~hidden
        overhead = centres - (mission.target_height_m / 2 + WALL_M[:, None, None]) * (0, 0, 1)
        solid = Cloud(space.near(overhead, space.grain_m), space.origin).distances(overhead) < space.grain_m
        in_a_wall = (solid[1:] & solid[:-1]).any(0)
        empty = np.clip(beyond_m / (0.5 * self._size_m), 0, 1) * judged
        objections = IN_THE_OPEN * ~(solid[:2].any(0) & ~in_a_wall) + IN_A_WALL * in_a_wall
        return np.asarray(objections + IN_VIEW * self._shown + IN_THIN_AIR * empty)

    def _summarise(self) -> None:
        weights, places = self._weights, self._places
        place, velocity = weights @ places, weights @ (self._velocities * np.where(self._shown, 0.5, 1))
        self.position = np.array((place.real, place.imag, self._down_m))
        self.velocity = np.array((velocity.real, velocity.imag, 0.0))
        self.sigma_m = math.sqrt(weights @ abs(places - place) ** 2 / 2)
        self.spots = self._centres((places + self._velocities * SPOTS_AHEAD_S)[self._drawn(SPOTS)], None)
        tried = self._drawn(GUESSES // 5)
        near = self._nearness(places[tried, None]) * weights * np.where(self._shown, 1, HINTED_HIDDEN)
        modes = []
        for _ in range(EXITS):
            best = near[near.sum(1).argmax()] + 1e-30
            modes.append((best @ places / best.sum(), best @ self._velocities / best.sum()))
            near = near * (1 - self._nearness(modes[-1][0]) ** 0.25)
        self._exits = np.array(modes)

    def _nearness(self, places: Array | complex) -> Array:
        return np.asarray(np.exp(-0.5 * (abs(self._places - places) / (0.6 + 0.7 * self._size_m)) ** 2))

    def exits(self, t_s: float, view: View) -> Array:
        """The places where it is most likely to show, the likeliest first."""
        return self._centres(self._exits @ (1, min(t_s - self.t_s, 1.0)), view)

    def explains(self, position: Array) -> bool:
        return bool(self._weights @ self._nearness(complex(*position[:2])) > LEAST_CHANCE)

    def velocity_at(self, position: Array) -> Array:
        """Of a target that has turned up there."""
        near = self._weights * self._nearness(complex(*position[:2]))
        velocity = near @ self._velocities / (near.sum() + LEAST_CHANCE)
        return np.array((velocity.real, velocity.imag, 0.0))
