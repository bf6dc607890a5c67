"""All about an episode that no action can change, worked out beforehand by the full simulator's own code."""

import math
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from testbed.autopilot.base import state_errors
from testbed.autopilot.faults import HEIGHT_DRIFTS_FOR_S
from testbed.controllers.spaces import Interface, Rig, make_rig
from testbed.core.geometry import Array, Intrinsics
from testbed.core.seeds import stream
from testbed.envs.surrogate import fleet
from testbed.envs.surrogate.self_calibration import attitude_skew_s, findings, real_mount
from testbed.envs.surrogate.tracker_model import TrackerModel
from testbed.flight.drone import STEP_US, make_wind
from testbed.flight.rotors import STEP_S
from testbed.loop.briefing import brief
from testbed.reports.record import planned_rows
from testbed.scenario.rig import rigged
from testbed.scenario.schema import Scenario
from testbed.sensors.rig import Rig as RigErrors
from testbed.stacks.latency import make_charge
from testbed.stacks.pipeline import Answer, Pipeline
from testbed.tracker.types import Box, Track
from testbed.world.actors import make_cast
from testbed.world.models import Model
from testbed.world.roads import make_roads
from testbed.world.routes import SAMPLE_S, TRAVELLED

# The columns of a sample, after those of the target's position and yaw. The errors are the telemetry's.
WIND, POSITION_ERROR, VELOCITY_ERROR, TILT_ERROR, SAMPLE_SIZE = 4, 7, 10, 13, 16
OUTLINE_POINTS = 24
COURSE = np.dtype(
    [
        ("rig", [(name, float) for name in Rig._fields]),
        ("steps", np.int64),
        ("telemetry_steps", np.int64),
        ("attitude_steps", np.int64),  # the attitude is later still
        ("attitude_skew_s", float),  # and the camera's, at a time stamp, this much earlier than the stack thinks
        ("height_drift_m", float),
        ("focal_px", float),  # the real one
        ("half_view", float, 2),
        ("shake", float),  # rad
        ("mount", float, 4),
        ("first_box", float, 4),  # left, top, width and height, in the true one's widths and heights from its corner
        ("has_pictures", np.int64),
        ("size_m", float, 3),
        ("drone_half_m", float, 3),
        ("outline", np.float32, (3, OUTLINE_POINTS)),
    ]
)
# At a control step: the age of the newest frame that was answered since the step before, by its exposure and by its
# corrected time stamp, or NaN if there is none; and the mount as the stack then believes it to be.
MOMENT = np.dtype([("age_s", np.float32), ("stamp_age_s", np.float32), ("mount", np.float32, 4)])
NO_ANSWER = Track(None, 0.0, False)
Times = tuple[int, float]  # of a frame's exposure and of its stamp, in microseconds


class Courses(NamedTuple):
    """Each array has a row for each course."""

    facts: Any  # COURSE
    samples: Array  # (courses, a row every SAMPLE_S, SAMPLE_SIZE)
    moments: Any  # MOMENT: (courses, control steps)
    starts: Array  # of the drone, as one lane of a `fleet` block
    rotor_count: int


def make_courses(scenarios: list[Scenario], interface: Interface, tracker: TrackerModel) -> Courses:
    longest_s = max(scenario.duration_s for scenario in scenarios)
    facts, grounded = np.zeros(len(scenarios), COURSE), []
    samples = np.zeros((len(scenarios), math.ceil(longest_s / SAMPLE_S) + 20, SAMPLE_SIZE), np.float32)
    moments = np.full((len(scenarios), planned_rows(longest_s, interface.control_hz) + 1), np.nan, MOMENT)
    facts["has_pictures"] = has_pictures = tracker.tracker != "truth"
    for index, scenario in enumerate(map(rigged, scenarios)):
        journey, model, yaw = _target(scenario)
        times_s = np.arange(len(journey)) * SAMPLE_S
        errors = state_errors(scenario).estimate.sampled(times_s)
        errors[:, 2] -= scenario.telemetry.height_drift_m * np.minimum(times_s / HEIGHT_DRIFTS_FOR_S, 1)
        steady, gusts = make_wind(scenario)
        samples[index, : len(journey)] = np.c_[journey, steady + gusts.sampled(times_s), errors]
        home = journey[0, :2] - scenario.follow.distance_m * np.array((math.cos(yaw), math.sin(yaw)))
        mission = brief(scenario, (home[0], home[1]))
        rig = RigErrors(scenario)  # it draws the first box and then the delays, as in a run
        _fill(facts[index], scenario, rig, model)
        ages_s = _ages_s(scenario, rig, interface.control_hz, tracker.latency_ms)
        found = findings(scenario, mission, has_pictures, np.arange(len(ages_s)) / interface.control_hz)
        own = moments[index, : len(ages_s)]
        own["age_s"], own["stamp_age_s"], own["mount"] = ages_s[:, 0], ages_s[:, 1] + found.stamp_error_s, found.mount
        facts["rig"][index], facts["steps"][index] = make_rig(mission, interface), len(ages_s) - 1
        grounded.append(fleet.on_the_ground(scenario, mission, yaw))
    heights_m = np.array([scenario.follow.height_m + scenario.target.altitude_m for scenario in scenarios], float)
    rotor_count = len(scenarios[0].airframe.places)
    starts = fleet.take_off(np.array(grounded), rotor_count, heights_m, samples[:, 0, WIND:][:, :3])
    return Courses(facts, samples, moments, starts, rotor_count)


def past_steps(courses: Courses) -> int:
    """How many physics steps of the past the delays reach into."""
    oldest_s = max(float(np.nan_to_num(courses.moments[name]).max()) for name in ("age_s", "stamp_age_s"))
    oldest_s += max(float(courses.facts["attitude_skew_s"].max()), 0.0)
    return max(round(oldest_s / STEP_S), int(courses.facts["attitude_steps"].max())) + 2


def _target(scenario: Scenario) -> tuple[Array, Model, float]:
    """Its journey is the same without the others on the road, and whatever its colour."""
    world, target = scenario.world, scenario.target.model_copy(update={"lookalikes": 0, "look": "white"})
    alone = scenario.model_copy(update={"world": world.model_copy(update={"traffic": 0}), "target": target})
    cast = make_cast(alone, make_roads(world.kind, world.size_m, stream(scenario.seed, "roads")))
    return cast.journeys[:, 0, :TRAVELLED], cast.models[0], cast.route.yaw[0]


def _fill(facts: Any, scenario: Scenario, rig: RigErrors, model: Model) -> None:
    camera = scenario.camera
    lens = Intrinsics.from_fov(camera.width, camera.height, camera.fov_deg)
    facts["telemetry_steps"] = round(scenario.telemetry.latency_ms * 1000 / STEP_US)
    facts["attitude_steps"] = facts["telemetry_steps"] + round(scenario.telemetry.attitude_lag_ms * 1000 / STEP_US)
    facts["focal_px"], facts["half_view"] = lens.focal_px, lens.half_view
    facts["attitude_skew_s"], facts["height_drift_m"] = attitude_skew_s(scenario), scenario.telemetry.height_drift_m
    facts["mount"], facts["shake"] = real_mount(scenario), math.radians(camera.vibration_deg)
    true = Box(camera.width / 2, camera.height / 2, 1, 1)
    facts["first_box"] = np.subtract(rig.first_box(true), (true.left, true.top, 0, 0))
    facts["size_m"], facts["outline"] = model.size_m, _outline(model)
    facts["drone_half_m"] = scenario.airframe.half_size_m


@lru_cache(maxsize=64)
def _outline(model: Model) -> Array:
    """The vertices that are most often outermost, which give nearly the same box as all of them."""
    points = np.concatenate(model.points)
    directions = np.array([each for each in product(range(-4, 5), repeat=3) if any(each)]) / model.size_m**0.5
    reach, kept = points @ directions.T, [0]
    farthest = reach.max(0)
    candidates = np.unique(reach.argmax(0))
    for count in range(OUTLINE_POINTS):
        reached = np.maximum(reach[candidates], reach[kept].max(0))
        kept = [*kept[:count], candidates[((farthest - reached) ** 2).sum(1).argmin()]]
    return np.asarray(points[kept].T)


def _ages_s(scenario: Scenario, rig: RigErrors, control_hz: float, measured_ms: float) -> Array:
    """The first two fields of each `MOMENT`, before the stamp is corrected."""
    camera, charge, drops = scenario.camera, make_charge(scenario), stream(scenario.seed, "drops")
    period_us, delivered = round(1e6 / control_hz), []
    steps = planned_rows(scenario.duration_s, control_hz)

    def deliver(frame: Times, answer: Answer) -> None:
        delivered.append((answer.available_us, *frame))

    def call(_: int) -> tuple[tuple[Track, None], int]:
        return (NO_ANSWER, None), charge(round(measured_ms * 1000))

    pipeline = Pipeline[Times](scenario.controller.latency_ms, lambda _: call, lambda *_: None, deliver)
    frames = planned_rows(scenario.duration_s, camera.fps)
    for frame, dropped in enumerate((drops.random(frames) < camera.drop_share).tolist()):
        exposed_us = round(frame * 1e6 / camera.fps)
        if not (dropped and frame > 0):
            stamp_s, arrives_us = rig.timing(exposed_us)
            pipeline.offer(arrives_us, (exposed_us, stamp_s * 1e6))
        pipeline.advance(exposed_us)
    pipeline.advance(steps * period_us)

    times_us = np.array(delivered, float).reshape(-1, 3)
    if not scenario.controller.compensate:
        times_us[:, 2] = times_us[:, 0]
    heard_at = np.ceil(times_us[:, 0] / period_us).astype(int)
    newest = np.diff(heard_at, append=steps + 1) > 0
    ages_s = np.full((steps + 1, 2), np.nan)
    ages_s[heard_at[newest]] = (heard_at[newest, None] * period_us - times_us[newest, 1:]) / 1e6
    return ages_s
