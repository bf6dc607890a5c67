"""The settings of the world."""

from typing import Annotated, Literal

from pydantic import Field

from testbed.scenario.fields import AnyCase, Count, Number, Section

WorldKind = Literal["town", "country", "park", "field", "highway", "upland"]
Light = Literal["noon", "afternoon", "overcast", "dusk", "night", "unlit"]


class Wind(Section):
    speed_mps: Number = Field(0, ge=0, le=25)
    """Steady wind."""
    from_deg: Number = Field(270, ge=0, le=360)
    """The compass direction that it comes from."""
    gust_mps: Number = Field(0, ge=0, le=10)
    """Standard deviation of the gusts on each horizontal axis."""


class WorldSettings(Section):
    kind: Annotated[WorldKind, AnyCase] = "town"
    """The landscape and its roads."""
    light: Annotated[Light, AnyCase] = "noon"
    """`night` has street lamps and a town's sky glow; `unlit` has only the moon and headlights."""
    weather: Annotated[Literal["clear", "fog", "rain"], AnyCase] = "clear"
    """Fog leaves about 70 m of sight. Rain adds streaks, haze and wet ground."""
    wind: Wind = Wind()
    traffic: Count = Field(10, ge=0, le=100)
    """Other road users moving around the target at any time."""
    size_m: Number = Field(480, ge=250, le=2000)
    """Side of the square that the roads cover."""
    relief_m: Number = Field(0, ge=0, le=200)
    """Height from the lowest ground to the highest, within `size_m`. At 0 the ground is flat."""
    unlit_share: Number = Field(0, ge=0, le=1)
    """At least this share of the target's route has no street lamp."""
    covers_per_min: Number = Field(0, ge=0, le=8)
    """Bridges and tree tunnels over the route, each sized to hide the target for one to two seconds."""
    corridor_width_m: Number = Field(36, ge=0, le=200)
    """Within this distance of the route, nothing is taller than `corridor_height_m`."""
    corridor_height_m: Number = Field(9, ge=7, le=100)
    """The followers avoid no obstacles, so keep this below the height that they fly at."""
