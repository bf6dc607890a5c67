"""Between our frames and ROS's: east-north-up, forward-left-up, and optical frames of right-down-forward (REP 103)."""

import math
from collections.abc import Iterable
from typing import Any

from testbed.autopilot.base import TurningSetpoint
from testbed.controllers.types import Mission, RangeFinder, Setpoint, Vector, VehicleState
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Intrinsics, Quaternion, from_euler, into_body, inverse, multiply, to_euler
from testbed.tracker.types import Box

Fields = dict[str, Any]
Message = tuple[str, Fields]  # with our name of its topic

IMAGE, DEPTH, FIRST_BOX, SENT_SO_FAR = "camera/image_raw", "depth/image_raw", "target/first_box", "testbed/sent"
VELOCITY, GIMBAL, BOX = "cmd_vel", "gimbal/cmd", "target/box"
SENT = {
    "clock": "rosgraph_msgs/msg/Clock",
    "odom": "nav_msgs/msg/Odometry",
    "gimbal/attitude": "geometry_msgs/msg/QuaternionStamped",
    "camera/pose": "geometry_msgs/msg/PoseStamped",
    "tf": "tf2_msgs/msg/TFMessage",
    IMAGE: "sensor_msgs/msg/Image",
    "camera/camera_info": "sensor_msgs/msg/CameraInfo",
    DEPTH: "sensor_msgs/msg/Image",
    "depth/camera_info": "sensor_msgs/msg/CameraInfo",
    "range": "sensor_msgs/msg/Range",
    "mission": "std_msgs/msg/String",
    FIRST_BOX: "geometry_msgs/msg/PolygonStamped",
    "target/kind": "std_msgs/msg/String",
    "target/picture": "sensor_msgs/msg/Image",
    SENT_SO_FAR: "std_msgs/msg/String",
}
RECEIVED = {
    VELOCITY: "geometry_msgs/msg/TwistStamped",
    GIMBAL: "geometry_msgs/msg/QuaternionStamped",
    BOX: "geometry_msgs/msg/PolygonStamped",
}
LATCHED = ("mission", FIRST_BOX, "target/kind", "target/picture")
OPTIONAL = ("tf",)  # left out if that ROS lacks its type

WORLD, BODY, CAMERA, DEPTH_CAMERA, RANGE_FINDER = "odom", "base_link", "camera_optical", "depth_optical", "range_finder"
WORLD_FRAMES, BODY_FRAMES = (WORLD, "map", "world"), (BODY, "base_footprint", "")
# Each of the first two is its own way back.
SWAP_WORLD: Quaternion = (0.0, math.sqrt(0.5), math.sqrt(0.5), 0.0)
SWAP_BODY: Quaternion = (0.0, 1.0, 0.0, 0.0)
OPTICAL: Quaternion = (0.5, 0.5, 0.5, 0.5)  # in forward-right-down axes
DOWNWARDS = from_euler(0, math.pi / 2, 0)  # in forward-left-up axes


def _swap_world(vector: Iterable[float]) -> Vector:
    x, y, z = map(float, vector)
    return y, x, -z


def _swap_body(vector: Iterable[float]) -> Vector:
    x, y, z = map(float, vector)
    return x, -y, -z


def _swap(attitude: Quaternion) -> Quaternion:
    return multiply(multiply(SWAP_WORLD, attitude), SWAP_BODY)


def _xyz(vector: Iterable[float]) -> Fields:
    return dict(zip("xyz", map(float, vector), strict=True))


def _wxyz(q: Quaternion) -> Fields:
    return dict(zip("wxyz", map(float, q), strict=True))


def _time(ns: int) -> Fields:
    return {"sec": ns // 10**9, "nanosec": ns % 10**9}


def _header(ns: int, frame: str) -> Fields:
    return {"header": {"stamp": _time(ns), "frame_id": frame}}


def stamp_of(fields: Fields) -> int:
    return int(fields["header"]["stamp"]["sec"] * 10**9 + fields["header"]["stamp"]["nanosec"])


def clock(ns: int) -> Message:
    return "clock", {"clock": _time(ns)}


def text(key: str, data: str) -> Message:
    return key, {"data": data}


def motion(ns: int, state: VehicleState, rates: Vector, mission: Mission) -> list[Message]:
    """An odometry's twist is in the body's axes."""
    position = _xyz(_swap_world(state.position - (*mission.home, 0)))
    north, east, down = state.velocity.tolist()
    velocity, attitude = into_body(state.attitude, (north, east, down)), _swap(state.attitude)
    pose = {"position": position, "orientation": _wxyz(attitude)}
    twist = {"linear": _xyz(_swap_body(velocity)), "angular": _xyz(_swap_body(rates))}
    optical = multiply(SWAP_WORLD, multiply(state.camera(mission).attitude, OPTICAL))
    on_body = {CAMERA: multiply(inverse(attitude), optical)}
    on_body |= {DEPTH_CAMERA: multiply(SWAP_BODY, multiply(mission.depth.mount, OPTICAL))} if mission.depth else {}
    on_body |= {RANGE_FINDER: DOWNWARDS} if mission.range_finder else {}
    links = [_link(ns, WORLD, BODY, position, attitude)]
    links += [_link(ns, BODY, child, _xyz((0, 0, 0)), turn) for child, turn in on_body.items()]
    stamped = _header(ns, WORLD)
    return [
        ("tf", {"transforms": links}),
        *([("gimbal/attitude", stamped | {"quaternion": _wxyz(_swap(state.gimbal))})] if state.gimbal else []),
        ("camera/pose", stamped | {"pose": {"position": position, "orientation": _wxyz(optical)}}),
        ("odom", stamped | {"child_frame_id": BODY, "pose": {"pose": pose}, "twist": {"twist": twist}}),
    ]


def _link(ns: int, parent: str, child: str, place: Fields, turn: Quaternion) -> Fields:
    return _header(ns, parent) | {"child_frame_id": child, "transform": {"translation": place, "rotation": _wxyz(turn)}}


def image(key: str, ns: int, shape: tuple[int, ...]) -> Message:
    """Without its pixels."""
    encoding, size, frame = ("32FC1", 4, DEPTH_CAMERA) if key == DEPTH else ("rgb8", 3, CAMERA)
    return key, _header(ns, frame) | {
        "height": shape[0],
        "width": shape[1],
        "encoding": encoding,
        "step": shape[1] * size,
    }


def camera_info(image_key: str, ns: int, lens: Intrinsics) -> Message:
    """ROS counts from the middle of the first pixel, and we from its corner."""
    (cx, cy), fx, fy = (each - 0.5 for each in lens.centre_px), float(lens.focal_px), lens.focal_px * lens.aspect
    rational = any(lens.further[4:])
    return f"{image_key.partition('/')[0]}/camera_info", _header(ns, DEPTH_CAMERA if image_key == DEPTH else CAMERA) | {
        "height": lens.height,
        "width": lens.width,
        "distortion_model": "rational_polynomial" if rational else "plumb_bob",
        "d": [float(each) for each in (lens.k1, *lens.further)[: 8 if rational else 5]],
        "k": [fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0],
        "r": [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        "p": [fx, 0.0, cx, 0.0, 0.0, fy, cy, 0.0, 0.0, 0.0, 1.0, 0.0],
    }


def ranged(ns: int, metres: float, finder: RangeFinder) -> Message:
    """Infinity is no return (REP 117)."""
    reading = {"range": float(metres) if math.isfinite(metres) else math.inf, "max_range": float(finder.range_m)}
    return "range", _header(ns, RANGE_FINDER) | {"radiation_type": 1} | reading


def first_box(ns: int, box: Box) -> Message:
    corners = (box.left, box.top, 0), (box.left + box.width, box.top + box.height, 0)
    return FIRST_BOX, _header(ns, CAMERA) | {"polygon": {"points": [_xyz(each) for each in corners]}}


def read_box(fields: Fields) -> tuple[float, ...] | None:
    """Around all its points."""
    if not (points := fields["polygon"]["points"]):
        return None
    across, down = ([point[axis] for point in points] for axis in "xy")
    return min(across), min(down), max(across) - min(across), max(down) - min(down)


def _in_body_axes(key: str, fields: Fields) -> bool:
    if (frame := fields["header"]["frame_id"].removeprefix("/")) not in WORLD_FRAMES + BODY_FRAMES:
        raise CouldNotFinishError(f"The stack's {key} is in the frame '{frame:.100}'. Use {WORLD} or {BODY}.")
    return frame in BODY_FRAMES


def read_velocity(fields: Fields) -> Setpoint:
    linear, yaw_rate = [fields["twist"]["linear"][axis] for axis in "xyz"], -fields["twist"]["angular"]["z"]
    if _in_body_axes(VELOCITY, fields):
        setpoint = Setpoint(_swap_body(linear), "body", yaw_rate)
    else:
        setpoint = TurningSetpoint(_swap_world(linear), "ned", yaw_rate)
    if not setpoint.is_finite():
        raise CouldNotFinishError(f"The stack's {VELOCITY} is not finite: {fields['twist']}")
    return setpoint


def read_gimbal(fields: Fields) -> tuple[float, float, bool]:
    """Pitch, yaw, and whether that yaw is from the nose."""
    w, x, y, z = (fields["quaternion"][axis] for axis in "wxyz")
    if not 0.5 < (size := math.hypot(w, x, y, z)) < 2:
        raise CouldNotFinishError(f"The stack's {GIMBAL} is not a unit quaternion: {fields['quaternion']}")
    _, pitch, yaw = to_euler((w / size, x / size, y / size, z / size))
    from_nose = _in_body_axes(GIMBAL, fields)
    return -pitch, -yaw if from_nose else math.pi / 2 - yaw, from_nose
