"""What the live view takes from a simulation."""

from dataclasses import dataclass

from testbed.loop.simulation import Simulation
from testbed.tracker.types import Box, Image


@dataclass(frozen=True, kw_only=True)
class Moment:
    """One camera frame and the flight at that time. It holds plain values, so it can cross between processes."""

    t_s: float
    image: Image
    truth: Box | None
    tracked: Box | None
    predicted: Box | None
    range_m: float
    height_m: float
    mode: str


class Moments:
    """Call it at every tick. It gives a moment for each new picture, and otherwise None."""

    def __init__(self) -> None:
        self._last = -1

    def __call__(self, simulation: Simulation) -> Moment | None:
        exposure, tick = simulation.newest, simulation.tick
        if exposure.number == self._last or exposure.frame.image is None:
            return None
        self._last = exposure.number
        return Moment(
            t_s=tick.t_s,
            image=exposure.frame.image,
            truth=exposure.frame.truth.box,
            tracked=simulation.situation.sighting.box,  # the newest that has reached the controller, so its lag shows
            predicted=exposure.predicted,
            range_m=tick.range_m,
            height_m=tick.height_m,
            mode=tick.mode,
        )
