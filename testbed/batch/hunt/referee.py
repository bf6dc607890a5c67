"""Whether a chase is fair: it is if some flight of the same drone, in the same world, passes its checks."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from testbed.batch.explain.easings import DELAYS
from testbed.batch.flights import Flights, Order
from testbed.core.errors import CouldNotFinishError
from testbed.scenario.changing import changed, setting, without_checks
from testbed.scenario.rig import rigged
from testbed.scenario.schema import Scenario

PLANNED_WAYS = 120
OURS, PLANNED = "the testbed's follower with true boxes", "a pilot that is given the truth"
PERFECT = dict.fromkeys(("position_noise_m", "velocity_noise_mps", "attitude_noise_deg"), 0)


class Witness(NamedTuple):
    who: str
    idle: bool  # standing still would have kept its place too


def witnesses(scenarios: Sequence[Scenario], flights: Flights) -> list[Witness | None]:
    """Who flew each and passed. None proves nothing, but such a failure is not held against a stack."""
    found: list[Witness | None] = [None] * len(scenarios)
    flown = set[int]()
    for turn in zip(*map(_orders, scenarios), strict=True):
        left = [n for n, each in enumerate(found) if not each]
        for n, flight in zip(left, flights.fly([turn[n][1] for n in left]), strict=True):
            found[n] = Witness(turn[n][0], flight.outcome == "idle") if flight.held else None
            if not flight.result.broken:
                flown.add(n)
            elif turn[n][0] == PLANNED and n not in flown:  # to call it unfair would hide the failure
                raise CouldNotFinishError(f"No referee could be flown to judge a failure. {flight.result.cause}")
        if all(found):
            break
    return found


def _orders(scenario: Scenario) -> Iterator[tuple[str, Order]]:
    """Each has perfect senses, and keeps the airframe, its limits, the camera's mount, the start and every fault."""
    scenario = without_checks(rigged(scenario), ("timing.", "compensated.", "latency_aware.", "pvt."))
    settings: dict[str, Any] = {key: 0 for key in DELAYS if setting(scenario, key)}
    settings |= {"rig": "ideal", "telemetry": PERFECT, "autopilot.link": "direct"}
    settings |= {"tracker": {"name": "truth", "latency_ms": 0}, "controller": {"latency_ms": 0}}
    yield OURS, Order("referee", changed(scenario, settings), ours=True)

    from testbed.batch.hunt.pilot import PILOT, tell_the_truth

    pilot = {"name": PILOT, "latency_ms": 0, "compute_ms": 0, "options": {"width": PLANNED_WAYS}}
    # The envelope's floor goes by an estimate of the height, which the pilot does not need.
    settings |= {"controller": pilot, "follow.min_height_m": scenario.follow.min_height_m or 0}
    yield PLANNED, Order("referee's pilot", changed(scenario, settings), ours=True, watch=tell_the_truth)
