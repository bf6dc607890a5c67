"""What a learned policy sees, and what its actions mean.

This is plain Python over numbers. A board runs it as it is, and `Follow-v0` compiles the same functions for its
batches, so a policy meets the same arithmetic in training and in flight.
"""

import math
from collections.abc import MutableSequence, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from testbed.controllers.types import Mission, Vector
from testbed.core.errors import BadInputError
from testbed.core.geometry import Quaternion, into_body, inverse, nose_direction, reach_to_ground, undistortion, wrap
from testbed.core.plugins import nearest

ACTIONS = ("velocity", "velocity_change", "rates")
GIMBALS = ("auto", "agent", "locked")
VELOCITY, VELOCITY_CHANGE, RATES = range(3)
AUTO, AGENT, LOCKED = range(3)
TRACK = (
    *("seen", "box_x", "box_y", "box_width", "box_height", "confidence", "age"),
    *("speed_forward", "speed_right", "speed_down", "height", "roll", "pitch", "camera_pitch", "camera_yaw"),
    *("range_error", "bearing", "height_error", "relative_forward", "relative_right", "relative_down"),
    *("accel_forward", "accel_right", "unseen", "gimbal", "distance", "top_speed"),
    *("last_0", "last_1", "last_2", "last_3"),
)
TRACK_SIZE, TRACK_BOUND = len(TRACK), 5.0
CLIMB_MPS, CHANGE_MPS = 3.0, 5.0
YAW_RATE, TILT_RATE, GIMBAL_RATE = math.radians(120), math.radians(180), math.radians(90)

FADING_S = 0.35  # of the filter's memory; twice this for a flying target, whose range is noisier
RESTART_AFTER_S, COAST_S = 1.0, 4.0  # without a box
LARGEST_JUMP = 1.0  # of the target's size: a box that jumps further moves the estimate by only this much
GIMBAL_LEAD_S = 0.06
# What is remembered between steps. BOX is the first six entries of TRACK, and OWN is in the heading's axes.
BOX, STAMP, FIX, TARGET, OWN, HEADING, AIM, TURNED, LAST, MEMORY_SIZE = 0, 6, 7, 8, 17, 20, 21, 23, 25, 29

Numbers = MutableSequence[float]
Command = tuple[float, float, float, float, float, float]


@dataclass(frozen=True)
class Interface:
    """What a policy was trained for. Its file carries this."""

    action: str
    gimbal: str
    control_hz: float
    speed_mps: float  # that an action of 1 asks for, in `velocity`

    def __post_init__(self) -> None:
        for what, name, known in (("action", self.action, ACTIONS), ("gimbal mode", self.gimbal, GIMBALS)):
            if name not in known:
                raise BadInputError(f"There is no {what} '{name}'. {nearest(str(name), known)}")
        for what, value in (("control_hz", self.control_hz), ("speed_mps", self.speed_mps)):
            if not (isinstance(value, int | float) and 0 < value <= 1000):
                raise BadInputError(f"{what} should be a number above 0 and up to 1000, and is {value!r}.")

    @property
    def action_size(self) -> int:
        return 6 if self.gimbal == "agent" else 4

    def ticks_a_step(self, rate_hz: float) -> int | None:
        """For how many ticks of a loop at that rate each action is held. None if that is no whole number."""
        ticks = round(rate_hz / self.control_hz)
        return ticks if math.isclose(ticks * self.control_hz, rate_hz) else None


class Rig(NamedTuple):
    """The mission and the interface, as numbers."""

    distance_m: float
    height_m: float
    width: float
    height: float
    focal_px: float
    k1: float
    has_gimbal: float
    target_height_m: float
    target_size_m: float
    target_flies: float
    max_speed_mps: float
    action: float
    gimbal: float
    period_s: float
    speed_mps: float


def make_rig(mission: Mission, interface: Interface) -> Rig:
    if interface.gimbal == "agent" and not mission.gimbal:
        raise BadInputError("The policy steers a gimbal, and this camera is fixed.")
    known = vars(mission) | vars(mission.camera) | {"has_gimbal": mission.gimbal, "speed_mps": interface.speed_mps}
    known |= {"action": ACTIONS.index(interface.action), "gimbal": GIMBALS.index(interface.gimbal)}
    return Rig(**{name: known[name] for name in Rig._fields if name != "period_s"}, period_s=1 / interface.control_hz)


def angle(y: float, x: float) -> float:
    """`Follow-v0` compiles a quicker form of this one."""
    return math.atan2(y, x)


def forget(rig: Rig, memory: Numbers) -> None:
    for index in range(MEMORY_SIZE):
        memory[index] = 0.0
    memory[FIX], memory[TURNED] = -math.inf, -angle(rig.height_m, rig.distance_m)


def miss(memory: Numbers, stamp_s: float) -> None:
    """Take in an answer without a box."""
    for index in range(BOX, STAMP):
        memory[index] = 0.0
    memory[STAMP] = stamp_s


def sight(
    rig: Rig, memory: Numbers, stamp_s: float, box: Sequence[float], confidence: float, at: Vector, camera: Quaternion
) -> None:
    """Take in a box, with the camera's pose at its time stamp, which takes the drone's own motion out."""
    x, y = box[0] + box[2] / 2 - rig.width / 2, box[1] + box[3] / 2 - rig.height / 2
    memory[BOX], memory[BOX + 1], memory[BOX + 2] = 1.0, 2 * x / rig.width, 2 * y / rig.height
    memory[BOX + 3], memory[BOX + 4] = box[2] / rig.width, box[3] / rig.height
    memory[BOX + 5], memory[STAMP] = 1.0 if math.isnan(confidence) else confidence, stamp_s
    right, below = x / rig.focal_px, y / rig.focal_px
    scale = float(undistortion(rig.k1, right * right + below * below)) if rig.k1 else 1.0
    north, east, down = into_body(inverse(camera), (1.0, right * scale, below * scale))
    if rig.target_flies:
        stretch = math.sqrt(math.sqrt(north * north + east * east + down * down))
        depth_m = rig.target_size_m * rig.focal_px * stretch / math.sqrt(max(box[2] * box[3], 1.0))
    else:
        depth_m = max(reach_to_ground(at[2], max(down, 0.05), rig.target_height_m), 0.1 / max(down, 0.05))
    _correct(rig, memory, stamp_s, (at[0] + north * depth_m, at[1] + east * depth_m, at[2] + down * depth_m))


def _correct(rig: Rig, memory: Numbers, stamp_s: float, seen: Vector) -> None:
    """A fading-memory filter of position, velocity and acceleration on each axis."""
    dt = stamp_s - memory[FIX]
    if dt <= 1e-4:
        return
    restart, dt = dt > RESTART_AFTER_S, min(dt, RESTART_AFTER_S)
    kept, jump_m = math.exp(-dt / (FADING_S * (1 + rig.target_flies))), LARGEST_JUMP * rig.target_size_m + 10 * dt
    gains = 1 - kept**3, 1.5 * (1 - kept) ** 2 * (1 + kept) / dt, (1 - kept) ** 3 / (dt * dt)
    for axis in range(3):
        at = TARGET + 3 * axis
        if restart:
            memory[at], memory[at + 2] = seen[axis], 0.0
            continue
        expected = memory[at] + (memory[at + 1] + memory[at + 2] * dt / 2) * dt
        surprise = min(max(seen[axis] - expected, -jump_m), jump_m)
        memory[at] = expected + gains[0] * surprise
        memory[at + 1] += memory[at + 2] * dt + gains[1] * surprise
        memory[at + 2] += gains[2] * surprise
    memory[FIX] = stamp_s


def observe(
    rig: Rig,
    memory: Numbers,
    now_s: float,
    state_s: float,
    position: Vector,
    velocity: Vector,
    attitude: Quaternion,
    camera: Quaternion,
    track: Any,
) -> None:
    """Fill `track` from the newest telemetry, which is as of `state_s`."""
    unseen_s, late_s = min(now_s - memory[FIX], COAST_S), now_s - state_s
    north = memory[TARGET] + memory[TARGET + 1] * unseen_s - position[0] - velocity[0] * late_s
    east = memory[TARGET + 3] + memory[TARGET + 4] * unseen_s - position[1] - velocity[1] * late_s
    down = memory[TARGET + 6] + memory[TARGET + 7] * unseen_s - position[2] - velocity[2] * late_s
    apart = memory[TARGET + 1] - velocity[0], memory[TARGET + 4] - velocity[1], memory[TARGET + 7] - velocity[2]
    range_m, bearing = math.sqrt(north * north + east * east), angle(east, north)
    yaw, cos, sin = _heading(attitude)
    camera_north, camera_east = nose_direction(camera)
    vertical = into_body(attitude, (0.0, 0.0, 1.0))

    memory[OWN], memory[OWN + 1] = velocity[0] * cos + velocity[1] * sin, velocity[1] * cos - velocity[0] * sin
    memory[OWN + 2], memory[HEADING] = velocity[2], yaw
    if rig.has_gimbal and rig.gimbal == AUTO:  # it aims at the middle of the time for which it will be left alone
        turn_rate = (north * apart[1] - east * apart[0]) / max(range_m * range_m, 1.0)
        memory[AIM] = -angle(down, range_m)
        memory[AIM + 1] = bearing + turn_rate * (rig.period_s / 2 + GIMBAL_LEAD_S)

    for index in range(6):
        track[index] = memory[BOX + index]
    track[6] = now_s - memory[STAMP]
    track[7], track[8], track[9] = memory[OWN] / 10, memory[OWN + 1] / 10, velocity[2] / CLIMB_MPS
    track[10] = -position[2] / rig.height_m - 1
    track[11], track[12] = angle(vertical[1], vertical[2]), _pitch(attitude)
    track[13], track[14] = _pitch(camera), wrap(angle(camera_east, camera_north) - yaw)
    track[15], track[16] = (range_m - rig.distance_m) / 4, wrap(bearing - yaw) * 2
    track[17] = (down + rig.target_height_m / 2 - rig.height_m) / 4
    track[18], track[19] = (apart[0] * cos + apart[1] * sin) / 4, (apart[1] * cos - apart[0] * sin) / 4
    track[20] = apart[2] / 4
    track[21] = (memory[TARGET + 2] * cos + memory[TARGET + 5] * sin) / 4
    track[22] = (memory[TARGET + 5] * cos - memory[TARGET + 2] * sin) / 4
    track[23], track[24], track[25] = unseen_s, rig.has_gimbal, rig.distance_m / 20 - 1
    track[26] = rig.max_speed_mps / 10 - 1
    for index in range(4):
        track[27 + index] = memory[LAST + index]
    for index in range(TRACK_SIZE):
        track[index] = min(max(track[index], -TRACK_BOUND), TRACK_BOUND)


def _heading(q: Quaternion) -> Vector:
    """The yaw, its cosine and its sine."""
    north, east = nose_direction(q)
    scale = 1 / (math.sqrt(north * north + east * east) + 1e-300)
    return angle(east, north), north * scale, east * scale


def _pitch(q: Quaternion) -> float:
    sine = 2 * (q[0] * q[2] - q[3] * q[1])
    return angle(sine, math.sqrt(max(1 - sine * sine, 0.0)))


def command(rig: Rig, memory: Numbers, action: Sequence[float]) -> Command:
    """From an action within -1 to 1, after `observe`.

    Returns forward, right and down speed and yaw rate, or else the three body rates and the thrust. Then come the
    gimbal's pitch, and its yaw from north.
    """
    for index in range(4):
        memory[LAST + index] = action[index]
    pitch, yaw = memory[AIM], memory[AIM + 1]
    if rig.gimbal == AGENT:
        turn = GIMBAL_RATE * rig.period_s
        memory[TURNED] = min(max(memory[TURNED] + action[4] * turn, -math.pi / 2), math.pi / 9)
        memory[TURNED + 1] = min(max(memory[TURNED + 1] + action[5] * turn, -math.pi / 2), math.pi / 2)
    if rig.gimbal != AUTO:
        pitch, yaw = memory[TURNED], memory[HEADING] + memory[TURNED + 1]
    if rig.action == RATES:
        return action[0] * TILT_RATE, action[1] * TILT_RATE, action[2] * YAW_RATE, (action[3] + 1) / 2, pitch, yaw
    forward, right = action[0] * rig.speed_mps, action[1] * rig.speed_mps
    if rig.action == VELOCITY_CHANGE:
        forward, right = memory[OWN] + action[0] * CHANGE_MPS, memory[OWN + 1] + action[1] * CHANGE_MPS
    return forward, right, action[2] * CLIMB_MPS, action[3] * YAW_RATE, pitch, yaw


def action_for(interface: Interface, asked: Vector, own: Vector, yaw_rate: float) -> list[float]:
    """The way back from `command`, with the velocities in the heading's axes. It may lie outside the bounds."""
    changes = interface.action == ACTIONS[VELOCITY_CHANGE]
    level = [
        (asked[axis] - own[axis]) / CHANGE_MPS if changes else asked[axis] / interface.speed_mps for axis in (0, 1)
    ]
    return [*level, asked[2] / CLIMB_MPS, yaw_rate / YAW_RATE]


COMPILED = forget, miss, sight, _correct, observe, _heading, _pitch, command
