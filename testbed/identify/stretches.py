"""Which of a log's seconds are fitted on, and which are kept back to check the fit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from testbed.core.errors import BadInputError
from testbed.core.geometry import Array
from testbed.identify.signals import Signal, rotations
from testbed.identify.ulog import Log
from testbed.identify.vehicle import changes_the_flight
from testbed.reports.sight import spans

TICK_S = 0.1
EDGE_S = 1.0  # after take-off and before landing
CLEAR_M = (2.5, 0.5, -np.inf)  # above the ground's effect: the first height that leaves half of the flight
SHORTEST_S = 8.0
KEPT_BACK, LONGEST_KEPT_BACK_S, SHORTEST_KEPT_BACK_S = 0.3, 60.0, 2.0
LEAD_IN_S = 10.0
SAME_LOAD = 0.05  # flights whose throttles for a hover differ by more are not of one vehicle
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Stretches:
    fitted: Mask  # for each TICK_S of the log
    kept_back_s: tuple[float, float] | None
    lead_in_s: float  # of the flight just before that part, in which a model's integrators can settle
    by_velocity: bool  # whether PX4 was given velocities throughout that part
    parameters: dict[str, float]  # that held meanwhile
    remarks: list[str]

    def is_fitted(self, t_s: Array) -> Mask:
        return self.fitted[(t_s / TICK_S).astype(int).clip(0, len(self.fitted) - 1)] & (t_s >= 0)

    def window_starts(self, lasts_s: float, *signals: Signal | None) -> Array:
        """Of windows that do not overlap, are fitted on, and have no hole in those signals."""
        ticks = round(lasts_s / TICK_S)
        runs = spans(self.fitted & _covered(np.arange(len(self.fitted)) * TICK_S, *signals))
        return TICK_S * np.array([start for first, stop in runs for start in range(first, stop - ticks, ticks)])


def divide(log: Log) -> Stretches:
    t_s = np.arange(0, max(log.duration_s, TICK_S), TICK_S)
    flying = log.flying(t_s)
    # PX4 may call a vehicle airborne whose rotors only spin up.
    if not flying.any() or (not flying.all() and np.ptp(log.down.values) < CLEAR_M[1]):
        cut = "is cut short before the vehicle left the ground"
        raise BadInputError(f"The log {cut if log.cut else 'is of a vehicle that never left the ground'}.")
    remarks = ["The log is damaged in places, which are passed over."] * log.damaged
    if log.cut or flying[-1]:
        remarks.append(f"The log is cut short at {log.duration_s:.1f} s{', in flight' * bool(flying[-1])}.")
    usable = flying & log.flying(t_s - EDGE_S) & log.flying(t_s + EDGE_S)
    usable &= _covered(t_s, log.attitude, log.velocity, log.thrust)
    down_m = log.down.at(t_s)[:, 0]
    up_m = np.full(len(t_s), np.inf) if flying.all() else np.interp(t_s, t_s[~flying], down_m[~flying]) - down_m
    usable &= next(up_m > each for each in CLEAR_M if 2 * (usable & (up_m > each)).sum() >= usable.sum())

    unaided = usable & (log.unaided.at(t_s)[:, 0] > 0) if log.unaided else usable & False
    usable &= ~unaided
    no_fix = f"For {unaided.sum() * TICK_S:.1f} s of the flight PX4 had no valid velocity, as without GPS."
    remarks += [f"{no_fix} That is left out."] * bool(unaided.any())
    usable, flights = _with_one_load(log, t_s, flying, usable)
    remarks += flights

    parameters, changed_s = dict(log.parameters), []
    for at_s, name, value in log.changes:
        changed_s += [at_s] * (changes_the_flight(name) and parameters.get(name) != value)
        parameters[name] = value
    tuning = np.searchsorted(sorted(changed_s), t_s, "right")
    if len(set(tuning[usable].tolist())) > 1:
        usable &= tuning == np.bincount(tuning[usable]).argmax()
        remarks.append("Gains were changed in flight. Only the longest part with the same gains is used.")
    if (seconds := usable.sum() * TICK_S) < SHORTEST_S:
        holds = f"The log {'is cut short, and ' * log.cut}holds {seconds:.1f} s of free flight that can be used."
        reasons = [no_fix] * bool(unaided.any()) + flights
        raise BadInputError(" ".join([holds, f"A fit needs at least {SHORTEST_S:g}.", *reasons]))
    parameters = log.parameters | {name: value for at_s, name, value in log.changes if at_s <= t_s[usable][-1]}

    commanded = usable & _covered(t_s, log.wanted_velocity) if log.wanted_velocity else usable & False
    kept_back = _kept_back(log, t_s, commanded, usable)
    by_velocity = kept_back is not None
    lead_in = 0
    if kept_back := kept_back or _kept_back(log, t_s, usable, usable):
        lead_in = int(np.cumprod((commanded if by_velocity else usable)[: kept_back.start][::-1]).sum())
        usable[kept_back] = False
    kept_back_s = (kept_back.start * TICK_S, (kept_back.stop - 1) * TICK_S) if kept_back else None
    return Stretches(usable, kept_back_s, min(lead_in * TICK_S, LEAD_IN_S), by_velocity, parameters, remarks)


def _with_one_load(log: Log, t_s: Array, flying: Mask, usable: Mask) -> tuple[Mask, list[str]]:
    """Between two flights a load or a battery may have been changed. The longest decides."""
    flights = [rows for first, stop in spans(flying) if len(rows := first + np.flatnonzero(usable[first:stop]))]
    if len(flights) < 2:
        return usable, []
    upwards = (log.motors or log.thrust).at(t_s)[:, 0] * rotations(log.attitude, t_s).as_matrix()[:, 2, 2]
    usual, kept, others = np.median(upwards[max(flights, key=len)]), usable.copy(), []
    for rows in flights:
        if abs((hover := np.median(upwards[rows])) - usual) > SAME_LOAD * usual:
            kept[rows] = False
            others.append(f"The one from {t_s[rows[0]]:.0f} s hovers at {hover:.0%}, and is left out.")
    together = f"The log has {len(flights)} flights. Those that hover at about {usual:.0%} of throttle are fitted on."
    return kept, [together, *others]


def _kept_back(log: Log, t_s: Array, among: Mask, usable: Mask) -> slice | None:
    """The unbroken part that is nearest to having its share of the flight's manoeuvres. Of equals, the last."""
    runs = spans(among)
    longest = max((stop - first for first, stop in runs), default=0)
    ticks = int(min(KEPT_BACK * usable.sum(), LONGEST_KEPT_BACK_S / TICK_S, longest))
    if ticks * TICK_S < SHORTEST_KEPT_BACK_S:
        return None
    change = np.linalg.norm(log.velocity.at(t_s + 0.5) - log.velocity.at(t_s - 0.5), axis=1) * usable
    so_far = np.r_[0, np.cumsum(change)]
    firsts = np.concatenate([np.arange(first, stop - ticks + 1) for first, stop in runs])[::-1]
    first = int(firsts[np.abs(so_far[firsts + ticks] - so_far[firsts] - so_far[-1] * ticks / usable.sum()).argmin()])
    return slice(first, first + ticks)


def _covered(t_s: Array, *signals: Signal | None) -> Mask:
    return np.asarray(np.all([np.ones(len(t_s), bool), *(each.covers(t_s) for each in signals if each)], axis=0))
