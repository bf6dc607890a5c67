"""A closed-loop scenario of a real flight: the target's path and timing, the wind, the delays and the calibration."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from testbed.controllers.kinds import TYPICAL
from testbed.controllers.types import Mission
from testbed.controllers.vehicle.journal import Heard, Mapped, Part, Ranged, Steered
from testbed.core.geometry import Array, to_euler
from testbed.flight.rotors import GRAVITY
from testbed.identify.forces import binned, compass, fit_air
from testbed.identify.signals import GAP_S, Signal, attitude_signal
from testbed.replay.path import Surveyor, sightings, waypoints
from testbed.replay.playing import TRUTH, Choice, play
from testbed.replay.record import Record
from testbed.replay.tables import Tables, pauses, tables_of
from testbed.scenario.fields import REACH_M
from testbed.scenario.loading import find_scenario, load_scenario
from testbed.scenario.parameters import check_parameter
from testbed.scenario.schema import Scenario
from testbed.scenario.writing import commented, superseding
from testbed.tracker.labels import Boxes

LONGEST_S = 3600.0
HILLY_M = 3.0  # a smaller rise may be an error of the estimate
FAR = 2.5  # times the wanted range. Beyond it, a small error of the angle or the ground moves the target a long way
WIND_STEP_S, WIND_NEEDS_S = 0.1, 4.0
LIMITS = ("max_speed_mps", "max_climb_mps", "max_descent_mps", "max_accel_mps2", "min_height_m", "max_height_m")
# Of a scenario that is extended: what the flight decides even by not having it, and within that what it cannot tell.
DECIDED = (
    *("camera", "telemetry", "depth", "range_finder", "tracker", "controller", "follow"),
    "target.altitude_m",
)
UNTOLD = (
    *("camera.max_exposure_ms", "camera.max_gain", "camera.vibration_deg"),
    *("camera.gimbal_pitch_deg", "camera.gimbal_yaw_deg", "camera.gimbal_rate_dps"),
    *("telemetry.position_noise_m", "telemetry.velocity_noise_mps", "telemetry.attitude_noise_deg"),
    *("tracker.name", "controller.name", "controller.compute_ms"),
)
LOOKS = ("target.look", "target.model", "target.model_forward", "target.model_up")  # they suit one kind of target
Settings = dict[str, Any]


def scenario_of(
    record: Record, choice: Choice, labels: Boxes | None, path: Path, base: dict[str, str]
) -> tuple[str, list[str]]:
    """The text of a file at `path`, and what it had to assume. The labels place the target, if there are any."""
    header, mission, tables = record.header, record.header.mission, tables_of(record)
    steered = [each for each in record.each(Steered) if each.flown] or record.each(Steered)
    start_s, end_s = steered[0].now_s, min(steered[-1].now_s, steered[0].now_s + LONGEST_S)
    surveyor = Surveyor(record, choice if labels is None else Choice(Part(TRUTH)), labels)
    play(record, surveyor)
    seen, found = sightings(surveyor.rows), {name: value for name, (value, _) in surveyor.stack.findings().items()}
    times_s, places = waypoints(seen, start_s, end_s, mission.distance_m)
    drone = [np.interp(start_s + times_s, tables.ticks["t_s"], tables.ticks[axis]) for axis in ("north_m", "east_m")]
    far = np.linalg.norm(places[:, :2] - np.transpose(drone), axis=1) > FAR * mission.distance_m
    extended = (
        load_scenario(find_scenario(base["extends"], path.parent.resolve()), allow_executable=True)
        if base
        else Scenario()
    )
    heard = [each for each in record.each(Heard) if start_s <= each.now_s <= end_s]
    wind, drag = _air([each for each in heard if each.in_air], extended)
    telemetry = _telemetry(tables, heard, found)

    settings: Settings = {
        "description": f"The flight of {header.began}.",
        "duration_s": round(end_s - start_s, 1),
        "rig": "ideal",
        "world": ({} if "kind" in extended.world.model_fields_set else {"kind": "field", "traffic": 0}) | wind,
        "camera": _camera(record, tables, found),
        "telemetry": telemetry,
        "tracker": _part(header.tracker) | {"latency_ms": _tracker_ms(tables)},
        "controller": _part(header.controller) | {"latency_ms": 0, "rate_hz": round(1 / header.period_s)},
        "follow": {
            name: round(getattr(mission, name), 3) for name in ("distance_m", "height_m", *LIMITS, "max_radius_m")
        },
        "airframe": drag,
        "autopilot": {"parameters": {k: v for k, v in header.parameters.items() if not check_parameter(k, v)}},
        "range_finder": _range_finder(record),
        "depth": depth_of(record),
    }
    if mission.depth:
        settings["follow"] |= {"clearance_m": mission.clearance_m, "prevent_collisions": mission.prevents_collisions}
    settings = {name: value for name, value in settings.items() if value}
    settings |= {"events": [], "faults": _faults(record, tables, start_s, end_s)}
    settings["target"] = _target(mission, times_s, places, places[~far, 2])
    decided = DECIDED + LOOKS * (settings["target"]["kind"] != extended.target.kind)
    settings = superseding(base, path, settings, decided, UNTOLD)

    tilt_mps = GRAVITY * math.radians(1) / max(drag.get("drag_per_s", extended.airframe.drag_per_s), 0.01)
    first = heard[0].position if heard else (0.0, 0.0, 0.0)
    notes = [
        f"The chase starts {start_s:.1f} s into the flight, at rest behind the target at the wanted range and height. "
        f"The vehicle was {math.dist(first[:2], places[0, :2]):.1f} m from it and {places[0, 2] - first[2]:.1f} m up. "
        "The fence is around that start.",
        "The scenery, the light and the target's looks are not the real ones, so what hid the target or misled the "
        "tracker is not here. Set them under `world` and `target`.",
        *[f"The target was last seen {seen.last_s - start_s:.1f} s into the chase. From then on it keeps its velocity."]
        * (end_s - seen.last_s > 1),
        *[f"From {times_s[far.argmax()]:.1f} s on the target was far away, so its path is rough."] * bool(far.any()),
        f"The wind is told by the lean, so each degree by which the autopilot is not level adds {tilt_mps:.1f} m/s."
        if wind
        else "The vehicle was not in the air for long enough to tell the wind.",
        *["The flight does not tell the drag, so the wind is the one that would push the default airframe as hard."]
        * bool(wind and not drag and "drag_per_s" not in extended.airframe.model_fields_set),
        *["The airframe is not your vehicle's. Give --extends the file that `testbed identify` wrote."]
        * (not extended.airframe.model_fields_set),
        *(
            f"The flight's {name} was {part.name}, and a scenario may not name code. Pass it to --{name}."
            for name, part in (("tracker", header.tracker), ("controller", header.controller))
            if not _part(part)
        ),
    ]
    source = "labels" if labels is not None else f"boxes ({choice.tracker.name})"
    made = f"Made by `testbed replay` from the {source} of {record.folder.resolve().name}."
    return commented(settings, [made, *notes]), notes


def _part(part: Part) -> Settings:
    """`runtime` belongs to the computer that flew."""
    options = {name: value for name, value in part.options.items() if name != "runtime"}
    return {} if ":" in part.name else {"name": part.name} | ({"options": options} if options else {})


def _tracker_ms(tables: Tables) -> float:
    return round(1000 * float((tables.frames["answered_s"] - tables.frames["t_s"])[1:].median()), 1)


def _period_s(tables: Tables) -> tuple[float, float]:
    """Of the camera, and the jitter of its pictures' arrival."""
    frames = tables.frames[1:]
    steps, steps_s = frames["number"].diff()[1:].clip(lower=1), frames["arrived_s"].diff()[1:]
    period_s = float(steps_s.sum() / steps.sum())
    usual = (steps_s - steps * period_s).abs() < max(period_s, 0.05)
    period_s = float(steps_s[usual].sum() / steps[usual].sum()) if usual.any() else period_s
    return period_s, float(np.nan_to_num((steps_s - steps * period_s)[usual].std())) / math.sqrt(2)


def _camera(record: Record, tables: Tables, found: dict[str, float]) -> Settings:
    """As the flight showed it to be. `fly` cannot see the least delay of its telemetry, so the usual one is added."""
    mission, lens = record.header.mission, record.header.mission.camera
    focal_px = lens.focal_px / (1 + found["focal_error_percent"] / 100)
    latency_ms = 1000 * record.header.camera_latency_s + found["stamp_error_ms"] + Scenario().telemetry.latency_ms
    camera: Settings = {"width": lens.width, "height": lens.height, "fps": round(min(1 / _period_s(tables)[0], 120), 1)}
    camera |= {"latency_ms": round(max(latency_ms, 0)), "readout_ms": round(min(max(found["readout_ms"], 0), 50))}
    if mission.gimbal:
        camera |= {"mount": "gimbal", "gimbal_axes": mission.gimbal_axes}
    else:
        pitch_deg = math.degrees(to_euler(mission.mount)[1]) - found["mount_pitch_deg"]
        camera |= {"mount": "fixed", "pitch_deg": round(min(max(pitch_deg, -90), 30), 2)}
    centre_px, focals_px = [round(each - 0.5, 2) for each in lens.centre_px], (focal_px, focal_px * lens.aspect)
    calibration = {"width": lens.width, "height": lens.height, "focal_px": [round(each, 2) for each in focals_px]}
    return camera | {"calibration": calibration | {"centre_px": centre_px, "distortion": [lens.k1, *lens.further]}}


def _telemetry(tables: Tables, heard: list[Heard], found: dict[str, float]) -> Settings:
    """The stack is told what the flight's was told, so it has the same errors to find."""
    jitter_ms = round(min(1000 * _period_s(tables)[1], 50), 1)
    waited_ms = 1000 * float(np.median([each.now_s - each.t_s for each in heard] or [0]))
    telemetry = {
        "latency_ms": round(min(Scenario().telemetry.latency_ms + max(waited_ms, 0), 1000)),
        "clock_offset_ms": round(found["stamp_error_ms"], 1),
        **{"stamp_jitter_ms": jitter_ms, "delay_jitter_ms": jitter_ms},
        **{name: round(found[name], 2) for name in ("mount_roll_deg", "mount_pitch_deg", "mount_yaw_deg")},
        "focal_error": round(found["focal_error_percent"] / 100, 4),
    }
    if len(heard) > 1 and heard[0].gimbal:
        reports_s = [b.now_s for a, b in pairwise(heard) if a.gimbal != b.gimbal]
        if len(reports_s) > 5:  # by the shorter pauses, since a gimbal at rest repeats itself
            telemetry["gimbal_report_hz"] = round(min(max(1 / np.percentile(np.diff(reports_s), 40), 1), 50))
    return telemetry


def _air(heard: list[Heard], extended: Scenario) -> tuple[Settings, Settings]:
    """The wind, by how the vehicle leant. And the drag, if the flight tells it and the airframe does not."""
    t_s, firsts = np.unique([each.t_s for each in heard], return_index=True)
    if len(t_s) < 2 or np.diff(t_s).clip(max=GAP_S).sum() < WIND_NEEDS_S:
        return {}, {}
    velocity = Signal(t_s, np.array([heard[each].velocity for each in firsts]))
    attitude = attitude_signal(t_s, np.array([heard[each].attitude for each in firsts]))
    steps_s, airframe = np.arange(t_s[0], t_s[-1], WIND_STEP_S), extended.airframe
    bins = binned(Signal(steps_s, velocity.at(steps_s)), attitude, velocity.covers)
    air = fit_air(bins, airframe.drag_per_s, "drag_per_s" not in airframe.model_fields_set)
    speed_mps, from_deg = compass(air.wind_mps)
    wind = {"speed_mps": round(min(speed_mps, 25), 1), "from_deg": round(from_deg)}
    drag = {"drag_per_s": round(air.drag_per_s.value, 3)} if air.drag_per_s else {}
    return {"wind": wind | {"gust_mps": round(min(air.gust_mps, 10), 1)}}, drag


def _range_finder(record: Record) -> Settings:
    readings_s, finder = [each.now_s for each in record.each(Ranged)], record.header.mission.range_finder
    if not finder or len(readings_s) < 2:
        return {}
    rate_hz = round(min(max((len(readings_s) - 1) / (readings_s[-1] - readings_s[0]), 1), 250))
    return {"rate_hz": rate_hz, "range_m": min(max(finder.range_m, 1), 200), "noise_m": round(finder.noise_m, 3)}


def depth_of(record: Record) -> Settings:
    if not (camera := record.header.mission.depth) or len(mapped := record.each(Mapped)) < 2:
        return {}
    period_s = float(np.median(np.diff([each.stamp_s for each in mapped])))
    late_s = float(np.median([each.now_s - each.stamp_s for each in mapped]))
    return {
        "width": camera.lens.width,
        "height": camera.lens.height,
        "fps": round(min(max(1 / period_s, 1), 90), 1),
        "fov_deg": round(math.degrees(2 * camera.lens.half_view[0]), 1),
        "pitch_deg": round(math.degrees(to_euler(camera.mount)[1]), 2),
        "range_m": camera.range_m,
        "min_range_m": camera.min_range_m,
        "noise_m": camera.noise_m,
        "latency_ms": round(min(max(1000 * late_s, 0), 1000)),
    }


def _faults(record: Record, tables: Tables, start_s: float, end_s: float) -> list[Settings]:
    """Whatever stopped the boxes, the camera or the tracker, the controller meets it as a tracker that hangs."""
    news_s = {
        "tracker_hung": tables.frames["answered_s"].dropna().to_numpy(),
        "link_lost": np.array([each.now_s for each in record.each(Heard)])[
            np.diff([each.t_s for each in record.each(Heard)], prepend=-np.inf) > 1e-3
        ],
    }
    faults: list[Settings] = [
        {"kind": kind, "at_s": round(from_s - start_s, 2), "lasts_s": round(until_s - from_s, 2)}
        for kind, each_s in news_s.items()
        for from_s, until_s in pauses(each_s, start_s, end_s)
    ]
    return sorted(sorted(faults, key=lambda fault: -fault["lasts_s"])[:100], key=lambda fault: fault["at_s"])


def _target(mission: Mission, times_s: Array, places: Array, sure_down_m: Array) -> Settings:
    sizes = {kind: (each.height_m, each.size_m) for kind, each in TYPICAL.items() if kind != "drone"}
    given = np.array((mission.target_height_m, mission.target_size_m))
    kind = min(sizes, key=lambda each: float(np.abs(np.log(given / sizes[each])).sum()))
    level = places[:, :2]
    if np.abs(level).max() > REACH_M:
        level = level - (level.min(axis=0) + level.max(axis=0)) / 2
    hilly = len(sure_down_m) and np.ptp(sure_down_m) > HILLY_M
    route = np.c_[level, -places[:, 2]] if hilly else level
    fastest_mps = float((np.linalg.norm(np.diff(level, axis=0), axis=1) / np.diff(times_s)).max())
    return {
        "kind": kind,
        "behaviour": "cruise",
        "speed_mps": round(min(fastest_mps, 45), 1),
        "route": route.round(2).tolist(),
        "times_s": times_s.round(2).tolist(),
    }
