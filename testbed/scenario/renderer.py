"""The `renderer` section."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from testbed.scenario.fields import AnyCase, Coordinate, Count, Number, Section

Name = Annotated[str, Field(min_length=1, max_length=200)]


class AirSimPiece(Section):
    asset: Name | None = None
    """A static mesh to spawn, as `simListAssets` names it."""
    actor: Name | None = None
    """Instead, an actor of the level to move, as `simListSceneObjects` names it. It must be Movable."""
    stretch: bool = False
    """Scale each axis to the size of what it stands for. Otherwise it keeps its own size."""
    turn_deg: Literal[0, 90, 180, 270] = 0
    """Turns it clockwise, seen from above, if its nose is not along its X axis."""

    @model_validator(mode="after")
    def _one_source(self) -> "AirSimPiece":
        if (self.asset is None) == (self.actor is None):
            raise ValueError("needs either asset or actor")
        return self


class AirSimSettings(Section):
    host: Name = "127.0.0.1"
    """Where AirSim runs."""
    port: Count = Field(41451, ge=1, le=65535)
    """Its `ApiServerPort`."""
    dialect: Annotated[Literal["auto", "airsim", "colosseum", "cosys"], AnyCase] = "auto"
    """`airsim` covers Colosseum up to 2.2, and `colosseum` is its later array format. `auto` asks the server."""
    timeout_s: Number = Field(15, ge=0.1, le=600)
    """The run fails when one reply takes longer."""
    camera: Name = "front_center"
    """The camera to use, on AirSim's first vehicle."""
    level: Annotated[Literal["auto", "own", "generated"], AnyCase] = "auto"
    """`own` is whatever level AirSim has open. `generated` is this scenario's world, which only `testbed airsim serve`
    can draw. `auto` is `own` when `target.route` gives waypoints."""
    ground_z_m: Coordinate | None = None
    """Makes the ground level, at this place on AirSim's z axis, which points down from the player start. Left out, it
    is measured along the route."""
    light: Annotated[Literal["sun", "camera", "level"], AnyCase] = "sun"
    """`sun` sets AirSim's time of day and weather. `camera` sets the weather and makes night by dimming the picture,
    for levels whose sky does not move. `level` sets neither. A night that is not dark is an error in each case."""
    truth: Annotated[Literal["auto", "segmentation", "depth"], AnyCase] = "auto"
    """Which picture tells the target's pixels. `auto` takes depth if segmentation does not show the target."""
    target: AirSimPiece | None = None
    """What the target and its lookalikes are drawn as. Left out, a stretched cube in your own level."""
    distractors: list[AirSimPiece] = Field([], max_length=100)
    """What the traffic is drawn as, in turn. An actor is used once. Left out, stretched cubes in your own level."""
    occluders: list[AirSimPiece] = Field([], max_length=100)
    """Likewise for the parts of `world.covers_per_min` in your own level. They are always stretched."""

    @property
    def actors(self) -> list[str]:
        return [each.actor for each in (self.target, *self.distractors, *self.occluders) if each and each.actor]

    @model_validator(mode="after")
    def _actors_once(self) -> "AirSimSettings":
        if len(set(self.actors)) < len(self.actors):
            raise ValueError("names one actor twice, and it cannot be in two places")
        return self


class RendererSettings(Section):
    backend: Annotated[Literal["embedded", "airsim"], AnyCase] = "embedded"
    """`embedded` is OpenGL, on a GPU or on Mesa's CPU driver. `airsim` is AirSim, Colosseum or Cosys-AirSim."""
    samples: Literal[1, 4] = 1
    """4 turns on the embedded renderer's multisampling, for cleaner edges."""
    airsim: AirSimSettings = AirSimSettings()
