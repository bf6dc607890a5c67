"""The `autopilot` section, and the faults that a scenario can inject."""

import re
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from testbed.scenario.fields import AnyCase, Count, KeyedError, Number, Section
from testbed.scenario.parameters import PARAMETERS, check_parameter


class AutopilotSettings(Section):
    backend: Annotated[Literal["embedded", "px4"], AnyCase] = "embedded"
    """`embedded` is a model of PX4's offboard behaviour and control cascade. `px4` is PX4 SITL itself, in lockstep."""
    link: Annotated[Literal["mavsdk", "direct"], AnyCase] = "mavsdk"
    """`direct` hands the embedded autopilot the same setpoints without MAVLink, for the same flight. PX4 ignores it."""
    parameters: dict[str, Number] = Field({}, max_length=200)
    """PX4 parameters by name. `COM_OBL_RC_ACT` is 5, hold, unless given."""
    executable: str | None = None
    """PX4's program. Left out, it is `$PX4_BIN` or `px4` on the PATH. In a file it needs `--allow-executable`."""
    start: Annotated[Literal["isolated", "shared", "external"], AnyCase] = "isolated"
    """`isolated` starts PX4 in a network of its own (Linux). `shared` starts it in this machine's network, where it
    takes commands on every interface. `external` waits for a PX4 that you start."""
    instance: Count = Field(0, ge=0, le=9)
    """The instance number of an `external` PX4. One that the testbed starts gets a free number."""

    @field_validator("parameters")
    @classmethod
    def _known(cls, parameters: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        for name, value in parameters.items():
            if info.data.get("backend") != "px4" or name in PARAMETERS:
                if problem := check_parameter(name, value):
                    raise KeyedError(name, problem)
            elif not re.fullmatch(r"[A-Z][A-Z0-9_]{0,15}", name):  # PX4 itself is asked whether it exists
                raise KeyedError(name, "is not a PX4 parameter's name, which has up to 16 capitals, digits and _")
            elif abs(value) >= 2**31:
                raise KeyedError(name, "is too large for a PX4 parameter")
        return parameters


FaultKind = Literal[
    "tracker_hung",
    "link_lost",
    "gps_degraded",
    "gps_jump",
    "camera_black",
    "camera_frozen",
    "depth_black",
    "depth_frozen",
]


class Fault(Section):
    kind: Annotated[FaultKind, AnyCase]
    """What goes wrong. [Scenarios](scenarios.md#faults) describes each."""
    at_s: Number = Field(ge=0)
    """When, on the chase's clock."""
    lasts_s: Number = Field(3600, gt=0)
    """For how long."""
    error_m: Number | None = Field(None, gt=0, le=50)
    """For `gps_degraded`: the standard deviation of the drifting position error on each axis. Left out, 2 m.
    For `gps_jump`: the length of the jump. Left out, 10 m."""

    @model_validator(mode="after")
    def _consistent(self) -> "Fault":
        if self.error_m is not None and not self.kind.startswith("gps_"):
            raise KeyedError("error_m", "belongs to gps_degraded and gps_jump only")
        return self

    def active(self, t_s: float) -> bool:
        return self.at_s <= t_s < round(self.at_s + self.lasts_s, 9)
