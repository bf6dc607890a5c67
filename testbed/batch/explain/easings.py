"""The things that can be made easy in a scenario, and the nudges that make nothing easier."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from testbed.core.seeds import stream
from testbed.reports.links import Link
from testbed.scenario.changing import changed, setting
from testbed.scenario.parameters import DEFAULTS
from testbed.scenario.rig import TYPICAL
from testbed.scenario.schema import Scenario
from testbed.stacks.outside.settings import StackSettings
from testbed.world.build import in_own_level

SLOWED = 0.6
ORDINARY_DELAY_MS, ORDINARY_WIND_MPS, ORDINARY_SPEED_MPS = 250, 10, 12
SLOWER_KINDS_MPS = {"person": 4, "cyclist": 7}
SLOW_RATE_HZ = 10  # of a controller
AT_THE_LINK = 1.5  # a condition is this much likelier to be the cause if it acts where the chain broke
ACTS_ON: dict[Link | None, tuple[str, ...]] = {
    "box": ("light", "weather", "lookalikes", "traffic", "covers", "camera", "start"),
    "estimate": ("rig", "delay", "camera", "hills"),
    "command": ("speed", "manoeuvres", "vehicle", "delay", "wind", "obstacles", "hills"),
    "response": ("wind", "vehicle", "speed"),
}
DARKNESS = {"dusk": 1.2, "night": 2.0, "unlit": 3.0}
SCENERY = ("obstacles",)
# For each part of the rig: its settings of `telemetry`, with the most that an ordinary rig has of those not drawn.
RIG: dict[str, dict[str, Any]] = {
    "the mount error": {
        "mount_error_deg": 2.5,
        **dict.fromkeys(("mount_roll_deg", "mount_pitch_deg", "mount_yaw_deg")),
    },
    "the time stamp error": dict.fromkeys(
        ("clock_offset_ms", "clock_drift_ms", "stamp_jitter_ms", "delay_jitter_ms", "attitude_lag_ms")
    ),
    "the focal length error": {"focal_error": None},
    "the telemetry noise": {"position_noise_m": 0.5, "velocity_noise_mps": 0.2, "attitude_noise_deg": 0.5},
    "the height drift": {"height_drift_m": None},
    "the slack in the first box": {"first_box_slack": None},
}
DELAYS = {
    "camera.latency_ms": "the camera delay",
    "tracker.latency_ms": "the tracker delay",
    "controller.latency_ms": "the delay from tracker to controller",
    "controller.compute_ms": "the controller delay",
    "telemetry.latency_ms": "the telemetry delay",
    "depth.latency_ms": "the depth camera delay",
    "range_finder.latency_ms": "the range finder delay",
}
LIMITS = ("MPC_XY_VEL_MAX", "MPC_Z_VEL_MAX_UP", "MPC_Z_VEL_MAX_DN", "MPC_TILTMAX_AIR")


@dataclass(frozen=True)
class Easing:
    name: str
    blames: str  # "the wind"
    remedy: str  # "no wind"
    settings: dict[str, Any]  # as they are made
    unusual: float  # what it takes away is about 0.5 in the default scenario, and 1 on a bad but ordinary day
    parts: Sequence["Easing"] = ()  # narrower ones, the most unusual first
    disturbs: Sequence[str] = ()  # the easings whose part of the world it draws anew, without meaning to
    untried: str = ""  # why it cannot be flown
    fault: int | None = None  # the one that it takes out, by its place in the scenario
    besides: dict[str, Any] = field(default_factory=dict)  # what has to change with it, and is not blamed


def easings_of(scenario: Scenario, own: StackSettings | None, tracker_ms: float, link: Link | None) -> list[Easing]:
    """Those that would change something, the likeliest first. The rig's draw has to be written in."""
    found = [
        _true_boxes(scenario, own, tracker_ms, link == "box"),
        _delay(scenario, own, tracker_ms),
        _rig(scenario),
        _camera(scenario),
        _vehicle(scenario),
        _slower(scenario),
        *of_the_scene(scenario),
    ]
    found = [replace(e, unusual=e.unusual * AT_THE_LINK) if e.name in ACTS_ON.get(link, ()) else e for e in found]
    return sorted((each for each in found if each.settings or each.untried), key=lambda each: -each.unusual)


def eased(scenario: Scenario, easings: Iterable[Easing]) -> Scenario:
    easings = list(easings)
    gone = {each.fault for each in easings}
    settings = {"faults": [each.model_dump() for n, each in enumerate(scenario.faults) if n not in gone]}
    for each in easings:
        settings |= {} if each.fault is not None or each.name == "speed" else each.settings | each.besides
    scenario = changed(scenario, settings)
    return changed(scenario, _slowed(scenario)) if any(each.name == "speed" for each in easings) else scenario


def nudged(scenario: Scenario, number: int) -> Scenario:
    """By less than anyone could measure on a real drone. It is enough to send a chaotic flight another way."""
    if not number:
        return scenario
    rng = stream(number, "nudge")
    steps = {
        "telemetry.mount_pitch_deg": (0.05, 15),
        "telemetry.mount_yaw_deg": (0.05, 15),
        "airframe.drag_per_s": (0.005, 2),
        "airframe.thrust_to_weight": (0.02, 10),
        "camera.latency_ms": (2, 5000),
        "world.wind.gust_mps": (0.05, 10),
    }
    settings = {}
    for key, (step, most) in steps.items():  # some are at their lowest, so those only go up
        size, value = step * rng.uniform(-1, 1), setting(scenario, key)
        size = size if key.startswith("telemetry") else abs(size)
        settings[key] = round(value + (size if abs(value + size) <= most else -size), 5)
    return changed(scenario, settings)


def of_the_scene(scenario: Scenario) -> Iterator[Easing]:
    """Those that take something out of the world or the flight, and leave the drone as it is."""
    world, target, wind, follow = scenario.world, scenario.target, scenario.world.wind, scenario.follow

    def easing(name: str, blames: str, remedy: str, unusual: float, settings: dict[str, Any], **more: Any) -> Easing:
        return Easing(name, blames, remedy, _differing(scenario, settings), unusual, **more)

    airs = {"world.wind.speed_mps": 0, "world.wind.gust_mps": 0}
    yield easing("wind", "the wind", "no wind", (wind.speed_mps + 2 * wind.gust_mps) / ORDINARY_WIND_MPS, airs)
    darkness = DARKNESS.get(world.light, 0.3)
    blamed = "the darkness" if world.light in DARKNESS else "the light"
    yield easing("light", blamed, "noon light", darkness, {"world.light": "noon"})
    yield easing("weather", f"the {world.weather}", "clear weather", 1.5, {"world.weather": "clear"})
    copies = {"target.lookalikes": 0}
    yield easing("lookalikes", "the look-alikes", "no look-alikes", 2, copies, disturbs=("traffic", *SCENERY))
    yield easing("traffic", "the other traffic", "no traffic", world.traffic / 25, {"world.traffic": 0})
    yield easing("covers", "the covers", "no covers", 2, {"world.covers_per_min": 0}, disturbs=SCENERY)
    among = not world.corridor_width_m or follow.height_m + target.altitude_m < world.corridor_height_m + 1
    theirs = "They are part of your own AirSim level." * in_own_level(scenario)
    bare = {"world.obstacles": False}
    yield easing("obstacles", "the obstacles", "no obstacles", 1.8 if among else 0.5, bare, untried=theirs)
    flat: dict[str, Any] = {"world.relief_m": 0, "world.site.elevation": None}
    if target.route and target.route_has_heights:
        flat["target.route"] = [point[:2] for point in target.route]
    yield easing("hills", "the hills", "flat ground", 1.6, flat, disturbs=SCENERY)
    steady = {"target.behaviour": "cruise", "events": []}
    blamed, sudden = "the target's manoeuvres", 1.3 if scenario.events else 0.9
    yield easing("manoeuvres", blamed, "a steady target", sudden, steady, disturbs=("covers", *SCENERY))
    yield easing("start", "the search for the target", "a first box", 1.7, {"start": "box"})
    kinds = [fault.kind for fault in scenario.faults]
    for n, fault in enumerate(scenario.faults):
        what = f"the {fault.kind} fault at {fault.at_s:g} s"
        name = f"fault {fault.kind}" + f" {kinds[: n + 1].count(fault.kind)}" * (kinds.count(fault.kind) > 1)
        unusual = 1.5 + min(fault.lasts_s, 3) * (1 if fault.error_m is None else min(fault.error_m / 5, 1))
        yield Easing(name, what, _without(what), {"faults": None}, unusual, fault=n)


def _past_usual(share: float) -> float:
    """From a share of the most that the default scenario has. To keep within that is not unusual at all."""
    return share if share > 1 else share / 2


def _without(blames: str) -> str:
    return blames.replace("the", "no", 1)


def _differing(scenario: Scenario, settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if setting(scenario, key) not in (value, None)}


def _of_parts(name: str, blames: str, remedy: str, parts: Iterable[Easing], unusual: float | None = None) -> Easing:
    parts = sorted((replace(each, name=name) for each in parts if each.settings), key=lambda each: -each.unusual)
    settings = {key: value for part in parts for key, value in part.settings.items()}
    if len(parts) == 1:
        return parts[0]
    return Easing(name, blames, remedy, settings, unusual or max((each.unusual for each in parts), default=0), parts)


def _part(scenario: Scenario, blames: str, unusual: float, settings: dict[str, Any], remedy: str = "") -> Easing:
    return Easing("", blames, remedy or _without(blames), _differing(scenario, settings), unusual)


def _true_boxes(scenario: Scenario, own: StackSettings | None, tracker_ms: float, box_broke: bool) -> Easing:
    """They make up for much that is not the tracker's fault, so any unusual condition that also helps goes first."""
    settings, besides = _differing(scenario, {"tracker.name": "truth"}), dict[str, Any]({"tracker.options": {}})
    if scenario.tracker.latency_ms == "measured":  # or its time would go with it
        besides["tracker.latency_ms"] = min(tracker_ms, 5000)
    untried = "Your stack finds its own boxes." * bool(own)
    return Easing(
        "tracker", "the tracker", "true boxes", settings, 1.1 if box_broke else 0.5, untried=untried, besides=besides
    )


def _delay(scenario: Scenario, own: StackSettings | None, tracker_ms: float) -> Easing:
    parts = []
    for key, blames in DELAYS.items():
        value = setting(scenario, key)
        if key == "controller.compute_ms":
            value = "measured" if own and value is None else scenario.controller.charged_ms
        if value and not (own and own.ignores(key)):
            known_ms = value if isinstance(value, int | float) else tracker_ms * key.startswith("tracker")
            parts.append(Easing("", blames, _without(blames), {key: 0}, known_ms / ORDINARY_DELAY_MS))
    if (rate_hz := scenario.controller.rate_hz) < SLOW_RATE_HZ:  # what it knows waits for its next step
        oftener, waits_ms = {"controller.rate_hz": Scenario().controller.rate_hz}, 1000 / rate_hz
        parts.append(_part(scenario, "the slow controller", waits_ms / ORDINARY_DELAY_MS, oftener, "more steps"))
    in_line = (each.unusual for each in parts if not next(iter(each.settings)).startswith(("depth", "range")))
    return _of_parts("delay", "the delay", "no delay", parts, max([sum(in_line), *(each.unusual for each in parts)]))


def _rig(scenario: Scenario) -> Easing:
    errors, ideal, parts = scenario.telemetry, Scenario().telemetry, []
    for blames, keys in RIG.items():
        sizes = {key: abs(getattr(errors, key)) / (most or TYPICAL[key][1]) for key, most in keys.items()}
        unusual, worst_first = max(sizes.values()), sorted(keys, key=sizes.__getitem__, reverse=True)
        settings = {
            f"telemetry.{k}": getattr(ideal, k) for k in worst_first if abs(getattr(errors, k)) > getattr(ideal, k)
        }
        parts.append(_part(scenario, blames, _past_usual(unusual), settings))
    if errors.gimbal_report_hz and scenario.camera.mount == "gimbal":
        slowness = _past_usual(TYPICAL["gimbal_report_hz"][0] / errors.gimbal_report_hz)
        every_tick = {"telemetry.gimbal_report_hz": 250}  # left out, a typical rig would draw it again
        parts.append(_part(scenario, "the gimbal's slow reports", slowness, every_tick, "prompt reports of the gimbal"))
    return _of_parts("rig", "the rig's errors", "an ideal rig", parts)


def _camera(scenario: Scenario) -> Easing:
    camera, usual = scenario.camera, Scenario().camera
    frames = {"camera.fps": max(camera.fps, 15), "camera.drop_share": 0}
    steady = {"camera.vibration_deg": min(camera.vibration_deg, usual.vibration_deg), "camera.readout_ms": 0}
    gimbal = {"camera.mount": "gimbal", "camera.gimbal_axes": 3}
    gimbal["camera.gimbal_rate_dps"] = max(camera.gimbal_rate_dps, usual.gimbal_rate_dps)
    few = max(8 / (camera.fps * (1 - camera.drop_share)), camera.drop_share / 0.2)
    parts = [
        _part(scenario, "the camera's few frames", few, frames, "more frames"),
        _part(scenario, "the camera shake", max(camera.vibration_deg / 0.25, camera.readout_ms / 30), steady),
        _part(scenario, "the camera's mount", 0.95, gimbal, "a full gimbal"),
    ]
    return _of_parts("camera", "the camera", "a better camera", parts)


def _vehicle(scenario: Scenario) -> Easing:
    """Whatever is weaker than the default drone's becomes that."""
    body, usual, given = scenario.airframe, Scenario().airframe, scenario.autopilot.parameters
    weaker = {
        "thrust_to_weight": usual.thrust_to_weight / body.thrust_to_weight,
        "drag_per_s": body.drag_per_s / usual.drag_per_s,
        "motor_lag_ms": body.motor_lag_ms / usual.motor_lag_ms,
    }
    stronger = {f"airframe.{name}": getattr(usual, name) for name, times in weaker.items() if times > 1}
    own = {"max_speed_mps": 12, "max_climb_mps": 3, "max_descent_mps": 1.5, "max_accel_mps2": 9.81}
    tighter = {f"autopilot.parameters.{name}": DEFAULTS[name] / given[name] for name in LIMITS if name in given}
    tighter |= {f"follow.{n}": most / limit for n, most in own.items() if (limit := getattr(scenario.follow, n))}
    lifted = {key: None for key, times in tighter.items() if times > 1}
    parts = [
        _part(scenario, "the weak airframe", _past_usual(max(weaker.values()) / 1.25), stronger, "a stronger airframe"),
        _part(scenario, "the drone's limits", max(tighter.values(), default=0) / 1.2, lifted, "the usual limits"),
    ]
    return _of_parts("vehicle", "the vehicle", "a stronger drone", parts)


def _slower(scenario: Scenario) -> Easing:
    target, slowed = scenario.target, _slowed(scenario)
    blamed = ("target.times_s",) if target.times_s else ("target.speed_mps", "target.accel_mps2")
    fastest_mps = max(
        [target.speed_mps[1], *(each.sprint_mps(target) for each in scenario.events if each.target == "sprint")]
    )
    if target.times_s and target.route:
        legs_m = map(math.dist, target.route, target.route[1:])
        fastest_mps = max(m / (b - a) for m, a, b in zip(legs_m, target.times_s, target.times_s[1:], strict=False))
    usual_mps, settings = SLOWER_KINDS_MPS.get(target.kind, ORDINARY_SPEED_MPS), {key: slowed[key] for key in blamed}
    unusual = _past_usual(max(fastest_mps / usual_mps, target.accel_mps2 / 5))
    return Easing("speed", "the target's speed", "a slower target", settings, unusual, disturbs=("traffic", *SCENERY))


def _slowed(scenario: Scenario) -> dict[str, Any]:
    """The same chase in slow motion. A target that was only slower would never reach the place of the trouble."""
    target, world = scenario.target, scenario.world

    def later(timed: Any) -> dict[str, Any]:
        factors = {"at_s": 1 / SLOWED, "lasts_s": 1 / SLOWED, "speed_mps": SLOWED}
        return {k: v * factors[k] if k in factors else v for k, v in timed.model_dump(exclude_none=True).items()}

    # Its slow stretches would fall elsewhere, and might leave it short of that place. So it has none, unless it evades.
    speeds_mps = target.speed_mps if target.behaviour == "evade" else target.speed_mps[1:] * 2
    limits = {name: getattr(target, name) for name in ("accel_mps2", "brake_mps2", "corner_mps2")}
    return {
        "duration_s": math.ceil(10 * scenario.duration_s / SLOWED) / 10,
        "target.speed_mps": [round(SLOWED * each, 3) for each in speeds_mps],
        **{f"target.{name}": max(round(SLOWED**2 * value, 3), 0.1) for name, value in limits.items()},
        "target.times_s": target.times_s and [each / SLOWED for each in target.times_s],
        "world.covers_per_min": world.covers_per_min * SLOWED * (1 + 1e-9),
        "world.cover_s": [min(each / SLOWED, 8) for each in world.cover_s],
        "faults": list(map(later, scenario.faults)),
        "events": list(map(later, scenario.events)),
    }
