"""The rigid body and its collisions, in PyBullet. Bullet's world axes are ours: north, east and down.

Clear of everything, Bullet's own rule is applied by `step_bodies`, which costs a tenth as much as a call of Bullet.
"""

import math
import os
from functools import cache
from typing import Any

import numpy as np

from testbed.compiler import jit
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Array, from_euler, into_body, to_matrix
from testbed.flight.rotors import GRAVITY, STATE_SIZE, STEP_S, airframe_row, step_bodies
from testbed.flight.touchdown import ground_gap
from testbed.scenario.schema import AirframeSettings
from testbed.world.actors import Actor
from testbed.world.ground import Ground, Vector, down_at

HALF_SIZE_M = (0.28, 0.35, 0.1)  # to the rotors' tips
SENSED_M = 10.0  # clearance is measured up to this
RESTOCK_M = 3.0
_CLOSED = -1
RADIUS_M = math.hypot(*HALF_SIZE_M)
CLEAR_M = RADIUS_M + 0.1  # with nothing this near its centre, the airframe touches nothing
CALM_MPS, CALM_RAD_PER_S = 90.0, 10.0  # beyond these, Bullet's limits and its exact rotation begin to tell
_spare_clients: list[int] = []  # connecting takes ten times as long as clearing one


@cache
def _bullet() -> Any:
    """Importing it prints its build date from C, which no setting turns off."""
    kept = os.dup(2)
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            import pybullet
        finally:
            os.dup2(kept, 2)
            os.close(kept)
    return pybullet


def _empty_client() -> int:
    try:
        return _spare_clients.pop()
    except IndexError:
        return int(_bullet().connect(_bullet().DIRECT))


@jit()
def _ranges_m(boxes: Array, north: float, east: float, down: float) -> Array:
    """From a point to each box, a row of centre, half sizes and yaw."""
    ranges = np.empty(len(boxes))
    for i in range(len(boxes)):
        x, y, cos, sin = north - boxes[i, 0], east - boxes[i, 1], math.cos(boxes[i, 6]), math.sin(boxes[i, 6])
        ahead, aside = abs(x * cos + y * sin) - boxes[i, 3], abs(y * cos - x * sin) - boxes[i, 4]
        above = abs(down - boxes[i, 2]) - boxes[i, 5]
        ranges[i] = math.sqrt(max(ahead, 0.0) ** 2 + max(aside, 0.0) ** 2 + max(above, 0.0) ** 2)
    return ranges


class Body:
    """Only what the drone may touch, or be nearest to, is in Bullet's world. So any size of world costs the same."""

    def __init__(
        self, airframe: AirframeSettings, north_east: Array, yaw: float, obstacles: Array, ground: Ground
    ) -> None:
        self._p = p = _bullet()
        self._id = {"physicsClientId": _empty_client()}
        p.setGravity(0, 0, GRAVITY, **self._id)
        p.setPhysicsEngineParameter(fixedTimeStep=STEP_S, deterministicOverlappingPairs=1, **self._id)
        plane = p.createCollisionShape(p.GEOM_PLANE, planeNormal=(0, 0, -1), **self._id)
        self._plane = p.createMultiBody(0, plane, useMaximalCoordinates=True, **self._id)
        self.ground, self._hilly = ground, not ground.flat
        self._pad = float(north_east[0]), float(north_east[1]), float(ground.down_m(north_east))
        self._aloft_m, self._aloft_at = 0.0, [0.0, 0.0, 0.0]  # a ball that holds no ground
        self._drone = self._box(airframe.mass_kg, (*north_east, self._pad[2] - HALF_SIZE_M[2]), HALF_SIZE_M, yaw)
        p.changeDynamics(self._drone, -1, mass=airframe.mass_kg, localInertiaDiagonal=airframe.inertia_kgm2, **self._id)
        p.changeDynamics(self._drone, -1, linearDamping=0, angularDamping=0, **self._id)
        self._obstacles = obstacles
        self._present: dict[int | tuple[int, int], int] = {}
        self._nearby: list[int] = []
        self._nearby_boxes = obstacles[:0]
        self._actors: list[Actor] = []  # those that are near
        self._stocked_at = [math.inf] * 3
        self._airframe, self._inertia = airframe_row(airframe)[None], np.array([airframe.inertia_kgm2], float)
        self._clear_m, self._clear_at = math.inf, [0.0, 0.0, 0.0]  # a ball that holds no obstacle
        self.gap_m = SENSED_M  # to the nearest obstacle or actor, as of the last `surround`
        self.nearest: int | Actor | None = None  # that obstacle's number, or that actor
        self.state = np.zeros((1, STATE_SIZE))
        self._read()

    def _box(self, mass_kg: float, centre: Any, half_m: Any, yaw: float) -> int:
        p, (w, x, y, z) = self._p, from_euler(0, 0, yaw)
        shape = p.createCollisionShape(p.GEOM_BOX, halfExtents=half_m, **self._id)
        # Plain rigid bodies are cheap to add, but lose their mass when their inertia is set.
        return int(
            p.createMultiBody(mass_kg, shape, -1, centre, (x, y, z, w), useMaximalCoordinates=not mass_kg, **self._id)
        )

    def _read(self) -> None:
        position, (x, y, z, w) = self._p.getBasePositionAndOrientation(self._drone, **self._id)
        velocity, (a, b, c) = self._p.getBaseVelocity(self._drone, **self._id)
        # The world's turn rate, turned into body axes by the inverse attitude.
        u, v, t = 2 * (z * b - y * c), 2 * (x * c - z * a), 2 * (y * a - x * b)
        rates = a + w * u + z * v - y * t, b + w * v + x * t - z * u, c + w * t + y * u - x * v
        self.state[0], self._in_bullet = (*position, *velocity, w, x, y, z, *rates), True
        self._note_state()

    def _note_state(self) -> None:
        self.values: list[float] = self.state[0].tolist()  # the same, for quick arithmetic
        if not math.isfinite(self.values[2]):
            raise CouldNotFinishError("The flight model diverged. Check the airframe and the autopilot's gains.")

    def _show_bullet(self) -> None:
        """Where the drone is, which is all that distances need."""
        if not self._in_bullet:
            w, x, y, z = self.values[6:10]
            self._p.resetBasePositionAndOrientation(self._drone, self.values[:3], (x, y, z, w), **self._id)

    def _hand_to_bullet(self) -> None:
        if not self._in_bullet:
            self._show_bullet()
            w, x, y, z = self.values[6:10]
            turn_rate = (to_matrix((w, x, y, z)) @ self.values[10:]).tolist()
            self._p.resetBaseVelocity(self._drone, self.values[3:6], turn_rate, **self._id)

    def _flies_free(self) -> bool:
        north, east, down, v_north, v_east, v_down, _, _, _, _, p, q, r = self.values
        aloft_m = -down
        if self._hilly and (aloft_m := self._aloft_m - math.dist((north, east, down), self._aloft_at)) <= CLEAR_M:
            aloft_m = self._ground_gap()[1]
        return (
            min(aloft_m, self._clear_m - math.dist((north, east, down), self._clear_at)) > CLEAR_M
            and math.hypot(v_north, v_east, v_down) < CALM_MPS
            and math.hypot(p, q, r) < CALM_RAD_PER_S
        )

    def step(self, wrench: Array) -> None:
        """A force in world axes and a torque in body axes, shape (1, 6), for one step."""
        if self._flies_free():
            step_bodies(self.state, wrench, self._airframe, self._inertia)
            self._in_bullet = False
            self._note_state()
            return
        p, push = self._p, wrench[0].tolist()
        if self._clear_m < math.inf:  # before the first `surround` there is only the ground
            self._survey()
        if self._hilly:
            self._lay_plane()
        self._hand_to_bullet()
        p.applyExternalForce(self._drone, -1, push[:3], self.values[:3], p.WORLD_FRAME, **self._id)
        p.applyExternalTorque(self._drone, -1, push[3:], p.LINK_FRAME, **self._id)
        p.stepSimulation(**self._id)
        self._read()

    def surround(self, actors: list[Actor]) -> None:
        """Note where the actors now are, and measure the clearance."""
        position = self.values[:3]
        self._actors = [actor for actor in actors if math.dist(actor.position.tolist(), position) < SENSED_M + 5]
        self.gap_m, self.nearest = SENSED_M, None
        self._survey()
        if self._present:
            self._show_bullet()
        for key, other in self._present.items():
            for point in self._p.getClosestPoints(self._drone, other, max(self.gap_m, 0.0), **self._id):
                if point[8] < self.gap_m:
                    self.gap_m, self.nearest = point[8], self._actors[key[0]] if isinstance(key, tuple) else key

    def _survey(self) -> None:
        """Find how far the air is clear, and leave in Bullet's world the bodies that may be the nearest."""
        p, position = self._p, self.values[:3]
        if math.dist(position, self._stocked_at) > RESTOCK_M:
            nearby = np.flatnonzero(_ranges_m(self._obstacles, *position) < SENSED_M + RESTOCK_M + CLEAR_M)
            self._stocked_at, self._nearby, self._nearby_boxes = position, nearby.tolist(), self._obstacles[nearby]
        moving = [(*each.centre.tolist(), *(each.model.size_m / 2).tolist(), each.yaw) for each in self._actors]
        boxes = np.concatenate((self._nearby_boxes, moving)) if moving else self._nearby_boxes
        keys: list[int | tuple[int, int]] = [
            *self._nearby,
            *((slot, id(actor.model)) for slot, actor in enumerate(self._actors)),
        ]
        ranges_m = _ranges_m(boxes, *position).tolist()
        self._clear_m, self._clear_at = min([*ranges_m, SENSED_M]), position
        wanted = {keys[i]: boxes[i].tolist() for i, each in enumerate(ranges_m) if each < self._clear_m + CLEAR_M}
        for key in [key for key in self._present if key not in wanted]:
            p.removeBody(self._present.pop(key), **self._id)
        for key, box in wanted.items():
            if key not in self._present:
                self._present[key] = self._box(0, box[:3], box[3:6], box[6])
            elif isinstance(key, tuple):
                w, x, y, z = from_euler(0, 0, box[6])
                p.resetBasePositionAndOrientation(self._present[key], box[:3], (x, y, z, w), **self._id)

    def reach_m(self, direction: tuple[float, float, float]) -> float:
        """How far the airframe extends from its centre along a unit vector of the world."""
        w, x, y, z = self.values[6:10]
        forward, right, down = into_body((w, x, y, z), direction)
        return abs(forward) * HALF_SIZE_M[0] + abs(right) * HALF_SIZE_M[1] + abs(down) * HALF_SIZE_M[2]

    def above_ground_m(self) -> float:
        """From the airframe's surface to the nearest ground, in any direction."""
        return self._ground_gap()[0] if self._hilly else -self.values[2] - self.reach_m((0.0, 0.0, 1.0))

    def height_m(self) -> float:
        """Of its centre, above the ground straight below."""
        north, east, down = self.values[:3]
        return down_at(self.ground, north, east) - down if self._hilly else -down

    def _ground_gap(self) -> tuple[float, float, Vector]:
        found = ground_gap(self.ground, self.state[0], HALF_SIZE_M, self._pad, SENSED_M + CLEAR_M)
        self._aloft_m, self._aloft_at = found[1], self.values[:3]
        return found

    def _lay_plane(self) -> None:
        """Bullet's ground is a plane, with the slope and the gap of the real ground where that is nearest."""
        gap_m, _, way = self._ground_gap()
        at = np.add(self.values[:3], np.multiply(way, gap_m + self.reach_m(way))).tolist()
        turn = np.array((-way[1], way[0], 0, 1 + way[2]))  # from straight down to that way
        self._p.resetBasePositionAndOrientation(self._plane, at, (turn / np.linalg.norm(turn)).tolist(), **self._id)

    def touching(self) -> bool:
        """Whether anything pushed on the airframe in the last step."""
        points = self._p.getContactPoints(self._drone, **self._id) if self._in_bullet else ()
        return any(point[9] > 0 or point[8] <= 0 for point in points)

    def close(self) -> None:
        client, self._id = self._id["physicsClientId"], {"physicsClientId": _CLOSED}
        if client != _CLOSED:
            self._p.resetSimulation(physicsClientId=client)
            _spare_clients.append(client)
