"""Everything that stands still, as the renderer and the physics need it."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from testbed.controllers.geometry import Array
from testbed.world.mesh import COLOUR, FIELDS, POSITION, Mesh, place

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

    @property
    def height_m(self) -> float:
        return max(float(np.asarray(high)[2]) for _, high in self.blocks)


@dataclass(frozen=True)
class Scenery:
    mesh: Mesh
    pieces: Array
    obstacles: Array  # (n, 7): centre NED, half sizes, yaw
    lamps: Array  # (n, 6): position NED, colour
    outlines: list[Array]  # of the buildings, for maps


@dataclass
class SceneryBuilder:
    meshes: list[Mesh] = field(default_factory=list)
    pieces: list[Array] = field(default_factory=list)
    obstacles: list[Array] = field(default_factory=lambda: [np.empty((0, 7))])
    lamps: list[Array] = field(default_factory=lambda: [np.empty((0, 6))])
    outlines: list[Array] = field(default_factory=list)

    def lay(self, mesh: Mesh, layer: Layer) -> None:
        """Add ground or road, each quad a piece of its own."""
        points = mesh[..., POSITION]
        centre = points.mean(1)
        self._add(
            mesh[:, None], centre, np.linalg.norm(points - centre[:, None], axis=2).max(1), layer, (0, VIEW_M + 50)
        )

    def stand(
        self, prop: Prop, spots: Array, yaw: ArrayLike = 0.0, scale: ArrayLike = 1.0, tint: Array | None = None
    ) -> None:
        if not len(spots):
            return
        yaws, scales = np.broadcast_to(yaw, len(spots)), np.broadcast_to(scale, len(spots))

        def placed(point: Array) -> Array:
            north, east = (
                point[0] * np.cos(yaws) - point[1] * np.sin(yaws),
                point[0] * np.sin(yaws) + point[1] * np.cos(yaws),
            )
            return np.c_[spots + np.c_[north, east] * scales[:, None], point[2] * scales]

        # The parts share one centre, so that a near and a far version swap at exactly the same distance.
        points = np.concatenate([part.mesh for part in prop.parts])[..., POSITION].reshape(-1, 3)
        middle = (points.min(0) + points.max(0)) / 2
        radii = np.linalg.norm(points - middle, axis=1).max() * scales
        for part in prop.parts:
            copies = place(part.mesh, spots, yaws, scales)
            if tint is not None:
                copies[..., COLOUR] *= tint[:, None, None].astype(np.float32)
            self._add(copies, placed(middle), radii, part.layer, part.range_m)
        for low, high in prop.blocks:
            centre, half = np.add(high, low) / 2 * (1, 1, -1), np.subtract(high, low) / 2
            self.obstacles.append(np.c_[placed(centre), half * scales[:, None], yaws])

    def _add(
        self, copies: NDArray[np.float32], centres: Array, radii: Array, layer: Layer, range_m: tuple[float, float]
    ) -> None:
        count, each = copies.shape[:2]
        first = sum(map(len, self.meshes)) + each * np.arange(count)
        self.pieces.append(np.c_[centres, radii, first, np.tile((each, *range_m, layer), (count, 1))])
        self.meshes.append(copies.reshape(-1, 4, FIELDS))

    def finish(self) -> Scenery:
        pieces, obstacles, lamps = (np.concatenate(each) for each in (self.pieces, self.obstacles, self.lamps))
        return Scenery(np.concatenate(self.meshes), pieces, obstacles, lamps, self.outlines)
