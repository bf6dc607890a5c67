"""Where the target went in a real flight, as well as the stack's estimator can tell."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_smoothing_spline

from testbed.controllers.vehicle.journal import Part, Seen, Steered
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.replay.playing import Choice, OnboardPlayer
from testbed.replay.record import Record
from testbed.reports.sight import spans
from testbed.tracker.labels import Boxes

STEP_S = 0.5  # between waypoints
SETTLING_S = 0.3  # after the first box, which is the operator's and loose
SMOOTHED_S = 0.35
STILL_MPS, LEAST_MOVE = 0.5, 0.15  # a shorter move, as a share of the wanted range, may be the estimate settling
LAST_VELOCITY_S, LEAST_SEEN_S = 1.0, 1.5


@dataclass(frozen=True)
class Sightings:
    t_s: Array
    places: Array  # of the middle of its footprint

    @property
    def last_s(self) -> float:
        return float(self.t_s[-1])


class Surveyor(OnboardPlayer):
    """Notes where each box that is believed puts the target at its exposure."""

    def __init__(self, record: Record, choice: Choice, labels: Boxes | None) -> None:
        super().__init__(record, Choice(choice.tracker, Part("predictive")), labels)
        self.rows: list[tuple[float, ...]] = []

    def _steer(self, steered: Steered) -> None:
        """No controller is asked, as the estimator does not depend on one."""
        self._now = None
        super()._steer(steered)

    def _see(self, seen: Seen) -> Seen:
        seen, estimator = super()._see(seen), self.stack.estimator
        t_s, now = estimator.exposed_s(self._stamp_s), estimator.target(seen.now_s)
        if now and not now.unseen_s and not now.given_up and (then := estimator.target(t_s)):
            north, east, down = then.position.tolist()
            self.rows.append((t_s, north, east, down + self._mission.target_height_m / 2))
        return seen


def sightings(rows: list[tuple[float, ...]]) -> Sightings:
    table = np.reshape(rows, (-1, 4))
    table = table[table[:, 0] > np.r_[-np.inf, np.maximum.accumulate(table[:, 0])[:-1]] + 1e-3] if len(rows) else table
    table = table[table[:, 0] >= table[:1, 0].sum() + SETTLING_S]
    if len(table) < 5 or np.ptp(table[:, 0]) < LEAST_SEEN_S:
        raise BadInputError(f"The target was seen for less than {LEAST_SEEN_S:g} s, which makes no scenario.")
    return Sightings(table[:, 0], table[:, 1:])


def waypoints(seen: Sightings, start_s: float, end_s: float, range_m: float) -> tuple[Array, Array]:
    """Times from `start_s`, and places. Outside the time that it was seen, it keeps its velocity."""
    stiffness = SMOOTHED_S**4 / float(np.median(np.diff(seen.t_s)))
    splines = [make_smoothing_spline(seen.t_s, axis, lam=stiffness) for axis in seen.places.T]

    def at(t_s: Array) -> Array:
        return np.column_stack([spline(t_s) for spline in splines])

    t_s, first_s = np.arange(start_s, end_s + STEP_S, STEP_S), float(seen.t_s[0])
    places = at(t_s.clip(first_s, seen.last_s))
    for edge_s, beyond_s in ((first_s, np.minimum(t_s - first_s, 0)), (seen.last_s, np.maximum(t_s - seen.last_s, 0))):
        ends_s = np.clip((edge_s - LAST_VELOCITY_S, edge_s + LAST_VELOCITY_S), first_s, seen.last_s)
        places[:, :2] += np.outer(beyond_s, np.diff(at(ends_s), axis=0)[0, :2] / np.ptp(ends_s))
    # A target that stands would otherwise turn on the spot with every error of the estimate.
    moving = np.linalg.norm(np.diff(places[:, :2], axis=0), axis=1) > STILL_MPS * STEP_S
    for first, stop in spans(moving):
        moving[first:stop] = np.ptp(places[first : stop + 1, :2], axis=0).max() > LEAST_MOVE * range_m
    if not moving.any():
        raise BadInputError("The target did not move, and a chase of it would show nothing.")
    for first, stop in spans(~moving):
        places[first : stop + 1] = places[stop if first == 0 else first]
    return t_s - start_s, places
