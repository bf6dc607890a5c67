"""The `search` section."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from testbed.scenario.fields import Number, Section, as_pair, in_order

Turn = Annotated[Number, Field(ge=0, le=180)]


class SearchSettings(Section):
    turned_deg: Annotated[tuple[Turn, Turn], BeforeValidator(as_pair), AfterValidator(in_order)] = (0, 25)
    """With `start: search`, the drone starts facing this far to one side of the target: one angle, or the least and
    the most. The seed draws the angle and the side."""
