"""Everything that stands still, as the renderer and the physics need it."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from testbed.core.geometry import Array
from testbed.world.draping import draped
from testbed.world.ground import FLAT, Ground
from testbed.world.mesh import FIELDS, POSITION, Mesh, place
from testbed.world.solids import Solids, intrude, leaves, overlap
from testbed.world.standing import resting, under_feet

VIEW_M = 420.0  # haze closes in completely here, on flat ground
HILLS_VIEW_M = 4500.0
SUNK_M = 0.06  # the ground is drawn this much too low, so that roads can lie on it
BENT_BY = 1.4  # a ball this much larger holds what leans or is draped on any slope


class Layer(IntEnum):
    """In drawing order."""

    SOLID = 0
    FOLIAGE = 1
    ROAD = 2
    GROUND = 3


# The columns of Scenery.pieces. A piece is a run of quads, drawn when the camera is from NEAR to FAR away.
CENTRE, RADIUS, FIRST, COUNT, NEAR, FAR, LAYER = slice(0, 3), 3, 4, 5, 6, 7, 8


@dataclass(frozen=True)
class Part:
    mesh: Mesh
    layer: Layer = Layer.SOLID
    range_m: tuple[float, float] = (0, VIEW_M)


@dataclass(frozen=True)
class Prop:
    """Something to stand in many places."""

    parts: tuple[Part, ...]
    blocks: tuple[tuple[ArrayLike, ArrayLike], ...]  # roughly, for maps: low and high corners, forward-right-up
    name: str = "the scenery"  # for the record of a collision
    leans: bool = False  # with a slope. Otherwise it is upright, and dug in on the uphill side
    drapes: bool = False  # each point keeps its height above the ground under it, as a long roof or a wire must

    @property
    def height_m(self) -> float:
        return max(float(np.asarray(high)[2]) for _, high in self.blocks)

    @cached_property
    def ball(self) -> tuple[Array, float]:
        """The parts share one, so that a near and a far version swap at exactly the same distance."""
        points = np.concatenate([part.mesh for part in self.parts])[..., POSITION].reshape(-1, 3)
        middle = (points.min(0) + points.max(0)) / 2
        return middle.astype(float), float(np.linalg.norm(points - middle, axis=1).max())

    @cached_property
    def close_up(self) -> Mesh:
        """What is drawn from close by, which is what can be hit."""
        return np.concatenate([part.mesh for part in self.parts if part.range_m[0] == 0])

    @cached_property
    def boxes(self) -> Array:
        """For each block: its centre, forward-right-down, and its half sizes."""
        low, high = np.array(self.blocks, float).reshape(-1, 2, 3).transpose(1, 0, 2)
        return np.c_[(high + low) / 2 * (1, 1, -1), (high - low) / 2]

    @cached_property
    def footprint(self) -> tuple[Array, Array]:
        """The middle and the half sizes, forward and right, of what is at its foot."""
        points = np.concatenate([part.mesh for part in self.parts])[..., POSITION].reshape(-1, 3).astype(float)
        feet = points[points[:, 2] > points[:, 2].max() - 0.3, :2]
        return (feet.max(0) + feet.min(0)) / 2, np.maximum(np.ptp(feet, axis=0) / 2, 0.1)


@dataclass(frozen=True)
class Scenery:
    mesh: Mesh
    pieces: Array
    obstacles: Array  # (n, 7): centre NED, half sizes, yaw. They are rough, and collisions are with `solids`
    names: list[str]  # of each obstacle
    lamps: Array  # (n, 6): position NED, colour
    outlines: list[Array]  # of the buildings, for maps
    ground: Ground
    solids: Solids
    wooded: bool = False  # so thickly that what is far shows only through gaps


_AS_IT_IS = np.array(((0.0, 0, 0, 1, 1, 1, 1, 0, 0, 0),))


@dataclass
class SceneryBuilder:
    """Copies are only noted until `finish`, which writes each once, straight into its place."""

    ground: Ground = FLAT
    lamps: list[Array] = field(default_factory=lambda: [np.empty((0, 6))])  # with heights above the ground
    outlines: list[Array] = field(default_factory=list)
    bare: bool = False  # from now on nothing stands, though all else is laid out as if it did
    _kept_clear: Array = field(default_factory=lambda: np.empty((0, 4)))
    _copies: list[tuple[Mesh, Array, slice, bool]] = field(default_factory=list)  # the arguments of `_place`
    _pieces: list[Array] = field(default_factory=lambda: [np.empty((0, LAYER + 1))])
    _solid: list[Array] = field(default_factory=lambda: [np.empty((0, LAYER + 1))])  # the pieces that can be hit
    _solid_names: list[str] = field(default_factory=list)
    _obstacles: list[Array] = field(default_factory=lambda: [np.empty((0, 7))])
    _names: list[str] = field(default_factory=list)
    _quads: int = 0

    def keep_clear(self, spots: Array, up_m: Array | float, radius_m: Array | float) -> None:
        """From now on, a copy that would reach into any of these balls is left out. Heights are above the ground."""
        balls = np.empty((len(spots), 4))
        balls[:, :2], balls[:, 2], balls[:, 3] = spots, self.ground.down_m(spots) - up_m, radius_m
        balls = np.r_[self._kept_clear, balls]
        self._kept_clear = balls[balls[:, 0].argsort(kind="stable")]

    def lay(self, mesh: Mesh, layer: Layer, seen_m: float | None = None) -> None:
        """Add level quads, which are draped over any hills."""
        self.add_sheet(draped(mesh, self.ground), layer, seen_m)

    def add_sheet(self, mesh: Mesh, layer: Layer, seen_m: float | None = None) -> None:
        """Add ground or road as it is, each quad a piece of its own."""
        points = mesh[..., POSITION]
        centre = points.mean(1)
        radii = np.linalg.norm(points - centre[:, None], axis=2).max(1)
        on_hills_m = HILLS_VIEW_M if layer == Layer.GROUND else 2 * VIEW_M
        seen_m = seen_m or (VIEW_M + 50 if self.ground.flat else on_hills_m)
        self._add(Part(mesh, layer, (0, seen_m)), _AS_IT_IS, centre, radii)

    def add_solids(self, mesh: Mesh, owners: NDArray[np.int_], name: str) -> None:
        """Add things that stand once, as they are. Quads of the same owner make a piece."""
        if self.bare or not len(mesh):
            return
        order = owners.argsort(kind="stable")
        mesh, (_, firsts, counts) = mesh[order], np.unique(owners[order], return_index=True, return_counts=True)
        points = mesh[..., POSITION].astype(float)
        low, high = np.minimum.reduceat(points.min(1), firsts), np.maximum.reduceat(points.max(1), firsts)
        pieces = np.zeros((len(firsts), LAYER + 1))
        pieces[:, CENTRE], pieces[:, RADIUS] = (low + high) / 2, np.linalg.norm(high - low, axis=1) / 2
        pieces[:, FIRST], pieces[:, COUNT], pieces[:, FAR] = self._quads + firsts, counts, VIEW_M + pieces[:, RADIUS]
        self._pieces.append(pieces)
        self._solid.append(pieces)
        self._solid_names += [name] * len(pieces)
        self._copies.append((mesh, _AS_IT_IS, slice(self._quads, self._quads + len(mesh)), False))
        self._quads += len(mesh)

    def stand(
        self,
        prop: Prop,
        spots: Array,
        yaw: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        tint: Array | None = None,
        anyway: bool = False,
    ) -> NDArray[np.bool_]:
        """Returns which of them had the room. With `anyway`, they stand even in what is kept clear."""
        stands = np.zeros((len(spots), 10))
        if not len(spots):
            return np.zeros(0, bool)
        stands[:, :2], stands[:, 2], stands[:, 3], stands[:, 4:7] = spots, yaw, scale, 1 if tint is None else tint
        if not self.ground.flat:
            stands[:, 7:] = self._stance(prop, spots, stands[:, 2], stands[:, 3])
        (middle, radius_m), scales = prop.ball, stands[:, 3]
        turn = np.exp(1j * stands[:, 2]) * scales
        boxes = np.concatenate((prop.boxes, [(*middle, 0, 0, 0)]))  # the ball's middle is carried along
        placed, moved = np.empty((len(boxes), len(spots), 7)), (boxes[:, :1] + 1j * boxes[:, 1:2]) * turn
        placed[..., 0], placed[..., 1] = stands[:, 0] + moved.real, stands[:, 1] + moved.imag
        placed[..., 2:6], placed[..., 6] = boxes[:, None, 2:] * scales[:, None], stands[:, 2]
        placed[..., 2] += self.ground.down_m(placed) if prop.drapes else stands[:, 7]
        bent = (prop.drapes or prop.leans) and not self.ground.flat
        balls = np.c_[placed[-1, :, :3], radius_m * scales * (BENT_BY if bent else 1)]
        fits = np.ones(len(spots), bool) if anyway else self._fit(prop, stands, balls)
        if fits.any() and not self.bare:
            self._obstacles.append(placed[:-1, fits].reshape(-1, 7))
            self._names += [prop.name] * len(self._obstacles[-1])
            stands, balls = stands[fits], balls[fits]
            for part in prop.parts:
                self._add(part, stands, balls[:, :3], balls[:, 3], prop.drapes)
                if part.range_m[0] == 0:
                    self._solid.append(self._pieces[-1])
                    self._solid_names += [prop.name] * len(stands)
        return fits

    def _fit(self, prop: Prop, stands: Array, balls: Array) -> NDArray[np.bool_]:
        fits = np.ones(len(stands), bool)
        solid = any(part.range_m[0] == 0 for part in prop.parts)
        if solid and len(self._kept_clear) and (near := overlap(balls, self._kept_clear)).any():
            copies = np.empty((near.sum(), *prop.close_up.shape), np.float32)
            self._place(prop.close_up, stands[near], copies, prop.drapes)
            fits[near] = ~intrude(copies, leaves(), self._kept_clear)
        return fits

    def _place(self, mesh: Mesh, stands: Array, copies: Mesh, drapes: bool) -> None:
        place(np.ascontiguousarray(mesh), stands, copies.reshape(-1, 4, FIELDS))
        if drapes and not self.ground.flat:
            copies[..., 2] += self.ground.down_m(copies[..., POSITION].astype(float)) + SUNK_M

    def _stance(self, prop: Prop, spots: Array, yaw: Array, scale: Array) -> Array:
        """Down, pitch and roll of each copy."""
        middle, (ahead_m, aside_m) = prop.footprint
        if prop.drapes:
            return np.zeros((len(spots), 3))
        if prop.leans:
            return resting(self.ground, spots, yaw, ahead_m * scale, aside_m * scale)
        moved = complex(*middle) * np.exp(1j * yaw) * scale
        down_m = under_feet(self.ground, spots + np.c_[moved.real, moved.imag], yaw, ahead_m * scale, aside_m * scale)
        return np.c_[down_m.max(1) + SUNK_M, np.zeros((len(spots), 2))]

    def _add(self, part: Part, stands: Array, centres: Array, radii: Array, drapes: bool = False) -> None:
        """The copies are shared evenly among as many pieces as there are centres."""
        first, self._quads = self._quads, self._quads + len(stands) * len(part.mesh)
        each, pieces = (self._quads - first) // len(centres), np.empty((len(centres), LAYER + 1))
        pieces[:, CENTRE], pieces[:, RADIUS], pieces[:, FIRST] = centres, radii, np.arange(first, self._quads, each)
        pieces[:, COUNT:] = each, *part.range_m, part.layer
        self._pieces.append(pieces)
        self._copies.append((part.mesh, stands, slice(first, self._quads), drapes))

    def finish(self) -> Scenery:
        mesh = np.empty((self._quads, 4, FIELDS), np.float32)
        for original, stands, rows, drapes in self._copies:
            self._place(original, stands, mesh[rows], drapes)
        pieces, obstacles, lamps = (np.concatenate(each) for each in (self._pieces, self._obstacles, self.lamps))
        lamps[:, 2] += self.ground.down_m(lamps)
        solid = np.concatenate(self._solid)
        solids = Solids(mesh, solid[:, :FIRST].copy(), solid[:, FIRST:NEAR].astype(np.int64, "C"), self._solid_names)
        outlines = [] if self.bare else self.outlines
        return Scenery(mesh, pieces, obstacles, self._names, lamps, outlines, self.ground, solids)
