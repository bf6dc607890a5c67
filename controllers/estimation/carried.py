"""Tells a range finder's returns from a leg, the gimbal, a load or dirt, by their not changing as the height does.

Over a slope, honest returns do not change either. So only those are doubted that are far shorter than the drone would
choose to fly, and that are either very near or came all at once.
"""

from testbed.controllers.types import Mission

NEAR_M = 1.0  # all returns within this count as alike, since a gimbal moves
ALIKE_M, ALIKE_SIGMAS = 0.15, 4
SHORT = 0.5  # of the wanted height
SUDDEN_M, MOVED_M = 1.0, 2.0
SURE = 5  # the lead that like returns need over the others, and the most that they can have


def short_m(mission: Mission) -> float:
    return max(SHORT * mission.height_m, NEAR_M)


class Carried:
    def __init__(self, mission: Mission) -> None:
        noise_m = mission.range_finder.noise_m if mission.range_finder else 0.0
        self._alike_m, self.short_m = ALIKE_M + ALIKE_SIGMAS * noise_m, short_m(mission)
        self._usual_m, self._lead = float("inf"), 0  # what most of the latest returns are
        self._down_m, self._doubted = 0.0, False  # the drone's, when those began
        self.metres: float | None = None  # how far away the thing is, once it has been found

    def add(self, metres: float, down_m: float) -> bool:
        """Takes a return that `explains` does not, and the drone's place. Says whether that has shown it up."""
        if not self._alike(metres, self._usual_m):
            self._lead -= 1
            if self._lead < 0:
                sudden = abs(metres - self._usual_m) > SUDDEN_M
                self._doubted = metres < NEAR_M or (sudden and metres < self.short_m)
                self._usual_m, self._lead, self._down_m = metres, 0, down_m
            return False
        self._lead = min(self._lead + 1, SURE)
        if found := self._doubted and self._lead == SURE and abs(down_m - self._down_m) > MOVED_M:
            self.metres = self._usual_m
        return found

    def explains(self, metres: float) -> bool:
        return self.metres is not None and self._alike(metres, self.metres)

    def suspected_m(self, height_m: float) -> float | None:
        """The returns, if they are far too short for that height above home and are still believed."""
        short = self._usual_m < min(self.short_m, height_m - MOVED_M)
        return self._usual_m if short and not self.explains(self._usual_m) else None

    def _alike(self, one_m: float, other_m: float) -> bool:
        return abs(one_m - other_m) < self._alike_m or max(one_m, other_m) < NEAR_M
