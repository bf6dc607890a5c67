"""The `airframe` section."""

import math
from itertools import combinations
from typing import Annotated, Literal

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from testbed.core.geometry import Array
from testbed.scenario.fields import AnyCase, KeyedError, Number, Section

Layout = Literal[
    "iris", "quad_x", "quad_plus", "hexa_x", "hexa_plus", "hexa_coaxial", "octo_x", "octo_plus", "octo_coaxial"
]
Place = Annotated[Number, Field(ge=-1.5, le=1.5)]
Rotor = tuple[Place, Place, Annotated[Literal["cw", "ccw"], AnyCase]]  # forward, right, and its turn seen from above
Rotors = Annotated[
    Annotated[Layout, AnyCase, Tag("str")] | Annotated[tuple[Rotor, ...], Field(min_length=4, max_length=8), Tag("[]")],
    Discriminator(lambda value: "[]" if isinstance(value, list | tuple) else "str"),
]

IRIS: tuple[Rotor, ...] = (
    (0.1515, 0.245, "ccw"),
    (-0.1515, -0.1875, "ccw"),
    (0.1515, -0.245, "cw"),
    (-0.1515, 0.1875, "cw"),
)
IRIS_SIZE_M = (0.56, 0.7, 0.2)
USUAL_ARM_M = 0.25
# Each rotor's bearing from the nose in degrees, in the order of PX4's motors, and then which of them turn clockwise.
RINGS = {
    "quad_x": ((45, 225, 315, 135), (2, 3)),
    "quad_plus": ((90, 270, 0, 180), (2, 3)),
    "hexa_x": ((90, 270, 330, 150, 30, 210), (0, 2, 5)),
    "hexa_plus": ((0, 180, 240, 60, 300, 120), (0, 2, 5)),
    "hexa_coaxial": ((60, 60, 180, 180, 300, 300), (0, 2, 4)),
    "octo_x": ((22.5, 202.5, 67.5, 157.5, 337.5, 247.5, 292.5, 112.5), (0, 1, 6, 7)),
    "octo_plus": ((0, 180, 45, 135, 315, 225, 270, 90), (0, 1, 6, 7)),
    "octo_coaxial": ((45, 315, 225, 135, 315, 45, 135, 225), (1, 3, 5, 7)),
}
THRUST_TO_WEIGHT, INERTIA_KGM2 = (1.2, 10), (0.0001, 20)  # the least and the most
LEAST_SHARE = 0.2  # of the mean thrust, that each rotor must carry in a hover


class AirframeSettings(Section):
    rotors: Rotors = "iris"
    """One of PX4's layouts, or 4 to 8 of `[forward_m, right_m, cw or ccw]` from the centre of mass, seen from above."""
    arm_m: Number | None = Field(None, ge=0.03, le=1.5)
    """From the centre to the furthest rotor of a named layout. Left out, it is 0.25, or 0.29 for `iris`."""
    yaw_torque_m: Number = Field(0.05, ge=0.005, le=0.2)
    """A rotor's torque over its thrust."""
    size_m: tuple[Annotated[Number, Field(ge=0.02, le=5)], ...] | None = Field(None, min_length=3, max_length=3)
    """Length, width and height of the box that collides. Left out, it holds the largest propellers that fit."""
    mass_kg: Number = Field(1.5, ge=0.2, le=25)
    """Take-off mass."""
    inertia_kgm2: tuple[Annotated[Number, Field(ge=INERTIA_KGM2[0], le=INERTIA_KGM2[1])], ...] = Field(
        (0.029, 0.029, 0.055), min_length=3, max_length=3
    )
    """About the forward, right and down axes."""
    thrust_to_weight: Number = Field(2, ge=THRUST_TO_WEIGHT[0], le=THRUST_TO_WEIGHT[1])
    """At full throttle."""
    motor_lag_ms: Number = Field(30, ge=1, le=200)
    """Time constant of a rotor's thrust."""
    drag_per_s: Number = Field(0.15, ge=0, le=2)
    """Deceleration for each m/s of air speed."""
    flapping_nm_per_mps: Number = Field(0, ge=-20, le=20)
    """Torque that tips the body away from the air that meets it, for each m/s, as flapping rotors do."""

    @property
    def places(self) -> tuple[Rotor, ...]:
        if not isinstance(self.rotors, str):
            return self.rotors
        if self.rotors == "iris":
            return with_arm(IRIS, self.arm_m) if self.arm_m else IRIS
        (bearings_deg, clockwise), arm_m = RINGS[self.rotors], self.arm_m or USUAL_ARM_M
        return tuple(
            (round(arm_m * math.cos(way), 6), round(arm_m * math.sin(way), 6), "cw" if number in clockwise else "ccw")
            for number, way in enumerate(map(math.radians, bearings_deg))
        )

    @property
    def effectiveness(self) -> Array:
        """A column for each rotor: the torque about forward, right and down for each newton, and 1 for its thrust."""
        yaw = {"ccw": self.yaw_torque_m, "cw": -self.yaw_torque_m}
        return np.array([(-right, forward, yaw[turn], 1.0) for forward, right, turn in self.places]).T

    @property
    def half_size_m(self) -> tuple[float, float, float]:
        length, width, height = self.size_m or (IRIS_SIZE_M if (rotors := self.places) == IRIS else _around(rotors))
        return length / 2, width / 2, height / 2

    @model_validator(mode="after")
    def _can_fly(self) -> "AirframeSettings":
        if isinstance(self.rotors, str):
            return self
        if self.arm_m:
            raise KeyedError("arm_m", "scales a named layout, and these rotors have places of their own")
        effectiveness = self.effectiveness
        if np.linalg.matrix_rank(effectiveness, 1e-3) < 4:
            raise KeyedError("rotors", "cannot roll, pitch and yaw apart. Let neighbours turn opposite ways")
        if np.linalg.pinv(effectiveness)[:, 3].min() * len(self.rotors) < LEAST_SHARE:
            raise KeyedError("rotors", "cannot share a hover. Measure their places from the centre of mass")
        return self


def arm_of(rotors: tuple[Rotor, ...]) -> float:
    return max(math.hypot(forward, right) for forward, right, _ in rotors)


def with_arm(rotors: tuple[Rotor, ...], arm_m: float) -> tuple[Rotor, ...]:
    scale = arm_m / arm_of(rotors)
    return tuple((round(forward * scale, 4), round(right * scale, 4), turn) for forward, right, turn in rotors)


def _around(rotors: tuple[Rotor, ...]) -> tuple[float, float, float]:
    """Propellers as wide as the gap between two arms' ends. The height is in proportion, as the Iris's is."""
    arm_m = arm_of(rotors)
    gaps_m = [math.dist(one[:2], other[:2]) for one, other in combinations(rotors, 2)]
    propeller_m = min(gap_m for gap_m in gaps_m if gap_m > arm_m / 10)  # a coaxial pair shares its place
    forward_m, right_m = np.abs([rotor[:2] for rotor in rotors]).max(axis=0).tolist()
    return 2 * forward_m + propeller_m, 2 * right_m + propeller_m, 0.7 * arm_m
