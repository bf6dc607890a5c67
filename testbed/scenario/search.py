"""The `search` section."""

import math
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from testbed.core.seeds import stream
from testbed.scenario.fields import Number, Section, as_pair, in_order

Turn = Annotated[Number, Field(ge=0, le=180)]
Share = Annotated[Number, Field(ge=0.5, le=5)]


class SearchSettings(Section):
    turned_deg: Annotated[tuple[Turn, Turn], BeforeValidator(as_pair), AfterValidator(in_order)] = (0, 25)
    """With `start: search`, the drone starts facing this far to one side of the target: one angle, or the least and
    the most. The seed draws the angle and the side."""
    away: Annotated[tuple[Share, Share], BeforeValidator(as_pair), AfterValidator(in_order)] = (0.75, 1.25)
    """And this many times `follow.distance_m` behind it, likewise. The default keeps within the range error that
    every run is allowed."""

    def drawn(self, seed: int) -> tuple[float, float]:
        """The turn in radians, and how far away. A target that was always in one place would need no search."""
        rng = stream(seed, "search")
        return math.radians(rng.uniform(*self.turned_deg)) * int(rng.choice((-1, 1))), rng.uniform(*self.away)
