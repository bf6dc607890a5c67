"""Which AirSim object stands for which actor or cover, and where each must be put to fill that place."""

import math
from dataclasses import dataclass

import numpy as np

from testbed.airsim.client import Request
from testbed.airsim.frames import to_world
from testbed.airsim.level import PARKED, Level
from testbed.airsim.settings import CUBE, asset_name
from testbed.airsim.survey import Shape, survey_object
from testbed.core.errors import BadInputError
from testbed.core.geometry import Array, Pose, from_euler, multiply, to_matrix
from testbed.core.plugins import nearest
from testbed.scenario.renderer import AirSimPiece
from testbed.scenario.schema import Scenario
from testbed.world.actors import MODEL, Actor
from testbed.world.build import World
from testbed.world.models import Model
from testbed.world.routes import SAMPLE_S

STRETCHED_CUBE = AirSimPiece(asset=CUBE, stretch=True)


@dataclass
class Prop:
    """An object in the level."""

    name: str
    piece: AirSimPiece
    own_scale: Array
    offset: Array  # of its pivot from the middle of its footprint
    model: Model | None = None
    at: tuple[float, ...] | None = None  # position and attitude as last set; None when parked


class Staging:
    def __init__(self, level: Level, scenario: Scenario, world: World, origin: Array) -> None:
        """`origin` is where the world's origin is in the level."""
        self._level, self._world, self._origin = level, world, origin
        self._settings, self._lookalikes = scenario.renderer.airsim, scenario.target.lookalikes
        self._shapes: dict[tuple[str | None, str | None], Shape] = {}
        self._props: dict[int, Prop] = {}
        self._spawned_show = True  # in segmentation
        journeys, covers = world.cast.journeys, world.scenery.obstacles if world.own_level else np.empty((0, 7))
        roles = {
            slot: [world.cast.models[int(index)] for index in dict.fromkeys(column[~np.isnan(column)].tolist())]
            for slot, column in enumerate(journeys[..., MODEL].T)
        }
        cover_pieces = [_in_turn(self._settings.occluders, index) for index in range(len(covers))]
        objects = self._check([*(self._piece(slot, each) for slot in roles for each in roles[slot]), *cover_pieces])
        self._target_id = level.rarest_id(objects)
        for slot, models in roles.items():
            if models:
                self._cast(slot, models[0])
        for piece, row in zip(cover_pieces, covers, strict=True):
            prop = self._bring(piece.model_copy(update={"stretch": True}), False)
            self._fit(prop, 2 * row[3:6])
            level.client.call(*self._move(prop, Pose(row[:3] + np.array((0, 0, row[5])), from_euler(0, 0, row[6]))))
        target = self._props[0]
        shape = self._shape(target)
        self.colour = shape.colour if self._spawned_show else None
        stretch, turned = self._fitted(target, world.cast.models[0].size_m)
        self.target_points = turned + target.offset  # in the actor's axes
        self.spacing_m = shape.spacing_m * float(stretch.max())
        self.target_label = target.piece.asset or target.piece.actor or ""
        self.count = len(self._props) + len(covers)

    def _piece(self, slot: int, model: Model) -> AirSimPiece:
        target, distractors = self._settings.target, self._settings.distractors
        if target and (slot == 0 or (slot <= self._lookalikes and target.asset)):
            return target
        if target and slot <= self._lookalikes:
            raise BadInputError(
                "An actor cannot be copied for target.lookalikes. Give renderer.airsim.target an asset."
            )
        if distractors and slot > self._lookalikes:
            return _in_turn(distractors, slot - self._lookalikes - 1)
        return STRETCHED_CUBE if self._world.own_level else AirSimPiece(asset=asset_name(model))

    def _check(self, pieces: list[AirSimPiece]) -> list[str]:
        """Before anything is spawned, since an unknown asset crashes AirSim. Returns the level's objects."""
        assets, objects = self._level.client.call_all([("simListAssets",), ("simListSceneObjects", ".*")])
        for piece in dict.fromkeys(pieces):
            kind, name, known = ("asset", piece.asset, assets) if piece.asset else ("actor", piece.actor, objects)
            if name not in known:
                raise BadInputError(
                    f"AirSim has no {kind} '{name}'. Name one that it has under renderer.airsim.target, distractors "
                    f"or occluders; `testbed airsim check --list` shows them. {nearest(str(name), known[:2000])[:300]}"
                )
        return list(objects)

    def _bring(self, piece: AirSimPiece, is_target: bool) -> Prop:
        if piece.actor:
            scale = self._level.borrow(piece.actor, self._target_id if is_target else None)
            prop = Prop(piece.actor, piece, scale, np.zeros(3), at=())
        else:
            name, shows = self._level.spawn(str(piece.asset), self._target_id if is_target else 0)
            prop, self._spawned_show = Prop(name, piece, np.ones(3), np.zeros(3)), self._spawned_show and shows
        if is_target:
            self._shape(prop)
        return prop

    def _cast(self, slot: int, model: Model) -> None:
        piece, prop = self._piece(slot, model), self._props.get(slot)
        if prop and prop.piece != piece:
            self._level.destroy(prop.name)
        if not prop or prop.piece != piece:
            self._props[slot] = prop = self._bring(piece, slot == 0)
        prop.model = model
        if piece.asset != asset_name(model):  # our server's own models have their pivots at their feet
            self._fit(prop, model.size_m)

    def _shape(self, prop: Prop) -> Shape:
        key = prop.piece.asset, prop.piece.actor
        if key not in self._shapes:
            self._shapes[key] = survey_object(self._level, prop.name, str(key[0] or key[1]))
        return self._shapes[key]

    def _fitted(self, prop: Prop, size_m: Array) -> tuple[Array, Array]:
        """The scale along the object's own axes, and its points once scaled and turned."""
        points, turn = self._shape(prop).points, to_matrix(from_euler(0, 0, math.radians(prop.piece.turn_deg)))
        stretch = np.abs(size_m @ turn) / np.ptp(points, axis=0) if prop.piece.stretch else np.ones(3)
        return stretch, (points * stretch) @ turn.T

    def _fit(self, prop: Prop, size_m: Array) -> None:
        stretch, points = self._fitted(prop, size_m)
        low, high = points.min(0), points.max(0)
        prop.offset = -np.r_[(low + high)[:2] / 2, high[2]]
        if prop.piece.stretch:
            self._level.client.call("simSetObjectScale", prop.name, prop.own_scale * stretch)

    def _move(self, prop: Prop, feet: Pose) -> Request:
        turned = multiply(feet.attitude, from_euler(0, 0, math.radians(prop.piece.turn_deg)))
        return "simSetObjectPose", prop.name, Pose(to_world(feet, prop.offset) + self._origin, turned), True

    def moves(self, t_s: float, actors: list[Actor]) -> list[Request]:
        """What brings the level to that instant."""
        sample = int(max(t_s, 0) / SAMPLE_S)
        present = np.flatnonzero(~np.isnan(self._world.cast.journeys[sample : sample + 2, :, MODEL].sum(0)))
        return self._moves(dict(zip(present.tolist(), actors, strict=True)))

    def clear(self) -> list[Request]:
        """What takes every actor out of sight."""
        return self._moves({})

    def _moves(self, actors: dict[int, Actor]) -> list[Request]:
        moves = []
        for slot in self._props:
            actor = actors.get(slot)
            if actor and actor.model is not self._props[slot].model:
                self._cast(slot, actor.model)
            prop, at = self._props[slot], actor and (*actor.position.tolist(), *actor.attitude)
            if at != prop.at:
                parking = "simSetObjectPose", prop.name, PARKED, True
                moves.append(self._move(prop, Pose(actor.position, actor.attitude)) if actor else parking)
                prop.at = at
        return moves


def _in_turn(pieces: list[AirSimPiece], index: int) -> AirSimPiece:
    """Each piece once, and then the assets among them again and again."""
    assets = [each for each in pieces if each.asset] or [STRETCHED_CUBE]
    return pieces[index] if index < len(pieces) else assets[(index - len(pieces)) % len(assets)]
