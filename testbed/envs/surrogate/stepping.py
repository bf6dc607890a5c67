"""`Follow-v0`'s compiled step: command, fly, draw a box, observe, and measure the truth."""

import math
from typing import Any, NamedTuple

import numpy as np

from testbed.autopilot.faults import HEIGHT_DRIFTS_FOR_S
from testbed.autopilot.wire import rounded
from testbed.compiler import jit
from testbed.controllers import spaces
from testbed.controllers.types import Vector
from testbed.core.geometry import Array, Quaternion, distortion, into_body, multiply
from testbed.envs.surrogate.courses import OUTLINE_POINTS, POSITION_ERROR, TILT_ERROR, VELOCITY_ERROR, WIND, Courses
from testbed.envs.surrogate.fleet import LANES, PAST_GIMBAL, blow, fly, hear, put, quaternion, remember, send, vector
from testbed.envs.surrogate.tracker_model import QUANTILES, TrackerModel
from testbed.flight.compiled import arctan2, clamp, compile_as, cos_sin, inlined, kernel
from testbed.flight.drone import STEP_US, WIND_EVERY_US
from testbed.flight.rotors import ATTITUDE, POSITION, STEP_S, VELOCITY
from testbed.world.routes import NORTH, SAMPLE_S, YAW

for _function in spaces.COMPILED:
    inlined(_function)
compile_as(spaces.angle, arctan2)

ON_TARGET, DROPOUT, LOSS = range(3)
EPISODE = np.dtype(
    [
        *((name, np.int64) for name in ("course", "step", "spell")),
        *((name, float) for name in ("exposed_s", "spell_from_s", "spell_until_s")),
        ("drift", float, 4),  # of the box, in standard deviations
        ("action", float, 6),
        ("memory", float, spaces.MEMORY_SIZE),
    ]
)
TRACK = np.dtype([("values", np.float32, spaces.TRACK_SIZE)])
ERRORS = {"bias": 4, "jitter": 4, "drift": 4, "drift_s": (), "confidence": 2}  # as in a `TrackerModel`
SPELLS = {"per_s": 2, "lasts_s": (2, QUANTILES)}  # its dropouts, then its losses
TRACKER = np.dtype([(name, float, shape) for name, shape in (ERRORS | SPELLS).items()])
# The rows of the truth, which has a column for each environment. The first ten are as in a state.
TARGET, TARGET_VELOCITY, IN_CAMERA, HALF_VIEW = 10, 13, 16, 19
TIME, WANTED_RANGE, WANTED_HEIGHT, IN_VIEW, COLLIDED, OUT_OF_TIME, TRUTH_SIZE = range(21, 28)
IN_TRUTH: dict[str, Any] = {  # the fields of a `Truth` that are these rows as they stand
    **{"position": slice(POSITION, VELOCITY), "velocity": slice(VELOCITY, ATTITUDE), "t_s": TIME},
    **{"attitude": slice(ATTITUDE, TARGET), "target_position": slice(TARGET, TARGET_VELOCITY)},
    **{"target_velocity": slice(TARGET_VELOCITY, IN_CAMERA), "in_camera": slice(IN_CAMERA, HALF_VIEW)},
    **{"half_view": slice(HALF_VIEW, TIME), "wanted_range_m": WANTED_RANGE, "wanted_height_m": WANTED_HEIGHT},
}
WIND_EVERY = WIND_EVERY_US // STEP_US
Edges = tuple[float, float, float, float]  # left, top, right, bottom


def tracker_row(model: TrackerModel) -> Any:
    spells = ([getattr(model.dropouts, name), getattr(model.losses, name)] for name in SPELLS)
    return np.array([(*(getattr(model, name) for name in ERRORS), *spells)], TRACKER)


class Batch(NamedTuple):
    blocks: Any  # of a `fleet.block_type`
    past: Any  # `fleet.PAST`: a ring of steps for each block
    episodes: Any


@kernel
def advance(batch: Batch, courses: Courses, clock: int, actions: Array, ticks: int, steps: int) -> None:
    """One control step, of `ticks` setpoints that each last `steps` physics steps. `clock` counts those so far."""
    (blocks, past, episodes), facts, samples = batch, courses.facts, courses.samples
    for b in range(len(blocks)):
        block, first = blocks[b], b * LANES
        lanes = min(LANES, len(episodes) - first)
        for i in range(lanes):
            episode = episodes[first + i]
            for index in range(actions.shape[1]):
                episode.action[index] = actions[first + i, index]
            x, y, z, w, pitch, yaw = spaces.command(facts[episode.course].rig, episode.memory, episode.action)
            for index, value in enumerate((x, y, z, w)):
                block.command[index, i] = rounded(value)
            block.gimbal[2, i], block.gimbal[3, i] = pitch, yaw
        for step in range(ticks * steps):
            now = (clock + step) % past.shape[1]
            if step % steps == 0:
                for i in range(lanes):
                    episode = episodes[first + i]
                    course, t_s = facts[episode.course], (episode.step * ticks * steps + step) * STEP_S
                    late = course.telemetry_steps  # a negative index wraps, as the ring does
                    hear(block, i, past[b, now - late].rows, past[b, now - course.attitude_steps].rows, late)
                    block.heard[POSITION + 2, i] -= course.height_drift_m * min(t_s * (1 / HEIGHT_DRIFTS_FOR_S), 1.0)
                send(block, facts[0].rig.action == spaces.RATES, steps * STEP_S)
            for i in range(lanes if step % WIND_EVERY == 0 else 0):
                episode = episodes[first + i]
                t_s = (episode.step * ticks * steps + step) * STEP_S
                blow(block, i, _sampled(samples, episode.course, t_s, WIND))
            fly(block, past[b, now + 1 - past.shape[1]])
        for i in range(lanes):
            episodes[first + i].step += 1


@kernel
def restart(batch: Batch, rows: Array, starts: Array, which: Any, courses: Any) -> None:
    """Nothing of the last episode stays, in the drone or in its past."""
    for k in range(len(which)):
        episode, b, i = batch.episodes[which[k]], which[k] // LANES, which[k] % LANES
        episode.course, episode.step = courses[k], 0
        for row in range(rows.shape[1]):
            rows[b, row, i] = starts[courses[k], row]
        for step in range(batch.past.shape[1]):
            remember(batch.blocks[b], i, batch.past[b, step])


@kernel
def sense(
    batch: Batch, courses: Courses, clock: int, which: Any, tracker: Any, rng: Any, tracks: Any, truth: Any
) -> None:
    """Fill the row of `tracks` and the column of `truth` of each of those episodes."""
    (_, past, episodes), (facts, samples, moments), newest = batch, courses[:3], clock % batch.past.shape[1]
    for n in which:
        episode, b, i = episodes[n], n // LANES, n % LANES
        course = facts[episode.course]
        rig, now_s = course.rig, episode.step * course.rig.period_s
        moment = moments[episode.course, episode.step]
        age_s, stamp_age_s, mount = moment.age_s, moment.stamp_age_s, moment.mount
        if not episode.step:
            _begin(episode, rig, rng)
            age_s = stamp_age_s = 0.0
        if not math.isnan(age_s):
            exposed, stamped = past[b, newest - _steps(age_s)].rows, past[b, newest - _steps(stamp_age_s)].rows
            if now_s - age_s >= episode.spell_until_s:
                _next_spell(episode, tracker[0], now_s - age_s, rng)
            shown_s = episode.spell_from_s if episode.spell == LOSS else now_s - age_s  # a lost tracker stays behind
            edges = _edges(course, exposed, i, samples, episode.course, shown_s)
            if episode.spell == DROPOUT or edges[2] <= edges[0] or edges[3] <= edges[1]:
                spaces.miss(episode.memory, now_s - stamp_age_s)
            else:
                box, confidence = (edges[0], edges[1], edges[2] - edges[0], edges[3] - edges[1]), 1.0
                if now_s - age_s >= 1e-6:
                    box, confidence = _blurred(episode, course, tracker[0], box, now_s - age_s, rng)
                elif course.has_pictures or not episode.step:  # `truth` takes no notice of the operator's box
                    box = _loosened(box, course.first_box)
                turned = past[b, newest - _steps(stamp_age_s + course.attitude_skew_s)].rows
                at, _, _, camera = _reported(course, mount, stamped, turned, i, samples, episode.course, now_s - age_s)
                spaces.sight(rig, episode.memory, now_s - stamp_age_s, box, confidence, at, camera)
            episode.exposed_s = now_s - age_s
        sent, state_s = newest - course.telemetry_steps, now_s - course.telemetry_steps * STEP_S
        rows, lagging = past[b, sent].rows, past[b, newest - course.attitude_steps].rows
        at, velocity, attitude, camera = _reported(course, mount, rows, lagging, i, samples, episode.course, state_s)
        spaces.observe(rig, episode.memory, now_s, state_s, at, velocity, attitude, camera, tracks[n].values)
        _measure(course, past[b, newest].rows, i, samples, episode.course, now_s, truth, n)
        truth[OUT_OF_TIME, n] = episode.step >= course.steps


@inlined
def _steps(age_s: float) -> int:
    return max(int(age_s * (1 / STEP_S) + 0.5), 0)


@inlined
def _begin(episode: Any, rig: Any, rng: np.random.Generator) -> None:
    spaces.forget(rig, episode.memory)
    episode.spell, episode.exposed_s, episode.spell_until_s = ON_TARGET, 0.0, 0.0
    for index in range(4):
        episode.drift[index] = rng.standard_normal()


@inlined
def _between(samples: Array, course: int, t_s: float, column: int) -> float:
    at = max(t_s, 0.0) * (1 / SAMPLE_S)
    before, after = float(samples[course, int(at), column]), float(samples[course, int(at) + 1, column])
    return before + (after - before) * (at - int(at))


@inlined
def _sampled(samples: Array, course: int, t_s: float, first: int) -> Vector:
    x, y = _between(samples, course, t_s, first), _between(samples, course, t_s, first + 1)
    return x, y, _between(samples, course, t_s, first + 2)


@inlined
def _sum(a: Vector, b: Vector, sign: float) -> Vector:
    return a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2]


@inlined
def _camera(course: Any, rows: Array, i: int, mount: Array) -> Quaternion:
    carrier = quaternion(rows, PAST_GIMBAL if course.rig.has_gimbal else ATTITUDE, i)
    return multiply(carrier, (float(mount[0]), float(mount[1]), float(mount[2]), float(mount[3])))


@inlined
def _reported(
    course: Any, mount: Array, rows: Array, lagging: Array, i: int, samples: Array, number: int, t_s: float
) -> tuple[Vector, Vector, Quaternion, Quaternion]:
    """Position, velocity, attitude and the camera's attitude, with the errors of telemetry and calibration."""
    x, y, z = _sampled(samples, number, t_s, TILT_ERROR)
    tilt = 1 - (x * x + y * y + z * z) / 8, x / 2, y / 2, z / 2
    return (
        _sum(vector(rows, POSITION, i), _sampled(samples, number, t_s, POSITION_ERROR), 1.0),
        _sum(vector(rows, VELOCITY, i), _sampled(samples, number, t_s, VELOCITY_ERROR), 1.0),
        multiply(tilt, quaternion(lagging, ATTITUDE, i)),
        multiply(tilt, _camera(course, rows if course.rig.has_gimbal else lagging, i, mount)),
    )


@inlined
def _next_spell(episode: Any, tracker: Any, exposed_s: float, rng: np.random.Generator) -> None:
    since_s, episode.spell = exposed_s - episode.exposed_s, ON_TARGET
    luck, chance = rng.random(), tracker.per_s[0] * since_s
    if luck < chance + tracker.per_s[1] * since_s:
        kind, at = int(luck >= chance), rng.random() * (QUANTILES - 1)
        shorter, longer = tracker.lasts_s[kind, int(at)], tracker.lasts_s[kind, int(at) + 1]
        episode.spell_from_s = exposed_s - rng.random() * since_s
        episode.spell_until_s = episode.spell_from_s + shorter + (longer - shorter) * (at - int(at))
        episode.spell = DROPOUT + kind if exposed_s < episode.spell_until_s else ON_TARGET


@inlined
def _edges(course: Any, rows: Array, i: int, samples: Array, number: int, t_s: float) -> Edges:
    """Of the target's outline, clipped to the picture. They cross over if it is outside."""
    camera, (cos, sin) = _camera(course, rows, i, course.mount), cos_sin(_between(samples, number, t_s, YAW))
    at = into_body(camera, _sum(_sampled(samples, number, t_s, NORTH), vector(rows, POSITION, i), -1.0))
    if at[0] < math.sqrt((course.size_m[0] ** 2 + course.size_m[1] ** 2) / 4 + course.size_m[2] ** 2):
        return 0.0, 0.0, 0.0, 0.0  # part of it may be behind the camera
    u, v = into_body(camera, (cos, sin, 0.0)), into_body(camera, (-sin, cos, 0.0))
    left, top, right, bottom = _bounds(course.outline, at, u, v, into_body(camera, (0.0, 0.0, 1.0)), course.rig.k1)
    focal_px, width, height = course.focal_px, course.rig.width, course.rig.height
    return (
        max(left * focal_px + width / 2, 0.0),
        max(top * focal_px + height / 2, 0.0),
        min(right * focal_px + width / 2, width),
        min(bottom * focal_px + height / 2, height),
    )


@jit(fastmath=True, error_model="numpy")  # which lets the compiler take several points at once
def _bounds(points: Array, at: Vector, u: Vector, v: Vector, w: Vector, k1: float) -> Edges:
    left, top, right, bottom = 1e9, 1e9, -1e9, -1e9
    for k in range(OUTLINE_POINTS):
        a, b, c = points[0, k], points[1, k], points[2, k]
        scale = 1 / (at[0] + a * u[0] + b * v[0] + c * w[0])
        x, y = (at[1] + a * u[1] + b * v[1] + c * w[1]) * scale, (at[2] + a * u[2] + b * v[2] + c * w[2]) * scale
        bent = distortion(k1, x * x + y * y)
        left, top, right, bottom = min(left, x * bent), min(top, y * bent), max(right, x * bent), max(bottom, y * bent)
    return left, top, right, bottom


@inlined
def _loosened(box: Edges, shares: Array) -> Edges:
    left, top, width, height = box
    return left + shares[0] * width, top + shares[1] * height, shares[2] * width, shares[3] * height


@inlined
def _blurred(
    episode: Any, course: Any, tracker: Any, box: Edges, exposed_s: float, rng: np.random.Generator
) -> tuple[Edges, float]:
    """The tracker's box as left, top, width and height, and its confidence."""
    left, top, width, height = box
    kept = math.exp((episode.exposed_s - exposed_s) / tracker.drift_s)
    for index in range(4):
        episode.drift[index] = kept * episode.drift[index] + math.sqrt(1 - kept * kept) * rng.standard_normal()
    size_px, shake = math.sqrt(width * height), course.shake * course.focal_px / math.sqrt(width * height)
    x = left + width / 2 + size_px * _error(episode, tracker, 0, shake, rng)
    y = top + height / 2 + size_px * _error(episode, tracker, 1, shake, rng)
    width *= math.exp(_error(episode, tracker, 2, 0.0, rng))
    height *= math.exp(_error(episode, tracker, 3, 0.0, rng))
    confidence = clamp(tracker.confidence[0] + tracker.confidence[1] * rng.standard_normal(), 0.0, 1.0)
    return (x - width / 2, y - height / 2, width, height), confidence


@inlined
def _error(episode: Any, tracker: Any, index: int, shake: float, rng: np.random.Generator) -> float:
    fresh = math.sqrt(tracker.jitter[index] ** 2 + shake * shake) * rng.standard_normal()
    return float(tracker.bias[index] + tracker.drift[index] * episode.drift[index] + fresh)


@inlined
def _measure(course: Any, rows: Array, i: int, samples: Array, number: int, t_s: float, truth: Array, n: int) -> None:
    rig, position, size_m = course.rig, vector(rows, POSITION, i), course.size_m
    target, sample = _sampled(samples, number, t_s, NORTH), int(t_s * (1 / SAMPLE_S))
    offset = _sum((target[0], target[1], target[2] - size_m[2] / 2), position, -1.0)
    seen = into_body(_camera(course, rows, i, course.mount), offset)
    for row in range(PAST_GIMBAL):
        truth[row, n] = rows[row, i]
    put(truth, TARGET, n, target)
    put(truth, IN_CAMERA, n, seen)
    for axis in range(3):
        moved_m = samples[number, sample + 1, axis] - samples[number, sample, axis]
        truth[TARGET_VELOCITY + axis, n] = moved_m / SAMPLE_S
    truth[HALF_VIEW, n], truth[HALF_VIEW + 1, n] = course.half_view[0], course.half_view[1]
    truth[TIME, n], truth[WANTED_RANGE, n], truth[WANTED_HEIGHT, n] = t_s, rig.distance_m, rig.height_m
    x, y = seen[1] / seen[0], seen[2] / seen[0]
    scale = 2 * course.focal_px * distortion(rig.k1, x * x + y * y)
    truth[IN_VIEW, n] = (seen[0] > 1e-6) & (abs(x) * scale <= rig.width) & (abs(y) * scale <= rig.height)
    truth[COLLIDED, n] = _collides(
        course, position, quaternion(rows, ATTITUDE, i), offset, _between(samples, number, t_s, YAW)
    )


@inlined
def _collides(course: Any, position: Vector, attitude: Quaternion, offset: Vector, yaw: float) -> bool:
    """With the ground, or with the target at that offset and yaw. A flight that has diverged ends too."""
    size_m, half_m, down = course.size_m, course.drone_half_m, into_body(attitude, (0.0, 0.0, 1.0))
    below_m = abs(down[0]) * half_m[0] + abs(down[1]) * half_m[1] + abs(down[2]) * half_m[2]
    hit = not position[2] + below_m < 0
    if abs(offset[2]) < size_m[2] / 2 + below_m:
        cos, sin = cos_sin(yaw)
        along_m, across_m = abs(offset[0] * cos + offset[1] * sin), abs(offset[1] * cos - offset[0] * sin)
        hit |= along_m < size_m[0] / 2 + half_m[0] and across_m < size_m[1] / 2 + half_m[1]
    return hit
