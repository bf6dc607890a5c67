"""Everything that stands still, as the renderer and the physics need it."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from testbed.core.geometry import Array
from testbed.world.mesh import FIELDS, POSITION, Mesh, place

VIEW_M = 420.0  # haze closes in completely here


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
    blocks: tuple[tuple[ArrayLike, ArrayLike], ...]  # what can be hit: low and high corners, forward-right-up
    name: str = "the scenery"  # for the record of a collision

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
    def boxes(self) -> Array:
        """For each block: its centre, forward-right-down, and its half sizes."""
        low, high = np.array(self.blocks, float).reshape(-1, 2, 3).transpose(1, 0, 2)
        return np.c_[(high + low) / 2 * (1, 1, -1), (high - low) / 2]


@dataclass(frozen=True)
class Scenery:
    mesh: Mesh
    pieces: Array
    obstacles: Array  # (n, 7): centre NED, half sizes, yaw
    names: list[str]  # of each obstacle
    lamps: Array  # (n, 6): position NED, colour
    outlines: list[Array]  # of the buildings, for maps


_AS_IT_IS = np.array(((0.0, 0, 0, 1, 1, 1, 1),))


@dataclass
class SceneryBuilder:
    """Copies are only noted until `finish`, which writes each once, straight into its place."""

    lamps: list[Array] = field(default_factory=lambda: [np.empty((0, 6))])
    outlines: list[Array] = field(default_factory=list)
    _copies: list[tuple[Mesh, Array, slice]] = field(default_factory=list)  # the arguments of `place`
    _pieces: list[Array] = field(default_factory=list)
    _obstacles: list[Array] = field(default_factory=lambda: [np.empty((0, 7))])
    _names: list[str] = field(default_factory=list)
    _quads: int = 0

    def lay(self, mesh: Mesh, layer: Layer) -> None:
        """Add ground or road, each quad a piece of its own."""
        points = mesh[..., POSITION]
        centre = points.mean(1)
        radii = np.linalg.norm(points - centre[:, None], axis=2).max(1)
        self._add(Part(mesh, layer, (0, VIEW_M + 50)), _AS_IT_IS, centre, radii)

    def stand(
        self, prop: Prop, spots: Array, yaw: ArrayLike = 0.0, scale: ArrayLike = 1.0, tint: Array | None = None
    ) -> None:
        if not len(spots):
            return
        stands = np.empty((len(spots), 7))
        stands[:, :2], stands[:, 2], stands[:, 3], stands[:, 4:] = spots, yaw, scale, 1 if tint is None else tint
        (middle, radius_m), scales = prop.ball, stands[:, 3]
        turn = np.exp(1j * stands[:, 2]) * scales
        boxes = np.concatenate((prop.boxes, [(*middle, 0, 0, 0)]))  # the ball's middle is carried along
        placed, moved = np.empty((len(boxes), len(spots), 7)), (boxes[:, :1] + 1j * boxes[:, 1:2]) * turn
        placed[..., 0], placed[..., 1] = stands[:, 0] + moved.real, stands[:, 1] + moved.imag
        placed[..., 2:6], placed[..., 6] = boxes[:, None, 2:] * scales[:, None], stands[:, 2]
        self._obstacles.append(placed[:-1].reshape(-1, 7))
        self._names += [prop.name] * len(self._obstacles[-1])
        for part in prop.parts:
            self._add(part, stands, placed[-1, :, :3], radius_m * scales)

    def _add(self, part: Part, stands: Array, centres: Array, radii: Array) -> None:
        """The copies are shared evenly among as many pieces as there are centres."""
        first, self._quads = self._quads, self._quads + len(stands) * len(part.mesh)
        each, pieces = (self._quads - first) // len(centres), np.empty((len(centres), LAYER + 1))
        pieces[:, CENTRE], pieces[:, RADIUS], pieces[:, FIRST] = centres, radii, np.arange(first, self._quads, each)
        pieces[:, COUNT:] = each, *part.range_m, part.layer
        self._pieces.append(pieces)
        self._copies.append((part.mesh, stands, slice(first, self._quads)))

    def finish(self) -> Scenery:
        mesh = np.empty((self._quads, 4, FIELDS), np.float32)
        for original, stands, rows in self._copies:
            place(np.ascontiguousarray(original), stands, mesh[rows])
        pieces, obstacles, lamps = (np.concatenate(each) for each in (self._pieces, self._obstacles, self.lamps))
        return Scenery(mesh, pieces, obstacles, self._names, lamps, self.outlines)
