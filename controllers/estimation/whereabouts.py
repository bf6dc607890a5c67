"""Where a hidden target may be, as many guesses that each go on, stop, take a corner or turn round.

A guess loses weight where the target would have been seen, and if it has gone through a wall. So the weight gathers
where the target could still be hidden, and at the exits that nobody has watched.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from testbed.controllers.estimation.motion import Belief
from testbed.controllers.obstacles.blocks import Blocks
from testbed.controllers.obstacles.space import Mask, Space
from testbed.controllers.types import FUTURES_S, Mission, View
from testbed.core.geometry import Array

Places = NDArray[np.complex128]  # north + i east, for velocities too
GUESSES, STEP_S, FUTURES, STEPS_KEPT = 300, 0.12, 24, 48
STOPS, CORNERS, TURNS_ROUND, WANDERS = 0.55, 0.22, 0.11, 0.25  # each that often a second
STOPS_FOR_S, STOPS_SHAPE = 5.5, 4.0  # the mean and the shape of a gamma distribution
EVENTFUL_S, LATER = 2.6, 5.0  # what hid it is often what it turns or stops for, so later these are that much rarer
AT_A_WALL, ALONG_A_ROOF, SECOND_CORNER = 1.8, 2.5, 2.5  # corners a second, and how much rarer a second one is
ROOF_M, ROOFED_SIDE = 5.0, 5.0  # a roof that goes on this far to one side makes that side so much likelier
TURNS_AT_REST = 4.0  # how much rarer turning round is for one that has stopped
RETURNING = 0.6  # the chance that it retraces a way that it has rejoined
# The chance that it is stopping as it is lost, what braking this hard adds, and that it is then turning round.
STOPPING, BRAKING_MPS2, TURNING = (0.1, 0.4), 0.8, 0.3
STANDING_MPS, SET_OFF_WITHIN_S = 0.7, 3.5  # one that has just set off is unlikely to stop again
STILL_THERE, STRAYS_M = 0.5, 3.0  # the chance that it has not, since the box of a half-hidden target strays this far
ACCELERATION_MPS2, WALKING_MPS, NIMBLE_MPS = 3.7, 1.5, 3.5  # above the last, all of those grow rarer
# The rates at which a guess loses weight, per second: in plain view, and where the depth camera also finds nothing.
IN_VIEW, IN_THIN_AIR = 1.1, 3.4
IN_THE_OPEN, WAITING = 0.15, 0.25  # and if it has no roof, since those are built over paths and people wait under them
STOREYS_M = (0.6, 2.2, 2.5, 3.4, 3.7, 5.0)  # three bands above the target. A wall fills two in a row, and a roof one
THROUGH_A_WALL, SEES_WALLS_S = 0.02, 0.8
EXITS, HINTED_HIDDEN = 3, 0.1  # the weight of a hidden guess, in telling the tracker where to look
LEAST_CHANCE = 0.002  # near a box that is to be believed


class Guesses(NamedTuple):
    ways: Places  # a row for each, with its last places, the newest first
    velocities: Places
    wanted: Places  # the velocity that it takes up, unless it has stopped
    waits_s: Array  # above 0 while it is stopped, and below 0 once it has been
    cornered: Mask  # a second corner seldom follows at once
    returning: Mask
    shown: Mask  # to the camera
    walled: Mask


class Rest(NamedTuple):
    """When and where the target was last seen to stand, and how it had been going."""

    t_s: float
    place: complex
    cruise: complex


class Whereabouts:
    def __init__(self, mission: Mission, last: Belief, cruise: complex, trail: Array, rest: Rest | None = None) -> None:
        """`cruise` is how it would go on from a stop."""
        self._mission, self.t_s, self.since_s = mission, last.t_s, last.t_s
        self._down_m, self._size_m = float(last.position[2]), mission.target_size_m
        self._rng = rng = np.random.default_rng(0)
        (place, velocity, acceleration), noise = (
            last.mean[:, :2] @ (1, 1j),
            rng.standard_normal((3, GUESSES, 2)) @ (1, 1j),
        )
        velocities = velocity + noise[1] * math.sqrt(last.covariance[3, 3] + last.covariance[4, 4]) / 4
        headings = velocities + acceleration * rng.random(GUESSES) ** 2 + 0.2 * cruise + 0.05 * noise[2]
        speeds_mps = abs(velocities) + (abs(cruise) - abs(velocities)) * rng.uniform(0, 1.5, GUESSES)
        braking = min(max(-(acceleration / velocity).real * abs(velocity) / BRAKING_MPS2, 0.0), 1.0) if velocity else 0
        halts, luck = max(braking, abs(velocity) < WALKING_MPS / 2), rng.random(GUESSES)
        trail_places = trail[-STEPS_KEPT:, :2] @ (1, 1j)
        passed = np.append(abs(trail_places - place) < 2.5 * self._size_m, True)
        rejoined = not passed[passed.argmax() :].all()
        self._trail = trail_places[: passed.argmax() + 1] if rejoined else trail_places
        stood = rest and last.t_s < rest.t_s + SET_OFF_WITHIN_S and abs(velocity) > STANDING_MPS
        self._guesses = Guesses(
            ways=np.tile((place + noise[0] * 0.25 * self._size_m)[:, None], STEPS_KEPT),
            velocities=velocities,
            wanted=headings / abs(headings) * np.maximum(speeds_mps, max(WALKING_MPS, 0.8 * abs(cruise))),
            waits_s=np.full(GUESSES, -1.0) if stood else self._waits_s(luck < STOPPING[0] + STOPPING[1] * halts),
            cornered=(none := np.zeros(GUESSES, bool)),
            returning=1 - luck < max(RETURNING * rejoined, TURNING * braking),
            shown=none,
            walled=none,
        )
        if rest and stood and rest.cruise and abs(place - rest.place) < STRAYS_M:
            self._leave_at(rest, rng.random(GUESSES) < STILL_THERE)
        self._weights = np.full(GUESSES, 1 / GUESSES)
        self._summarise()

    def _leave_at(self, rest: Rest, still: Mask) -> None:
        guesses = self._guesses
        guesses.ways[still] += rest.place - guesses.ways[:, 0].mean()
        guesses.velocities[still], guesses.wanted[still], guesses.returning[still] = 0, rest.cruise, False
        guesses.waits_s[still] = (self._waits_s(still) * self._rng.random(GUESSES))[still]

    def shift(self, step: Array) -> None:
        self._guesses = self._guesses._replace(ways=self._guesses.ways + complex(*step[:2]))
        self._down_m, self._trail = self._down_m + float(step[2]), self._trail + complex(*step[:2])
        self._summarise()

    def advance(self, t_s: float, space: Space, view: View) -> None:
        """To the time of a frame that did not show the target."""
        if (dt_s := t_s - self.t_s) < STEP_S:
            return
        self.t_s, dt_s, top_m = t_s, min(dt_s, 5 * STEP_S), self._down_m - self._mission.target_height_m / 2
        low, middle, high = (space.blocks.between(top_m - STOREYS_M[n + 1], top_m - STOREYS_M[n]) for n in (0, 2, 4))
        walls, before = middle & (low | high), self._guesses
        self._move(dt_s, *self._corners(space.blocks, walls, (low | middle) & ~walls))
        cells = space.blocks.cell_of(self._guesses.ways)
        # A wall may be seen only after a guess has gone through it. Under trees, all of them seem to.
        walled = before.walled | walls.take(cells).any(1)
        shown, empty = self._looks(space, view)
        exposed = (IN_THE_OPEN + WAITING * (self._guesses.waits_s > 0)) * ~(low | middle).take(cells[:, 0])
        objections = IN_VIEW * shown + IN_THIN_AIR * empty + exposed
        kept = self._weights * np.exp(-dt_s * objections) * np.where(walled & ~before.walled, THROUGH_A_WALL, 1)
        self._guesses, self._weights = self._guesses._replace(shown=shown, walled=walled), kept / kept.sum()
        if self._weights @ self._weights > 1.6 / GUESSES:
            drawn = self._drawn(GUESSES)
            self._guesses, self._weights = (
                Guesses._make(each[drawn] for each in self._guesses),
                np.full(GUESSES, 1 / GUESSES),
            )
        self._summarise()

    def _corners(self, blocks: Blocks, walls: Mask, roofs: Mask) -> tuple[Array, Array]:
        """How often a second the surroundings make each guess take a corner, and the chance that it is to the right."""
        places, wanted = self._guesses.ways[:, 0], self._guesses.wanted
        cells = blocks.cell_of(places + wanted / (abs(wanted) + 1e-9) * ROOF_M * np.array(((0,), (1,), (1j,), (-1j,))))
        (under, ahead, right, left), sides = roofs.take(cells), walls.take(cells[2:])
        rates = ALONG_A_ROOF * (under & ~ahead & (right | left))
        rates = rates + AT_A_WALL * walls.take(blocks.cell_of(places + wanted * SEES_WALLS_S))
        liked = np.where(sides, 1 / ROOFED_SIDE, np.where((right, left), ROOFED_SIDE, 1))
        return rates, liked[0] / liked.sum(0)

    def _waits_s(self, stops: Mask) -> Array:
        return self._rng.gamma(STOPS_SHAPE, STOPS_FOR_S / STOPS_SHAPE, GUESSES) * stops

    def _drawn(self, count: int) -> NDArray[np.intp]:
        return np.minimum(self._weights.cumsum().searchsorted((np.arange(count) + 0.5) / count), GUESSES - 1)

    def _move(self, dt_s: float, forced_per_s: Array, rightwards: Array) -> None:
        ways, velocities, wanted, waits_s, cornered, returning, shown, walled = self._guesses
        luck, rarer = self._rng.random((5, GUESSES)), np.maximum(abs(velocities) / NIMBLE_MPS, 1) ** 2
        rarer *= 1 if self.t_s - self.since_s < EVENTFUL_S else LATER
        stops = luck[0] * rarer * np.where(returning | (waits_s < 0), LATER, 1) < STOPS * dt_s
        waits_s = np.where(waits_s > 0, waits_s - dt_s, np.where(stops, self._waits_s(stops), waits_s))
        stopped = waits_s > 0
        corners = luck[1] < (forced_per_s + CORNERS / rarer) / np.where(cornered, SECOND_CORNER, 1) * dt_s
        corners &= ~stopped
        wanted = wanted * np.where(corners, np.where(luck[2] < rightwards, 1j, -1j), 1)
        wanted *= np.exp(self._rng.standard_normal((GUESSES, 2)) @ (0.2, 0.15j) * (luck[4] < WANDERS * dt_s))
        returning = returning | (luck[3] * rarer * np.where(waits_s, TURNS_AT_REST, 1) < TURNS_ROUND * dt_s)
        wanted = np.where(returning, self._way_back(ways[:, 0]) * abs(wanted), wanted)
        lacking = wanted * ~stopped - velocities
        velocities = velocities + lacking * np.minimum(ACCELERATION_MPS2 * dt_s / (abs(lacking) + 1e-9), 1)
        ways = np.column_stack((ways[:, 0] + velocities * dt_s, ways[:, :-1]))
        self._guesses = Guesses(ways, velocities, wanted, waits_s, cornered | corners, returning, shown, walled)

    def _way_back(self, places: Places) -> Places:
        """One that turns round goes back the way that it came."""
        nearest = abs(places[:, None] - self._trail).argmin(1)
        beyond = abs(places - self._trail[-1]) * (nearest == len(self._trail) - 1) > 2 * self._size_m
        ways = self._trail[np.maximum(nearest - 2 * ~beyond, 0)] - places + 1e-9
        return np.asarray(ways / abs(ways))

    def _centres(self, places: Places, view: View | None = None) -> Array:
        centres = np.stack((places.real, places.imag, np.full(places.shape, self._down_m)), -1)
        if view and not self._mission.target_flies:
            rise_m = (centres[..., :2] - view.ground.place) @ view.ground.slope
            centres[..., 2] = view.ground.down_m + rise_m - self._mission.target_height_m / 2
        return centres

    def _looks(self, space: Space, view: View) -> tuple[Mask, Array]:
        """Whether the camera has each guess in plain view, and how surely the depth camera finds nothing there."""
        camera, centres = self._mission.camera, self._centres(self._guesses.ways[:, 0], view)
        self._down_m = float(self._weights @ centres[:, 2])
        judged, beyond_m = space.beyond(centres)
        hidden = np.where(judged, beyond_m < -0.6 - self._size_m, space.hides(view.origin, centres))
        shown = camera.contains(camera.project((centres - view.origin) @ view.axes)) & ~hidden
        return shown, np.clip(beyond_m / (0.5 * self._size_m), 0, 1) * judged

    def _summarise(self) -> None:
        weights, guesses, places = self._weights, self._guesses, self._guesses.ways[:, 0]
        place, velocity = weights @ places, weights @ (guesses.velocities * np.where(guesses.shown, 0.5, 1))
        self.position = np.array((place.real, place.imag, self._down_m))
        self.velocity = np.array((velocity.real, velocity.imag, 0.0))
        self.sigma_m = math.sqrt(weights @ abs(places - place) ** 2 / 2)
        drawn = self._drawn(FUTURES)
        ahead, velocities, wanted, futures = places[drawn], guesses.velocities[drawn], guesses.wanted[drawn], []
        waits_s = guesses.waits_s[drawn]
        for then_s, dt_s in zip(FUTURES_S, np.diff(FUTURES_S, prepend=0), strict=True):
            heading = np.where(guesses.returning[drawn], self._way_back(ahead) * abs(wanted), wanted) * (
                then_s > waits_s
            )
            before, velocities = velocities, velocities + (heading - velocities) * min(dt_s, 1.0)
            futures.append(ahead := ahead + (before + velocities) / 2 * dt_s)
        self.futures = self._centres(np.array(futures))
        near = (
            self._nearness(places[self._drawn(GUESSES // 8), None])
            * weights
            * np.where(guesses.shown, 1, HINTED_HIDDEN)
        )
        exits = []
        for _ in range(EXITS):
            best = near[near.sum(1).argmax()] + 1e-30
            exits.append((best @ places / best.sum(), best @ guesses.velocities / best.sum()))
            near = near * (1 - self._nearness(exits[-1][0]) ** 0.25)
        self._exits = np.array(exits)

    def _nearness(self, places: Places | complex) -> Array:
        return np.asarray(np.exp(-0.5 * (abs(self._guesses.ways[:, 0] - places) / (0.6 + 0.7 * self._size_m)) ** 2))

    def exits(self, t_s: float, view: View) -> Array:
        """The places where it is most likely to show, the likeliest first."""
        return self._centres(self._exits @ (1, min(t_s - self.t_s, 1.0)), view)

    def explains(self, position: Array) -> bool:
        return bool(self._weights @ self._nearness(complex(*position[:2])) > LEAST_CHANCE)

    def velocity_at(self, position: Array) -> Array:
        """Of a target that has turned up there."""
        near = self._weights * self._nearness(complex(*position[:2]))
        velocity = near @ self._guesses.velocities / (near.sum() + LEAST_CHANCE)
        return np.array((velocity.real, velocity.imag, 0.0))
