"""What OSSL knows of the target's size beyond the latest box: how large it usually is, and how its user frames it."""

import math
from dataclasses import dataclass

from testbed.tracker.motion import share_of
from testbed.tracker.types import Box, Image

USUAL_S = 3.0  # the time over which the usual size is averaged
# The shares of a change from that size which are doubted. A box that shrinks has most often slid onto a part.
SHRUNK, GROWN, STRETCHED = 0.5, 0.15, 0.3
MOST_GROWTH, MOST_STRETCH = 0.5, 0.35  # as logarithms: a change beyond them is doubted no further
ALIKE = 1.06  # a redrawn side may be this much longer by chance. One redrawing shows about half of a real difference
TIGHTEST = 0.7  # of a side
TOUCHING, CLEAR = 0.04, 0.5  # gaps to the picture's edge, as shares of a side
WHOLE = 0.8  # of the usual area
EMERGING, MOST_EMERGED = (
    1.1,
    2.0,
)  # what a side that the edge cut in the first box is expected to grow by: next, and in all


class UsualSize:
    """The network draws a box near to the size that it is told to expect, so with only the last box, errors add up."""

    def __init__(self, box: Box, image: Image) -> None:
        self._first, self._width, self._height = box, box.width, box.height
        self._cut = at_edge(box, image)  # the sides of which more may yet come into the picture
        self._age_s = 0.0  # in sight

    def note(self, box: Box, image: Image, dt_s: float) -> None:
        """`dt_s` is the time since the target was last seen."""
        share = 1.0 if any(self._cut) and self._share(box) > 1 else share_of(dt_s, USUAL_S)
        self._width *= (box.width / self._width) ** share
        self._height *= (box.height / self._height) ** share
        if any(self._cut):
            self._age_s += min(dt_s, 0.2)
            across, down = at_edge(box, image, CLEAR) if self._age_s < USUAL_S else (False, False)
            self._cut = (
                self._cut[0] and across and box.width < MOST_EMERGED * self._first.width,
                self._cut[1] and down and box.height < MOST_EMERGED * self._first.height,
            )

    def leaving(self, box: Box, image: Image) -> bool:
        """Whether the edge has taken much of the target."""
        return any(at_edge(box, image)) and self._share(box) < WHOLE

    def _share(self, box: Box) -> float:
        return box.width * box.height / (self._width * self._height)

    def temper(self, box: Box) -> Box:
        """The size to expect after this box."""
        if any(self._cut):
            return _scaled(box, *(EMERGING if cut else 1.0 for cut in self._cut))
        across, down = math.log(self._width / box.width), math.log(self._height / box.height)
        growth = min(max((across + down) / 2, -MOST_GROWTH), MOST_GROWTH) * (SHRUNK if across + down > 0 else GROWN)
        stretch = min(max((across - down) / 2, -MOST_STRETCH), MOST_STRETCH) * STRETCHED
        return _scaled(box, math.exp(growth + stretch), math.exp(growth - stretch))


@dataclass(frozen=True)
class Framing:
    """The user's box as shares of the network's sides. One may leave out what it takes in, such as a walker's arms."""

    across: float = 1.0
    down: float = 1.0

    @classmethod
    def of(cls, given: Box, redrawn: Box, image: Image) -> "Framing":
        """A wider box is only taken for slack, and a side that the picture's edge cuts says nothing."""
        shares = (
            min(max((ALIKE * ours / its) ** 2, TIGHTEST), 1.0) for ours, its in zip(given[2:], redrawn[2:], strict=True)
        )
        return cls(*(1.0 if cut else share for share, cut in zip(shares, at_edge(given, image), strict=True)))

    def for_user(self, box: Box) -> Box:
        return _scaled(box, self.across, self.down)

    def for_network(self, box: Box) -> Box:
        return _scaled(box, 1 / self.across, 1 / self.down)


def at_edge(box: Box, image: Image, margin: float = TOUCHING) -> tuple[bool, bool]:
    """Whether the picture's edge may cut the box's width, and its height. `margin` is a share of that side."""
    rows, columns = image.shape[:2]
    across, down = min(box.left, columns - box.left - box.width), min(box.top, rows - box.top - box.height)
    return across < 1 + margin * box.width, down < 1 + margin * box.height


def _scaled(box: Box, across: float, down: float) -> Box:
    return Box.around(*box.center, box.width * across, box.height * down)
