"""What a run stores: a row of each table, and the contents of `run.json`. Positions are world NED."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

RUN_FORMAT = 2
PEOPLE_SENSED_M = 30.0

Status = Literal["running", "completed", "collision", "interrupted", "failed"]

ATTRIBUTES = (
    "low_resolution",
    "occlusion",
    "illumination_variation",
    "viewpoint_change",
    "fast_motion",
    "low_light",
    "similar_object",
)


@dataclass(slots=True)
class FrameRow:
    """One row of `frames.csv`: camera frame i, exposed at i / fps. Every frame has a row, in order."""

    frame: int
    t_s: float
    # The target's whole silhouette clipped to the picture, hidden or not. NaN when it is outside the picture.
    truth_left: float
    truth_top: float
    truth_width: float
    truth_height: float
    visible_share: float  # of that silhouette; 0 when wholly hidden or outside the picture
    dropped: bool  # the camera lost this frame, so the tracker was never offered it
    brightness: float  # mean pixel value, 0 to 255
    exposure_ms: float
    gain: float
    blur_px: float  # how far the target moved in the picture during the exposure
    low_resolution: bool
    occlusion: bool
    illumination_variation: bool
    viewpoint_change: bool
    fast_motion: bool
    low_light: bool
    similar_object: bool
    # The camera's true pose; the quaternion turns its forward-right-down axes into the world's.
    camera_north_m: float
    camera_east_m: float
    camera_down_m: float
    camera_qw: float
    camera_qx: float
    camera_qy: float
    camera_qz: float
    # The estimator's box for this instant, made only from what had reached it by then. NaN if it has none.
    predicted_left: float = math.nan
    predicted_top: float = math.nan
    predicted_width: float = math.nan
    predicted_height: float = math.nan
    # The tracker's answer, if it took this frame. With a first box, frame 0 initialises it and has that box.
    tracked: bool = False
    box_left: float = math.nan  # NaN also when it took the frame and reported no visible target
    box_top: float = math.nan
    box_width: float = math.nan
    box_height: float = math.nan
    confidence: float = math.nan
    other_iou: float = math.nan  # that box's best overlap with an actor other than the target
    started_s: float = math.nan  # when the tracker took the frame
    tracker_ms: float = math.nan  # charged to the simulated clock
    available_s: float = math.nan  # when the answer reached the controller


@dataclass(slots=True)
class FlightRow:
    """One row of `flight.csv`: control tick k, at k / control_hz. True values unless named otherwise."""

    t_s: float
    north_m: float
    east_m: float
    down_m: float
    north_mps: float
    east_mps: float
    down_mps: float
    roll_deg: float
    pitch_deg: float
    yaw_deg: float
    camera_pitch_deg: float
    camera_yaw_deg: float
    target_north_m: float  # the middle of the target's footprint: `follow.height_m` is measured from here
    target_east_m: float
    target_down_m: float
    target_north_mps: float
    target_east_mps: float
    in_view: bool  # the target's centre is inside the picture, hidden or not
    centring_error_deg: float  # between the optical axis and the target's centre
    clearance_m: float  # the least until the next tick, to any obstacle, actor or the ground; 10 means 10 or more
    effort: float  # mean squared motor command, 0 to 1
    estimate_north_m: float  # where the controller believes the target is; NaN if it keeps no estimate
    estimate_east_m: float
    command_north_mps: float
    command_east_mps: float
    command_down_mps: float
    limited: bool  # the controller or the autopilot was at a speed, acceleration or tilt limit
    mode: str  # the autopilot's: offboard, hold, return...
    phase: str  # the controller's: follow, coast, search, hold...
    # Format 1 has none of the columns with a default.
    target_gap_m: float = math.nan  # the least until the next tick, between the airframe and the target
    person_gap_m: float = math.nan  # likewise for the nearest person or cyclist; PEOPLE_SENSED_M means that or more
    envelope: str = ""  # the names of the envelope's limits that acted, with spaces between
    ground_down_m: float = 0.0  # straight below the drone
    nearest: str = ""  # what `clearance_m` is to: "a tree", "the ground"...
    believed_north_m: float = math.nan  # where the controller believes the drone is
    believed_east_m: float = math.nan


@dataclass(frozen=True)
class Collision:
    t_s: float
    what: str  # "the target", "a tree"...
    north_m: float  # of the drone
    east_m: float
    down_m: float

    def sentence(self) -> str:
        north_m, east_m, up_m = (round(each, 1) + 0.0 for each in (self.north_m, self.east_m, -self.down_m))  # no -0.0
        place = f"north {north_m:.1f} m, east {east_m:.1f} m, {up_m:.1f} m above home"
        return f"The drone hit {self.what} at {self.t_s:.2f} s ({place})."


@dataclass
class RunInfo:
    """`run.json`. Written with status `running` before the first step, and again when the run ends."""

    name: str
    description: str
    seed: int
    duration_s: float  # planned
    fps: float
    control_hz: float
    width: int
    height: int
    distance_m: float  # wanted
    height_m: float  # wanted
    camera_latency_ms: float
    link_latency_ms: float
    checks: dict[str, dict[str, float]]  # "follow.following": {"min": 0.9}; `min`, `max` or both
    command: list[str]  # repeats the run, from inside its folder
    parts: dict[str, dict[str, str]]  # what really ran: renderer, tracker, controller, link, autopilot, machine
    # Outlines for the report's map, as lists of [north, east]: "roads" are open lines, "buildings" and "covers"
    # closed ones, and "trees" single points. On hills each point also has its down, and closed "contours"
    # go around the ground that is above their height.
    map: dict[str, list[list[list[float]]]] = field(default_factory=dict)
    safety: list[str] = field(default_factory=list)  # which of the checks are those that every run has
    start: Literal["box", "search"] = "box"
    head_start_s: float = 0.0  # for which a search in real time had pictures before it started the chase
    status: Status = "running"
    cause: str = ""  # why it did not complete
    collision: Collision | None = None
    events: list[dict[str, Any]] = field(default_factory=list)  # {"t_s": 3.2, "text": "failsafe: hold"}
    wall_s: float = 0.0  # wall-clock time of the chase itself
    stage_wall_s: dict[str, float] = field(default_factory=dict)  # its parts: render, tracker, physics...
    format: int = RUN_FORMAT
