"""The rigid body and its collisions, in PyBullet. Bullet's world axes are ours: north, east and down."""

import math
import os
from collections.abc import Hashable
from functools import cache
from typing import Any

import numpy as np

from testbed.controllers.geometry import Array, from_euler
from testbed.flight.rotors import GRAVITY, STATE_SIZE, STEP_S
from testbed.scenario.schema import AirframeSettings
from testbed.tracker.errors import CouldNotFinishError
from testbed.world.actors import Actor

HALF_SIZE_M = (0.28, 0.35, 0.1)  # to the rotors' tips
SENSED_M = 10.0  # clearance is measured up to this
RESTOCK_M = 3.0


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


class Body:
    """Only the obstacles near the drone are in Bullet's world, so that a step costs the same in a world of any size."""

    def __init__(self, airframe: AirframeSettings, north_east: Array, yaw: float, obstacles: Array) -> None:
        self._p = p = _bullet()
        self._id = {"physicsClientId": p.connect(p.DIRECT)}
        p.setGravity(0, 0, GRAVITY, **self._id)
        p.setPhysicsEngineParameter(fixedTimeStep=STEP_S, deterministicOverlappingPairs=1, **self._id)
        ground = p.createCollisionShape(p.GEOM_PLANE, planeNormal=(0, 0, -1), **self._id)
        p.createMultiBody(0, ground, useMaximalCoordinates=True, **self._id)
        self._drone = self._box(airframe.mass_kg, (*north_east, -HALF_SIZE_M[2]), HALF_SIZE_M, yaw)
        p.changeDynamics(self._drone, -1, mass=airframe.mass_kg, localInertiaDiagonal=airframe.inertia_kgm2, **self._id)
        p.changeDynamics(self._drone, -1, linearDamping=0, angularDamping=0, **self._id)
        self._obstacles, self._reach_m = obstacles, np.linalg.norm(obstacles[:, 3:6], axis=1) + SENSED_M + RESTOCK_M
        self._present: dict[Hashable, int] = {}
        self._nearby: list[int] = []
        self._stocked_at = np.full(3, np.inf)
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
        if not math.isfinite(position[2]):
            raise CouldNotFinishError("The flight model diverged. Check the airframe and the autopilot's gains.")
        self._position = position
        self.state[0] = (*position, *velocity, w, x, y, z, *rates)

    def step(self, wrench: list[float]) -> None:
        """A force in world axes and a torque in body axes, for one step."""
        p = self._p
        p.applyExternalForce(self._drone, -1, wrench[:3], self._position, p.WORLD_FRAME, **self._id)
        p.applyExternalTorque(self._drone, -1, wrench[3:], p.LINK_FRAME, **self._id)
        p.stepSimulation(**self._id)
        self._read()

    def surround(self, actors: list[Actor]) -> None:
        """Bring in the obstacles and actors that are near, and take out those that no longer are."""
        p, position = self._p, self.state[0, :3]
        if math.dist(position, self._stocked_at) > RESTOCK_M:
            self._stocked_at = position.copy()
            distance = np.linalg.norm(self._obstacles[:, :3] - position, axis=1)
            self._nearby = np.flatnonzero(distance < self._reach_m).tolist()
        close = [actor for actor in actors if math.dist(actor.position, self._position) < SENSED_M + 5]
        moving = {(slot, id(actor.model)): actor for slot, actor in enumerate(close)}
        wanted = {*self._nearby, *moving}
        for key in [key for key in self._present if key not in wanted]:
            p.removeBody(self._present.pop(key), **self._id)
        for index in self._nearby:
            if index not in self._present:
                row = self._obstacles[index].tolist()
                self._present[index] = self._box(0, row[:3], row[3:6], row[6])
        for key, actor in moving.items():
            if key not in self._present:
                self._present[key] = self._box(0, actor.centre, actor.model.size_m / 2, actor.yaw)
            w, x, y, z = from_euler(0, 0, actor.yaw)
            p.resetBasePositionAndOrientation(self._present[key], actor.centre, (x, y, z, w), **self._id)

    def clearance_m(self) -> float:
        """To the ground or the nearest obstacle, from the airframe's surface."""
        gaps = [min(SENSED_M, -self._position[2] - HALF_SIZE_M[2])]
        for other in self._present.values():
            gaps += [point[8] for point in self._p.getClosestPoints(self._drone, other, min(gaps), **self._id)]
        return float(max(min(gaps), 0.0))

    def touching(self) -> bool:
        """Whether anything pushed on the airframe in the last step."""
        return any(point[9] > 0 or point[8] <= 0 for point in self._p.getContactPoints(self._drone, **self._id))

    def close(self) -> None:
        self._p.disconnect(**self._id)
