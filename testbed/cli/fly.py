"""`testbed fly`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from testbed.cli.options import number
from testbed.cli.track import TRACKER_HELP, Kind, Picture, parse_options
from testbed.core.errors import BadInputError

if TYPE_CHECKING:
    from testbed.controllers.types import Mission


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def _check_reach(mission: "Mission") -> None:
    if mission.depth and mission.depth.range_m < 2 * mission.keeps_m:
        raise BadInputError(
            f"The depth camera's range of {mission.depth.range_m:g} m is too short for this airframe and clearance, "
            f"which need {2 * mission.keeps_m:.1f} m."
        )


def fly(
    source: Annotated[str, typer.Argument(help="A camera's number, device or URL; csi://0; gst:PIPELINE; or a video.")],
    connect: Annotated[str, typer.Option(help="A MAVSDK address, such as serial:///dev/ttyTHS1:921600.")],
    calibration: Annotated[Path | None, typer.Option(help="The camera's calibration, from OpenCV or ROS.")] = None,
    fov_deg: Annotated[float | None, number(10, 130, "Without one: the horizontal field of view.")] = None,
    size: Annotated[
        str | None,
        typer.Option(metavar="WxH", help="With --fov-deg: the size that it holds for. A camera is set to it."),
    ] = None,
    fps: Annotated[int | None, typer.Option(min=10, max=240, help="The camera's rate. Default: its own.")] = None,
    pitch_deg: Annotated[float | None, number(-90, 30, "A fixed camera's pitch; negative looks down.")] = None,
    gimbal: Annotated[bool, _flag("--gimbal", "The camera is on a MAVLink gimbal.")] = False,
    gimbal_axes: Annotated[int, typer.Option(min=1, max=3, help="1 is pitch, 2 adds roll, and 3 adds yaw.")] = 3,
    box: Annotated[str | None, typer.Option(metavar="L,T,W,H", help="The target. Left out, you are asked.")] = None,
    picture: Picture = None,
    kind: Kind = None,
    offer: Annotated[bool, _flag("--offer", "Follow once the pilot switches to offboard mode.")] = False,
    take_over: Annotated[bool, _flag("--take-over", "Switch a vehicle in flight to offboard mode.")] = False,
    take_off: Annotated[bool, _flag("--take-off", "Arm, climb to --height-m and take over.")] = False,
    no_pilot: Annotated[bool, _flag("--no-pilot", "For a simulated vehicle: do not ask for a pilot's sticks.")] = False,
    distance_m: Annotated[float, number(2, 150, "Wanted horizontal range to the target.")] = 15,
    height_m: Annotated[float, number(2, 120, "Wanted height above the ground that the target is on.")] = 12,
    max_speed_mps: Annotated[float, number(0.5, 30, "Horizontal speed limit.")] = 5,
    max_climb_mps: Annotated[float, number(0.1, 10, "Climb limit.")] = 3,
    max_descent_mps: Annotated[float, number(0.1, 10, "Descent limit.")] = 1.5,
    max_accel_mps2: Annotated[float, number(0.5, 30, "Horizontal acceleration limit.")] = 9.81,
    min_height_m: Annotated[
        float | None,
        number(-500, 500, "Floor above home, or a range finder's ground. Default: 2 m or --height-m / 2."),
    ] = None,
    max_height_m: Annotated[float, number(2, 500, "Ceiling above home.")] = 50,
    max_radius_m: Annotated[float, number(10, 10_000, "Fence around home.")] = 200,
    target_height_m: Annotated[
        float | None, number(0.1, 10, "Default: by --kind, or a car's 1.5. A person: 1.75.")
    ] = None,
    target_size_m: Annotated[
        float | None,
        number(0.1, 30, "The root of the area it shows. Default: by --kind, or a car's 2.7. A person: 0.95."),
    ] = None,
    target_max_speed_mps: Annotated[
        float | None, number(1, 100, "A box that goes faster is not it. Default: by --kind, or 60. A person: 12.")
    ] = None,
    camera_latency_ms: Annotated[float, number(0, 1000, "From the exposure until the picture arrives.")] = 60,
    distortion_k1: Annotated[float, number(-0.3, 0.3, "Radial distortion, as OpenCV defines it.")] = 0,
    tracker: Annotated[str, typer.Option(help=TRACKER_HELP)] = "ossl",
    option: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting of the tracker.")] = None,
    controller: Annotated[str, typer.Option(help=TRACKER_HELP)] = "predictive",
    controller_option: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting of it.")] = None,
    depth: Annotated[str | None, typer.Option(metavar="FILE.py:CLASS", help="Reads a depth camera.")] = None,
    depth_option: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="An argument of it.")] = None,
    depth_pitch_deg: Annotated[float | None, number(-45, 30, "Its pitch on the body. Default: 0.")] = None,
    depth_latency_ms: Annotated[
        float | None, number(0, 300, "From its exposure until it is read. Default: 60.")
    ] = None,
    airframe_width_m: Annotated[float | None, number(0.1, 5, "With --depth: across the propellers' tips.")] = None,
    airframe_height_m: Annotated[float | None, number(0.02, 3, "With --depth: with its legs and mast.")] = None,
    clearance_m: Annotated[
        float | None, number(0.1, 10, "To keep from what depth shows. Default: 1 m, or less below 6 m of height.")
    ] = None,
    gimbal_yaw_deg: Annotated[float | None, number(0, 180, "Its reach either side of the nose. Default: 90.")] = None,
    no_collision_prevention: Annotated[
        bool, _flag("--no-collision-prevention", "With --depth: leave obstacles to the controller alone.")
    ] = False,
    no_video: Annotated[bool, _flag("--no-video", "Record no pictures, for a computer with no time to.")] = False,
    no_range_finder: Annotated[bool, _flag("--no-range-finder", "Ignore the vehicle's downward one.")] = False,
    out: Annotated[Path | None, typer.Option(help="A new or empty folder. Default: runs/fly-TIME.")] = None,
) -> None:
    """Follow a target with a real camera and vehicle. Without --offer, --take-over or --take-off it only watches."""
    import math
    import signal
    from collections.abc import Callable
    from contextlib import ExitStack, closing, suppress
    from dataclasses import replace
    from datetime import datetime
    from functools import partial

    import cv2

    from testbed.controllers.envelope import usual_clearance_m, usual_floor_m
    from testbed.controllers.kinds import TYPICAL
    from testbed.controllers.looking import expecting
    from testbed.controllers.types import Mission
    from testbed.controllers.vehicle.authority import Consent
    from testbed.controllers.vehicle.cameras import CameraMode, parse_size
    from testbed.controllers.vehicle.clock import Clock
    from testbed.controllers.vehicle.control_loop import FlightPlan
    from testbed.controllers.vehicle.depth_feed import DepthFeed
    from testbed.controllers.vehicle.feed import Feed
    from testbed.controllers.vehicle.flight import fly_vehicle, newest_picture
    from testbed.controllers.vehicle.journal import Part
    from testbed.controllers.vehicle.link import MavsdkLink
    from testbed.controllers.vehicle.marking import Proposer, mark
    from testbed.controllers.vehicle.preflight import Demands
    from testbed.core.calibration import read_calibration
    from testbed.core.geometry import Intrinsics, from_euler
    from testbed.tracker.labels import parse_box
    from testbed.tracker.pictures import read_wanted
    from testbed.tracker.registry import make_tracker
    from testbed.tracker.types import Box, Image, as_seeker

    flags: dict[Consent, bool] = {"offer": offer, "take-over": take_over, "take-off": take_off}
    consents = [name for name, given in flags.items() if given] or ["watch"]
    folder = out or Path("runs") / datetime.now().strftime("fly-%Y%m%d-%H%M%S")
    if len(consents) > 1:
        raise BadInputError("Give only one of --offer, --take-over and --take-off.")
    if gimbal == (pitch_deg is not None):
        raise BadInputError("Give either --pitch-deg, for a fixed camera, or --gimbal.")
    if (calibration is None) == (fov_deg is None) or (calibration and distortion_k1):
        raise BadInputError("Give either --calibration, or --fov-deg and any --distortion-k1.")
    lens, wanted = calibration and read_calibration(calibration), parse_size(size) if size else None
    if lens and wanted not in (None, (lens.width, lens.height)):
        raise BadInputError(
            f"{calibration} is for {lens.width}x{lens.height}, not for --size {size}. A camera may crop as well as "
            "scale, so calibrate it at the size that you fly with."
        )
    if height_m > max_height_m:
        raise BadInputError("--height-m is above --max-height-m.")
    if height_m < (min_height_m or 0):
        raise BadInputError("--height-m is below --min-height-m.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInputError(f"{folder} is not an empty folder, and a flight never overwrites anything.")
    if box and (picture or kind):
        raise BadInputError("Give either --box, or else --picture, --kind or both.")
    named = (kind or "car").lower()
    if named not in TYPICAL and None in (target_height_m, target_size_m):
        raise BadInputError(
            f"The size of a '{kind}' is not known, and the range depends on it. Give --target-height-m and "
            f"--target-size-m, or one of the kinds {', '.join(TYPICAL)}."
        )
    typical = TYPICAL.get(named, TYPICAL["car"])
    airframe = airframe_width_m, airframe_height_m
    of_depth = depth_option, depth_pitch_deg, depth_latency_ms, *airframe, clearance_m, no_collision_prevention or None
    if not depth and any(each is not None and each != [] for each in of_depth):
        raise BadInputError("The options for depth, the airframe, the clearance and collision prevention need --depth.")
    if depth and None in airframe:
        raise BadInputError("--depth needs --airframe-width-m and --airframe-height-m, to know where the vehicle fits.")
    if gimbal_yaw_deg is not None and not (gimbal and gimbal_axes == 3):
        raise BadInputError("--gimbal-yaw-deg needs a --gimbal with three axes.")
    sought = read_wanted(kind, picture) if picture or kind else None
    given_box = parse_box(box, "--box") if box else None
    cv2.setNumThreads(1)  # as in a simulated run, and before the camera's thread starts
    made = make_tracker(tracker, tracker_options := parse_options(option or []), searching=bool(sought))

    def say(text: str) -> None:
        with suppress(OSError):  # a terminal that has gone must not keep the vehicle from being handed back
            typer.echo(text, err=True)

    with (
        closing(Feed(source, CameraMode((lens.width, lens.height) if lens else wanted, fps))) as feed,
        ExitStack() as parts,
    ):
        image = newest_picture(feed).image
        mission = Mission(
            distance_m=distance_m,
            height_m=height_m,
            camera=lens or Intrinsics.from_fov(image.shape[1], image.shape[0], fov_deg or 0, distortion_k1),
            mount=from_euler(0, math.radians(pitch_deg or 0), 0),
            gimbal=gimbal,
            gimbal_axes=gimbal_axes,
            target_max_speed_mps=target_max_speed_mps or typical.fastest_mps,
            target_height_m=target_height_m or typical.height_m,
            target_size_m=target_size_m or typical.size_m,
            target_flies=named == "drone",
            max_speed_mps=max_speed_mps,
            max_height_m=max_height_m,
            max_radius_m=max_radius_m,
            min_height_m=usual_floor_m(height_m) if min_height_m is None else min_height_m,
            max_climb_mps=max_climb_mps,
            max_descent_mps=max_descent_mps,
            max_accel_mps2=max_accel_mps2,
            gimbal_reach_rad=math.radians(90 if gimbal_yaw_deg is None else gimbal_yaw_deg),
        )
        depths = None
        if depth and airframe_width_m and airframe_height_m:
            late_s = (60 if depth_latency_ms is None else depth_latency_ms) / 1000
            reader = Part(depth, parse_options(depth_option or []))
            depths = parts.enter_context(closing(DepthFeed(reader, math.radians(depth_pitch_deg or 0), late_s)))
            mission = replace(
                mission,
                depth=depths.camera,
                airframe_m=(airframe_width_m / 2, airframe_height_m / 2),
                clearance_m=clearance_m or usual_clearance_m(height_m),
                prevents_collisions=not no_collision_prevention,
            )
            _check_reach(mission)
        # What can be wrong with the input should show before anything is armed.
        options, demands = parse_options(controller_option or []), Demands(not no_pilot, fps)
        part, latency_s = Part(tracker, tracker_options, made.describe()), camera_latency_ms / 1000
        plan = FlightPlan(
            mission, controller, options, latency_s, demands, part, not no_video, not no_range_finder, depths
        )
        if given_box:
            made.init(image, given_box)
        designate: Callable[[Image], Box | None] = partial(mark, path=folder / "first.png", given=given_box)
        if sought:
            asks = consents[0] != "watch" and not no_pilot
            designate = Proposer(as_seeker(made), expecting(sought, mission), folder / "first.png", asks, feed.live)
        folder.mkdir(parents=True, exist_ok=True)
        for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
            signal.signal(ending, signal.default_int_handler)
        with closing(MavsdkLink(connect)) as link:
            say(f"Waiting for a vehicle on {connect}")
            fly_vehicle(plan, feed, made, designate, link, consents[0], folder, say, Clock())
    say(f"Record: {folder}. `testbed report` draws it, and `testbed replay` runs a stack over it.")
