"""What an actor looks like: a built-in body in a colour, or the user's own file."""

import math
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from testbed.core.geometry import Array
from testbed.scenario.target import Axis
from testbed.world import figures
from testbed.world.mesh import BOX_CORNERS, POSITION, Mesh, quads
from testbed.world.vehicles import SHAPES, vehicle

PAINTS = {
    "white": (0.8, 0.8, 0.79),
    "silver": (0.6, 0.62, 0.64),
    "grey": (0.38, 0.39, 0.42),
    "black": (0.13, 0.13, 0.15),
    "red": (0.62, 0.13, 0.13),
    "blue": (0.16, 0.27, 0.52),
    "green": (0.2, 0.36, 0.27),
    "yellow": (0.85, 0.7, 0.18),
    "orange": (0.8, 0.4, 0.14),
    "brown": (0.42, 0.32, 0.25),
}
PAINT_SHARES = (0.22, 0.18, 0.16, 0.14, 0.1, 0.1, 0.03, 0.02, 0.02, 0.03)
_PAINT_STEPS = np.cumsum(PAINT_SHARES)[:-1].tolist()
CARS = ("sedan", "hatchback", "suv")
POSES = 10


@dataclass(frozen=True, eq=False)
class Model:
    body: str
    paint: str
    poses: tuple[Mesh, ...]  # one cycle of its movement
    cycle_m: float = 1.0  # travelled in one cycle

    @property
    def has_lights(self) -> bool:
        return self.body in SHAPES

    def looks_like(self, other: "Model") -> bool:
        return self.paint == other.paint and (self.body == other.body or {self.body, other.body} <= set(CARS))

    def pose_at(self, travelled_m: float) -> int:
        return int(travelled_m / self.cycle_m * len(self.poses)) % len(self.poses)

    @cached_property
    def points(self) -> tuple[Array, ...]:
        """The distinct vertices of each pose."""
        return tuple(np.unique(pose[..., POSITION].reshape(-1, 3), axis=0).astype(float) for pose in self.poses)

    @cached_property
    def corners(self) -> Array:
        """Of the box around all poses, shape (8, 3), the lowest coordinates first and the highest last."""
        points = np.concatenate(self.poses)[..., POSITION].reshape(-1, 3).astype(float)
        return np.where(BOX_CORNERS, points.max(0), points.min(0))

    @cached_property
    def size_m(self) -> Array:
        return self.corners[-1] - self.corners[0]

    @cached_property
    def radius_m(self) -> float:
        """Of a ball around the middle of its footprint that holds it."""
        return float(np.linalg.norm(self.corners, axis=1).max())


def random_paint(rng: np.random.Generator) -> str:
    return list(PAINTS)[bisect_right(_PAINT_STEPS, rng.random())]


@lru_cache(maxsize=512)
def built_in(body: str, paint: str, variant: int, running: bool = False) -> Model:
    colour = PAINTS[paint]
    phases = [math.tau * i / POSES for i in range(POSES)]
    if body == "person":
        return Model(
            body, paint, tuple(figures.person(colour, variant, p, running) for p in phases), 2.4 if running else 1.5
        )
    if body == "cyclist":
        return Model(body, paint, tuple(figures.cyclist(colour, variant, p) for p in phases[::2]), 4.5)
    if body == "drone":
        return Model(body, paint, tuple(figures.drone(colour, p) for p in phases[:3]), 0.5)
    return Model(body, paint, (vehicle(body, colour, variant),))


def from_file(path: Path, like: Model, forward: Axis | None = None, up: Axis | None = None) -> Model:
    """A glTF or OBJ model, scaled to the longest side of `like`."""
    from testbed.world.imported.reading import read_model

    points, colours = (each[:, [0, 1, 2, 2]] for each in read_model(path, like.body, forward, up))
    low, high = points.min((0, 1)), points.max((0, 1))
    points = (points - (*(low + high)[:2] / 2, low[2])) * like.size_m.max() / (high - low).max()
    normals = np.cross(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0])
    # Both sides are kept, since exported models often have their faces the wrong way round.
    sides = [quads(points, colours, inside=points.mean(1) + way * normals) for way in (1, -1)]
    return replace(like, paint=path.name, poses=(np.concatenate(sides),))
