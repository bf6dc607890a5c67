"""What a controller is told, and what it answers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from testbed.controllers.obstacles.space import Space
from testbed.core.geometry import Array, Intrinsics, Pose, Quaternion, multiply, to_euler
from testbed.tracker.types import Box, Hint, Image, Track, Tracker

Vector = tuple[float, float, float]
BETWEEN_POINTS = 1.15  # a surface may stand this much nearer than the points that are kept of it
FUTURES_S = np.array((0.2, 1.0, 2.1, 3.3, 4.6))
LEANING = 0.3  # the sine of a usual tilt


@dataclass(frozen=True)
class DepthCamera:
    """It is fixed to the body. Its ranges are along its axis."""

    lens: Intrinsics
    mount: Quaternion  # on the body
    range_m: float  # as far as it reads in the light and the fog of this flight
    min_range_m: float
    noise_m: float  # standard deviation at 10 m, which grows with the square of the range


@dataclass(frozen=True)
class RangeFinder:
    """It looks along the body's down axis."""

    range_m: float
    noise_m: float  # standard deviation


@dataclass(frozen=True)
class Mission:
    """What the operator knows before the flight."""

    distance_m: float  # wanted, horizontally
    height_m: float  # wanted, above the target
    camera: Intrinsics  # as calibrated
    mount: Quaternion  # as calibrated: the camera on the body, or on the gimbal
    gimbal: bool
    target_height_m: float  # typical of its kind
    target_size_m: float  # likewise: the square root of the area that it shows
    target_flies: bool = False  # otherwise it is on the ground
    home: tuple[float, float] = (0.0, 0.0)  # north, east
    max_speed_mps: float = 12.0
    max_height_m: float = 120.0  # above home
    max_radius_m: float = 3000.0  # from home
    min_height_m: float = 0.0  # above the ground that a range finder sees, or else above home
    max_climb_mps: float = 3.0
    max_descent_mps: float = 1.5
    max_accel_mps2: float = 9.81  # level
    target_max_speed_mps: float = 60.0  # that nothing of its kind can pass
    gimbal_axes: int = 3  # pitch, then roll, then yaw
    depth: DepthCamera | None = None
    range_finder: RangeFinder | None = None
    gimbal_reach_rad: float = math.pi / 2  # either side of the nose
    airframe_m: tuple[float, float] = (0.45, 0.1)  # how far it reaches from its centre: level, and up or down
    clearance_m: float = 1.0  # to be kept between the airframe and what the depth camera sees
    prevents_collisions: bool = True  # the envelope does, if there is a depth camera

    @property
    def keeps_m(self) -> float:
        """From the drone's centre to any point of the map that is level with it."""
        return (self.airframe_m[0] + self.clearance_m) * BETWEEN_POINTS

    @property
    def stretch(self) -> float:
        """A drone is flat, even as it leans, so a metre above or below it is as good as this many beside it."""
        return (self.airframe_m[0] + self.clearance_m) / (
            self.airframe_m[1] + LEANING * self.airframe_m[0] + self.clearance_m
        )


@dataclass(frozen=True)
class VehicleState:
    """The autopilot's estimate, as of `t_s`."""

    t_s: float
    position: Array  # NED, m
    velocity: Array  # NED, m/s
    attitude: Quaternion
    gimbal: Quaternion | None = None  # in world axes

    @property
    def yaw(self) -> float:
        return to_euler(self.attitude)[2]

    def camera(self, mission: Mission) -> Pose:
        return Pose(self.position, multiply(self.gimbal or self.attitude, mission.mount))


@dataclass(frozen=True, eq=False)
class DepthFrame:
    t_s: float  # its time stamp, on the same clock as a picture's
    metres: NDArray[np.float32]  # rows x columns, along the camera's axis; NaN where there is no reading


@dataclass(frozen=True)
class RangeReading:
    t_s: float  # on the autopilot's clock
    metres: float  # along the body's down axis, to whatever is there; NaN without a return


@dataclass(frozen=True)
class Flow:
    """Corners of the scene, followed from an earlier frame."""

    since_s: float  # that frame's time stamp
    corners: list[tuple[float, float, float, float, float]]  # x and y then, x and y now, and the noise, in pixels
    # How much better the box's contents match where the box went than where the ground went, if those differ.
    carried: float | None = None
    frozen: bool = False  # the two frames are the same picture


@dataclass(frozen=True)
class Plane:
    """The ground about a place."""

    place: Array  # north, east
    down_m: float
    slope: tuple[float, float]  # what the down gains with a metre north, and with a metre east

    @cached_property
    def normal(self) -> Array:
        """Downwards, and as long as makes its last part 1."""
        return np.array((-self.slope[0], -self.slope[1], 1.0))

    def height_m(self, point: Array) -> float:
        (north, east, down), (place_north, place_east) = point.tolist(), self.place.tolist()
        return float(self.down_m + self.slope[0] * (north - place_north) + self.slope[1] * (east - place_east) - down)


@dataclass(frozen=True)
class View:
    """Where the camera is thought to have been for one frame, and over what."""

    origin: Array
    axes: Array  # as columns
    ground: Plane


@dataclass(frozen=True)
class Sighting:
    """The tracker's answer for one frame."""

    t_s: float  # the frame's time stamp
    box: Box | None  # None if it did not see the target
    confidence: float = math.nan
    flow: Flow | None = None

    @classmethod
    def of(cls, track: Track, t_s: float, flow: Flow | None = None) -> "Sighting":
        return cls(t_s, track.box if track.visible else None, track.confidence, flow)


@dataclass(frozen=True)
class Cue:
    """What the tracker is told with one frame."""

    stamp_s: float
    first: Box | None = None  # starts it on this box
    hint: Hint | None = None
    dt_s: float | None = None  # since the last frame that it took
    view: View | None = None  # with which the scene's corners are followed

    def give(self, tracker: Tracker, image: Image) -> Track:
        if not self.first:
            return tracker.track(image, self.hint, self.dt_s)
        tracker.init(image, self.first)
        return Track(self.first, 1.0, True)


@dataclass(frozen=True)
class TargetEstimate:
    """The target's centre, NED."""

    position: Array
    velocity: Array
    acceleration: Array
    sigma_m: float  # of the horizontal position
    unseen_s: float  # since a box was last believed
    given_up: bool = False  # the boxes are of something that the target cannot be, so the drone should stop
    slope: tuple[float, float] = (0.0, 0.0)  # of the ground there: what its down gains with a metre north, and east
    futures: Array | None = None  # while it is hidden among mapped things: equally likely places at each of FUTURES_S


@dataclass(frozen=True)
class Situation:
    t_s: float  # now
    dt_s: float  # since the last step
    vehicle: VehicleState  # the newest that has arrived
    sighting: Sighting  # the newest that has arrived
    target: TargetEstimate  # predicted to now
    rate_hz: float = 50.0  # at which steps are due; on a real vehicle `dt_s` varies about its period
    depth: DepthFrame | None = None  # the newest that has arrived, like the next; None until one has
    range_finder: RangeReading | None = None
    mount_turn: Quaternion = (1.0, 0.0, 0.0, 0.0)  # from the camera as described to the real one, as estimated so far
    space: Space | None = None  # what the depth frames so far have shown
    prevented: Vector | None = None  # the acceleration that the envelope flew in place of the last step's, if it did


@dataclass(frozen=True)
class Setpoint:
    """In the `ned` frame: a velocity and a heading. In the `body` frame: forward, right and down, and a yaw rate.

    `rates` goes past the autopilot's velocity and attitude loops, with body rates and a thrust.
    """

    velocity: Vector = (0.0, 0.0, 0.0)
    frame: Literal["ned", "body", "rates"] = "body"
    yaw_rate: float = 0.0  # rad/s; `body` only
    yaw: float = 0.0  # `ned` only, like the next two
    acceleration: Vector = (0.0, 0.0, 0.0)  # fed forward
    down_m: float | None = None  # a height for the autopilot to hold
    gimbal: tuple[float, float] | None = None  # pitch, and yaw from north; None leaves it pointing as it was
    phase: str = "follow"  # for the record, like the next
    limited: bool = False
    rates: Vector = (0.0, 0.0, 0.0)  # rad/s about forward, right and down; `rates` only, like the next
    thrust: float = 0.0  # from 0 to 1
    envelope: str = ""  # the names of the limits that acted on it. The envelope alone sets this
    path: tuple[Vector, ...] = ()  # for the record: the places that the controller plans to fly through, NED

    def is_finite(self) -> bool:
        numbers = (*self.velocity, self.yaw_rate, self.yaw, *self.acceleration, self.down_m or 0, *(self.gimbal or ()))
        shaped = len(self.velocity) == len(self.acceleration) == len(self.rates) == 3
        known = self.frame in ("ned", "body", "rates") and len(self.gimbal or (0, 0)) == 2 and 0 <= self.thrust <= 1
        return shaped and known and all(abs(number) < 1e4 for number in (*numbers, *self.rates))


class Controller(Protocol):
    """Built as `Class(mission, **options)`."""

    def step(self, now: Situation) -> Setpoint | None:
        """None means that there is nothing new. The vehicle stops if that goes on."""
        ...
