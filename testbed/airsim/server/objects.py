"""The things in the served level that have names: its cast, its scenery, and what clients have spawned."""

import math
import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from testbed.airsim.frames import LEVEL, shifted, to_world
from testbed.airsim.server.checks import LONGEST_NAME, matching, proper, within
from testbed.airsim.server.rpc import CallError
from testbed.airsim.settings import CUBE, asset_name
from testbed.core.geometry import Array, Pose, to_euler
from testbed.world.actors import Actor, Cast
from testbed.world.mesh import POSITION, box
from testbed.world.models import Model
from testbed.world.textures import Texture

LAYER_NAMES = ("Buildings", "Foliage", "Road", "Ground")  # in the order of scenery.Layer
SKY = "SkySphere"
MAX_SPAWNED = 2000
BURIED_M = 450.0  # anything deeper is not drawn, nor is its light
STRIDE_M = 3.0  # a longer move is a jump, and does not move its legs
NOWHERE = Pose(np.full(3, np.nan), (math.nan,) * 4)
_CUBE = Model("cube", "orange", (box((-0.5,) * 3, (0.5,) * 3, (0.8, 0.45, 0.2), Texture.CONCRETE, 1, faces=6),))


@dataclass
class Thing:
    """An object that stays where it was put."""

    source: Model
    pose: Pose  # of its pivot, in the world
    scale: Array = field(default_factory=lambda: np.ones(3))
    travelled_m: float = 0.0
    _shaped: tuple[tuple[float, ...], Model, Array] | None = None

    def actor(self) -> Actor:
        """A scaled object has a mesh of its own. An actor's pivot is at its feet."""
        roll, pitch, yaw = to_euler(self.pose.attitude)
        model, position, scale = self.source, self.pose.position.round(9), tuple(self.scale.tolist())
        if scale != (1, 1, 1) or self.source is _CUBE:
            if not self._shaped or self._shaped[0] != scale:
                poses = np.array(self.source.poses)
                poses[..., POSITION] *= self.scale
                drop = np.array((0, 0, poses[..., 2].max()))
                poses[..., POSITION] -= drop
                self._shaped = scale, replace(self.source, poses=tuple(poses)), drop
            model, position = self._shaped[1], to_world(self.pose, self._shaped[2])
        return Actor(model, position, yaw, self.travelled_m, np.zeros(3), 0.0, pitch, roll)


class Objects:
    """Its methods take and give poses in AirSim's frame for objects, whose origin is `start` in the world."""

    def __init__(self) -> None:
        self._spawned: dict[str, Thing] = {}
        self._ids: dict[str, int] = {}

    def load(self, cast: Cast, peopled: bool, start: Array) -> None:
        """What clients have spawned stays."""
        self._start, self.t_s = start, 0.0
        self._assets = {"1M_Cube": _CUBE, CUBE: _CUBE} | {asset_name(model): model for model in cast.models}
        self._moving = {
            f"Traffic{slot}" if slot else "Target": replace(cast, journeys=cast.journeys[:, slot : slot + 1])
            for slot in range(cast.journeys.shape[1] * peopled)
        }
        self._pinned: dict[str, Thing] = {}

    def actors(self) -> dict[str, Actor]:
        found = {name: thing.actor() for name, thing in (self._pinned | self._spawned).items()}
        for name, cast in self._moving.items():
            for actor in cast.at(self.t_s):
                found[name] = actor
        return {name: actor for name, actor in found.items() if actor.position[2] < BURIED_M}

    def names(self) -> list[str]:
        return [*LAYER_NAMES, SKY, *self._moving, *self._pinned, *self._spawned]

    def assets(self) -> list[str]:
        return list(self._assets)

    def _thing(self, name: str, pin: bool) -> Thing | None:
        """One of the cast leaves its journey when a client takes hold of it."""
        if name not in self._moving:
            return self._spawned.get(name) or self._pinned.get(name)
        for actor in self._moving[name].at(self.t_s):
            thing = Thing(actor.model, Pose(actor.position, actor.attitude))
            if pin:
                del self._moving[name]
                self._pinned[name] = thing
            return thing
        return None

    def spawn(self, name: str, asset: str, pose: Pose, scale: Array, _physics: bool, is_blueprint: bool) -> str:
        if asset not in self._assets or is_blueprint:
            raise CallError(f"There is no {'blueprint' if is_blueprint else 'asset'} '{asset}'. See simListAssets.")
        within("A name's length", len(name), 1, LONGEST_NAME)
        within("The number of spawned objects", len(self._spawned) + 1, 0, MAX_SPAWNED)
        within("A scale", scale, 1e-3, 1e3)
        taken = set(self.names())
        final = next(each for number in range(len(taken) + 1) if (each := f"{name}{number or ''}") not in taken)
        self._spawned[final] = Thing(self._assets[asset], proper(shifted(pose, self._start), NOWHERE), scale)
        self._ids[final] = 0
        return final

    def destroy(self, name: str) -> bool:
        self._ids.pop(name, None)
        return any(group.pop(name, None) for group in (self._spawned, self._pinned, self._moving))

    def pose(self, name: str) -> Pose:
        if thing := self._thing(name, pin=False):
            return shifted(thing.pose, -self._start)
        return Pose(-self._start, LEVEL) if name in (*LAYER_NAMES, SKY) else NOWHERE

    def set_pose(self, name: str, pose: Pose, _teleport: bool) -> bool:
        if thing := self._thing(name, pin=True):
            before, thing.pose = thing.pose, proper(shifted(pose, self._start), thing.pose)
            moved_m = math.dist(before.position, thing.pose.position)
            thing.travelled_m += moved_m * (moved_m < STRIDE_M)
        return thing is not None

    def scale(self, name: str) -> Array:
        thing = self._thing(name, pin=False)
        return thing.scale if thing else np.full(3, float(name in self.names()))

    def set_scale(self, name: str, scale: Array) -> bool:
        within("A scale", scale, 1e-3, 1e3)
        if thing := self._thing(name, pin=True):
            thing.scale = scale
        return thing is not None

    def id_of(self, name: str) -> int:
        return self._ids.get(name, 0 if name == SKY else 1 + zlib.crc32(name.encode()) % 254)

    def segmentation_id(self, name: str) -> int:
        return next((self.id_of(each) for each in self.names() if each.lower() == name.lower()), -1)

    def set_segmentation_id(self, name: str, number: int, is_regex: bool) -> bool:
        within("An object ID", number, -1, 255)
        names = matching(name, self.names()) if is_regex else [each for each in self.names() if each == name]
        self._ids |= dict.fromkeys(names, max(number, 0))
        return bool(names)
