"""The settings of the world."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from testbed.scenario.fields import AnyCase, Count, KeyedError, Number, Section, as_pair, in_order

WorldKind = Literal["town", "country", "park", "field", "highway", "upland", "forest", "city", "campus"]
UNCLEARED = ("forest", "city", "campus")
CoverPlace = Literal["straight", "corner", "junction", "stop", "turn", "anywhere"]
HiddenTime = Annotated[Number, Field(ge=0.5, le=8)]
Light = Literal["noon", "afternoon", "overcast", "dusk", "night", "unlit"]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class Wind(Section):
    speed_mps: Number = Field(0, ge=0, le=25)
    """Steady wind."""
    from_deg: Number = Field(270, ge=0, le=360)
    """The compass direction that it comes from."""
    gust_mps: Number = Field(0, ge=0, le=10)
    """Standard deviation of the gusts on each horizontal axis."""


class SiteSettings(Section):
    """A real place. A route that is a GPS track gives the world one. Without a map, it grows around `target.route`."""

    map: str | None = None
    """An OpenStreetMap file, `.osm` or `.osm.pbf`."""
    elevation: str | None = None
    """A GeoTIFF of the ground's heights, in any projection."""
    elevation_unit: Annotated[Literal["m", "ft"], AnyCase] | None = None
    """Of those heights, in place of what the file says."""
    origin_deg: tuple[Annotated[Number, Field(ge=-89, le=89)], Annotated[Number, Field(ge=-180, le=180)]] | None = None
    """Latitude and longitude of north 0, east 0. Left out, it is the start of a track, or else the middle of the map
    or of the elevation model."""

    @property
    def files(self) -> dict[str, str]:
        return {name: path for name, path in (("map", self.map), ("elevation", self.elevation)) if path}


class WorldSettings(Section):
    kind: Annotated[WorldKind, AnyCase] = "town"
    """The landscape and its roads."""
    light: Annotated[Light, AnyCase] = "noon"
    """`night` has street lamps and a town's sky glow; `unlit` has only the moon and headlights."""
    weather: Annotated[Literal["clear", "fog", "rain"], AnyCase] = "clear"
    """Fog leaves about 70 m of sight. Rain adds streaks, haze and wet ground."""
    wind: Wind = Wind()
    site: SiteSettings | None = None
    traffic: Count = Field(10, ge=0, le=100)
    """Other road users moving around the target at any time."""
    size_m: Number = Field(480, ge=250, le=2000)
    """Side of the square that the roads cover."""
    relief_m: Number = Field(0, ge=0, le=200)
    """Height from the lowest ground to the highest, within `size_m`. At 0 the ground is flat."""
    area_per_tree_m2: Number = Field(25, ge=9, le=400)
    """The density of a `forest`. Its canopy is closed up to about 55."""
    obstacles: bool = True
    """False leaves out the trees, buildings, poles and parked cars. Ground, roads, covers and lamplight stay."""
    unlit_share: Number = Field(0, ge=0, le=1)
    """At least this share of the target's route has no street lamp."""
    covers_per_min: Number = Field(0, ge=0, le=8)
    """Bridges, roofs and tunnels of trees over the route."""
    covers_at: Annotated[
        list[Annotated[CoverPlace, AnyCase]], Field(min_length=1, max_length=20), BeforeValidator(_as_list)
    ] = ["straight"]
    """Where they go, in turn: `straight`, `corner`, `junction`, `stop`, `turn` (where it turns round) or `anywhere`."""
    cover_s: Annotated[tuple[HiddenTime, HiddenTime], BeforeValidator(as_pair), AfterValidator(in_order)] = (1.1, 1.6)
    """How long each is made to hide the target for: one time, or the shortest and the longest. At most 8. A
    cover over a stop or a corner hides at least the whole of it."""
    corridor_width_m: Number = Field(36, ge=0, le=200)
    """Within this distance of the route, nothing is taller than `corridor_height_m`. At 0 nothing is cleared, which is
    the default in a `forest`, a `city` and a `campus`, and on a map."""
    corridor_height_m: Number = Field(9, ge=7, le=100)
    """For a follower that avoids no obstacles, keep this below the height that it flies at."""

    @model_validator(mode="before")
    @classmethod
    def _uncleared(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        mapped = isinstance(data.get("site"), dict) and data["site"].get("map")
        return {"corridor_width_m": 0} | data if mapped or str(data.get("kind")).lower() in UNCLEARED else data

    @model_validator(mode="after")
    def _one_ground(self) -> "WorldSettings":
        if self.site and self.site.elevation and self.relief_m:
            raise KeyedError("relief_m", "would add seeded hills to world.site.elevation. Set it to 0")
        return self
