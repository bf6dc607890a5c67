"""The rigid body and its collisions, in PyBullet. Bullet's world axes are ours: north, east and down.

Clear of everything, Bullet's own rule is applied by `step_bodies`, which costs a tenth as much as a call of Bullet.
"""

import math
import os
from functools import cache
from typing import Any

import numpy as np

from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Array, Quaternion, from_euler, into_body, to_matrix
from testbed.flight.rotors import GRAVITY, STATE_SIZE, STEP_S, airframe_row, step_bodies
from testbed.flight.touchdown import ground_gap
from testbed.scenario.airframe import AirframeSettings
from testbed.world.actors import Actor
from testbed.world.ground import Ground, Vector, down_at
from testbed.world.solids import RESTOCK_M, Solids

SENSED_M = 10.0  # clearance is measured up to this
CONTACT_M = 0.02  # Bullet begins a contact at this gap
SLOPE_FRICTION = 2.0  # Bullet multiplies it by the airframe's 0.5
_CLOSED = -1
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


def _range_m(actor: Actor, point: list[float]) -> float:
    """From a point to the actor's box."""
    outside_m = np.abs((point - actor.centre) @ to_matrix(actor.attitude)) - actor.model.size_m / 2
    return math.hypot(*np.maximum(outside_m, 0).tolist())


class Body:
    """Bullet's world has only the quads that the drone touches and the nearest actors, so any world costs the same."""

    def __init__(
        self, airframe: AirframeSettings, north_east: Array, yaw: float, solids: Solids, ground: Ground
    ) -> None:
        self._p = p = _bullet()
        self.half_size_m, self._radius_m = airframe.half_size_m, math.hypot(*airframe.half_size_m)
        self._free_m = self._radius_m + 0.1  # with nothing this near its centre, the airframe touches nothing
        self._id = {"physicsClientId": _empty_client()}
        p.setGravity(0, 0, GRAVITY, **self._id)
        p.setPhysicsEngineParameter(fixedTimeStep=STEP_S, deterministicOverlappingPairs=1, **self._id)
        plane = p.createCollisionShape(p.GEOM_PLANE, planeNormal=(0, 0, -1), **self._id)
        self._plane = p.createMultiBody(0, plane, useMaximalCoordinates=True, **self._id)
        self.ground, self._hilly = ground, not ground.flat
        if self._hilly:  # or it would slide down any slope that it landed on
            p.changeDynamics(self._plane, -1, lateralFriction=SLOPE_FRICTION, **self._id)
        self._pad = float(north_east[0]), float(north_east[1]), float(ground.down_m(north_east))
        self._aloft_m, self._aloft_at = 0.0, [0.0, 0.0, 0.0]  # a ball that holds no ground
        self._drone = self._box(
            airframe.mass_kg, (*north_east, self._pad[2] - self.half_size_m[2]), self.half_size_m, from_euler(0, 0, yaw)
        )
        p.changeDynamics(self._drone, -1, mass=airframe.mass_kg, localInertiaDiagonal=airframe.inertia_kgm2, **self._id)
        p.changeDynamics(self._drone, -1, linearDamping=0, angularDamping=0, **self._id)
        self._solids, self._nearby = solids, solids.around((math.inf,) * 3, 0.0)
        self._touched: dict[int, int] = {}  # Bullet's bodies, by their quad's place among those nearby
        self._present: dict[tuple[int, int], int] = {}  # and by their actor's slot and model
        self._actors: list[Actor] = []  # those that are near
        self._stocked_at = [math.inf] * 3
        self._airframe, self._inertia = airframe_row(airframe)[None], np.array([airframe.inertia_kgm2], float)
        self._clear_m, self._clear_at = math.inf, [0.0, 0.0, 0.0]  # a ball that holds no obstacle
        self.gap_m = SENSED_M  # to the nearest obstacle or actor, as of the last `surround`
        self.nearest: str | Actor | None = None  # that obstacle's name, or that actor
        self.state = np.zeros((1, STATE_SIZE))
        self._read()

    def _box(self, mass_kg: float, centre: Any, half_m: Any, attitude: Quaternion) -> int:
        p, (w, x, y, z) = self._p, attitude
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
        if self._hilly and (aloft_m := self._aloft_m - math.dist((north, east, down), self._aloft_at)) <= self._free_m:
            aloft_m = self._ground_gap()[1]
        return (
            min(aloft_m, self._clear_m - math.dist((north, east, down), self._clear_at)) > self._free_m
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
        self.gap_m, self.nearest = self._survey()
        if self._present:
            self._show_bullet()
        for (slot, _), other in self._present.items():
            for point in self._p.getClosestPoints(self._drone, other, max(self.gap_m, 0.0), **self._id):
                if point[8] < self.gap_m:
                    self.gap_m, self.nearest = point[8], self._actors[slot]

    def _survey(self) -> tuple[float, str | None]:
        """Find how far the air is clear. Returns the gap to the nearest scenery, and its name."""
        gap_m, name = self._survey_scenery()
        self._clear_at = self.values[:3]
        self._clear_m = self._survey_actors(gap_m + min(self.half_size_m))
        return gap_m, name

    def _survey_scenery(self) -> tuple[float, str | None]:
        north, east, down, _, _, _, w, x, y, z = self.values[:10]
        if math.dist((north, east, down), self._stocked_at) > RESTOCK_M:
            self._keep_touching([])
            self._nearby = self._solids.around((north, east, down), SENSED_M + self._radius_m)
            self._stocked_at = [north, east, down]
        if not len(self._nearby.quads):
            return SENSED_M, None
        box = self.state[0, :3], to_matrix((w, x, y, z)), self.half_size_m
        gaps_m = self._nearby.gaps_m(box, SENSED_M, CONTACT_M)
        gap_m = float(gaps_m[nearest := gaps_m.argmin()])
        self._keep_touching(np.flatnonzero(gaps_m < CONTACT_M).tolist() if gap_m < CONTACT_M else [])
        return (gap_m, self._solids.names[self._nearby.pieces[nearest]]) if gap_m < SENSED_M else (SENSED_M, None)

    def _keep_touching(self, quads: list[int]) -> None:
        p = self._p
        for quad in self._touched.keys() - quads:
            p.removeBody(self._touched.pop(quad), **self._id)
        for quad in quads:
            if quad not in self._touched:
                corners = self._nearby.quads[quad, :, :3].astype(float)
                shape = p.createCollisionShape(p.GEOM_MESH, vertices=(corners - corners.mean(0)).tolist(), **self._id)
                at = corners.mean(0).tolist()
                self._touched[quad] = p.createMultiBody(0, shape, -1, at, useMaximalCoordinates=True, **self._id)

    def _survey_actors(self, clear_m: float) -> float:
        """Leaves in Bullet's world those that may be the nearest, and returns how far the air is clear of them too."""
        p, ranges_m = self._p, [_range_m(actor, self._clear_at) for actor in self._actors]
        wanted = {
            (slot, id(actor.model)): actor
            for slot, (actor, range_m) in enumerate(zip(self._actors, ranges_m, strict=True))
            if range_m < min([*ranges_m, clear_m]) + self._free_m
        }
        for key in [key for key in self._present if key not in wanted]:
            p.removeBody(self._present.pop(key), **self._id)
        for key, actor in wanted.items():
            centre, (w, x, y, z) = actor.centre.tolist(), actor.attitude
            if key in self._present:
                p.resetBasePositionAndOrientation(self._present[key], centre, (x, y, z, w), **self._id)
            else:
                self._present[key] = self._box(0, centre, (actor.model.size_m / 2).tolist(), (w, x, y, z))
        return min([*ranges_m, clear_m])

    def reach_m(self, direction: tuple[float, float, float]) -> float:
        """How far the airframe extends from its centre along a unit vector of the world."""
        w, x, y, z = self.values[6:10]
        forward, right, down = into_body((w, x, y, z), direction)
        length_m, width_m, height_m = self.half_size_m
        return abs(forward) * length_m + abs(right) * width_m + abs(down) * height_m

    def above_ground_m(self) -> float:
        """From the airframe's surface to the nearest ground, in any direction."""
        return self._ground_gap()[0] if self._hilly else -self.values[2] - self.reach_m((0.0, 0.0, 1.0))

    def height_m(self) -> float:
        """Of its centre, above the ground straight below."""
        north, east, down = self.values[:3]
        return down_at(self.ground, north, east) - down if self._hilly else -down

    def _ground_gap(self) -> tuple[float, float, Vector]:
        found = ground_gap(self.ground, self.state[0], self.half_size_m, self._pad, SENSED_M + self._free_m)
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
