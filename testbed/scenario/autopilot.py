"""The `autopilot` section, and the faults that a scenario can inject."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from testbed.autopilot.parameters import check_parameter
from testbed.scenario.fields import AnyCase, KeyedError, Number, Section


class AutopilotSettings(Section):
    backend: Annotated[Literal["embedded"], AnyCase] = "embedded"
    """PX4's offboard behaviour and control cascade."""
    link: Annotated[Literal["mavsdk", "direct"], AnyCase] = "mavsdk"
    """`direct` hands the same setpoints over without MAVLink, and gives the same flight."""
    parameters: dict[str, Number] = {}
    """PX4 parameters by name."""

    @field_validator("parameters")
    @classmethod
    def _known(cls, parameters: dict[str, float]) -> dict[str, float]:
        for name, value in parameters.items():
            if problem := check_parameter(name, value):
                raise KeyedError(name, problem)
        return parameters


class Fault(Section):
    kind: Annotated[Literal["tracker_hung"], AnyCase]
    """What goes wrong."""
    at_s: Number = Field(ge=0)
    """When, on the chase's clock."""
    lasts_s: Number = Field(3600, gt=0)
    """For how long."""

    def active(self, t_s: float) -> bool:
        return self.at_s <= t_s < self.at_s + self.lasts_s
