"""The settings of the target."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from testbed.scenario.fields import AnyCase, Coordinate, Count, Number, Section, Speed, as_pair, in_order

Colour = Literal["white", "silver", "grey", "black", "red", "blue", "green", "yellow", "orange", "brown"]
Body = Literal["sedan", "hatchback", "suv", "pickup", "van", "truck", "cyclist", "person", "drone"]


class TargetSettings(Section):
    kind: Annotated[Literal["car", Body], AnyCase] = "car"
    """`car` is a sedan, hatchback or SUV, by seed. A person runs above 2.2 m/s."""
    look: Annotated[Literal["random", Colour], AnyCase] = "random"
    """Colour of paint or clothes."""
    model: str | None = None
    """A glTF or OBJ file to draw instead, Y up and facing +Z. It is scaled to the length of `kind`."""
    route: Annotated[list[tuple[Coordinate, Coordinate]], Field(min_length=2, max_length=10_000)] | None = None
    """`[north_m, east_m]` waypoints, or the path of a CSV file with those columns. Left out, it takes the roads."""
    behaviour: Annotated[Literal["cruise", "stop_and_go", "u_turn", "evade"], AnyCase] = "cruise"
    """`evade` swerves, and changes speed often and fully. It does not react to the drone."""
    speed_mps: Annotated[tuple[Speed, Speed], BeforeValidator(as_pair), AfterValidator(in_order)] = (6, 12)
    """One speed, or the lowest and highest to cruise at. It starts from rest and slows for corners."""
    accel_mps2: Number = Field(2, ge=0.1, le=15)
    """Hardest acceleration."""
    brake_mps2: Number = Field(3, ge=0.1, le=15)
    """Hardest braking."""
    corner_mps2: Number = Field(4, ge=0.1, le=15)
    """Hardest cornering."""
    turn_share: Number = Field(0.6, ge=0, le=1)
    """It turns at this share of junctions, or more where the road ends."""
    lookalikes: Count = Field(0, ge=0, le=20)
    """Copies of the target. The first travels just ahead of it; the others meet it or cross its path."""
    altitude_m: Number = Field(0, ge=0, le=100)
    """Mean height above the ground, for a `drone`."""

    @model_validator(mode="after")
    def _consistent(self) -> "TargetSettings":
        if (self.kind == "drone") != (self.altitude_m > 0):
            raise ValueError("needs altitude_m above 0 for a drone, and for nothing else")
        if self.route and self.behaviour == "u_turn":
            raise ValueError("cannot add U-turns to waypoints; put them in the route")
        if self.route and len(set(self.route)) < 2:
            raise ValueError("needs a route with at least two different waypoints")
        return self
