"""Varied sequences for training trackers. The camera circles the target on rails, so no flight is simulated."""

import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from testbed.core.geometry import Pose, from_euler, turn_between
from testbed.core.seeds import stream
from testbed.export.folder import claim, write_sequence
from testbed.loop.cameras import open_camera
from testbed.scenario.schema import Scenario
from testbed.sensors.capture import Camera, Frame
from testbed.world.build import World, build_world
from testbed.world.models import PAINTS

FPS = 10.0
STARTS_S = 3.0  # the target is under way by then
SPARE_S = 8.0  # in which to find a first frame with the target in full view
KINDS = ("car",) * 6 + ("pickup", "van", "truck", "cyclist", "cyclist", "person", "person", "person", "drone")
SPEEDS_MPS = {"person": (1.1, 4.0), "cyclist": (3.0, 7.0), "drone": (3.0, 10.0)}


def random_scenario(seed: int, frames: int) -> Scenario:
    rng = stream(seed, "random scenario")
    kind = rng.choice(KINDS)
    places = (
        ("park", "park", "town", "field") if kind in SPEEDS_MPS else ("town",) * 4 + ("country", "field", "highway")
    )
    top_mps = rng.uniform(*SPEEDS_MPS.get(kind, (8, 16)))
    size_m = {"person": 2.0, "cyclist": 2.2, "drone": 1.2, "truck": 7.0}.get(kind, 4.5)
    range_m = size_m * math.exp(rng.uniform(math.log(3), math.log(14)))
    elevation = math.radians(rng.triangular(14, 35, 80))
    lights: tuple[str, ...] = ("noon", "noon", "afternoon", "afternoon", "overcast", "dusk")
    lights += () if kind in SPEEDS_MPS else ("night", "night", "night", "unlit")  # those with no lights cannot be seen
    duration_s = STARTS_S + SPARE_S + frames / FPS
    settings = {
        "name": f"random-{seed}",
        "seed": seed,
        "duration_s": duration_s,
        "world": {
            "kind": rng.choice(places),
            "light": rng.choice(lights),
            "weather": rng.choice(("clear",) * 8 + ("fog" if range_m < 35 else "clear", "rain")),
            "size_m": 330,
            "traffic": int(rng.integers(5, 18)),
            "unlit_share": rng.uniform(0, 0.6),
            "covers_per_min": 4 * int(rng.random() < 0.5 and kind not in SPEEDS_MPS),
        },
        "target": {
            "kind": kind,
            "look": rng.choice(("random",) * 8 + tuple(PAINTS)),
            "behaviour": rng.choice(("cruise", "cruise", "stop_and_go", "u_turn", "evade")),
            "speed_mps": (top_mps * 0.55, top_mps),
            "lookalikes": int(rng.choice((0, 0, 0, 1, 3))),
            "altitude_m": rng.uniform(10, 20) * (kind == "drone"),
        },
        "camera": {"fps": FPS, "vibration_deg": rng.exponential(0.08), "max_exposure_ms": rng.uniform(10, 30)},
        "follow": {
            "distance_m": max(2, range_m * math.cos(elevation)),
            "height_m": max(1.5, range_m * math.sin(elevation)),
        },
    }
    return Scenario.model_validate(settings)


def export_random(split: Path, seed: int, frames: int) -> None:
    scenario = random_scenario(seed, frames)
    folder, world = claim(split, scenario.name), build_world(scenario)
    with closing(open_camera(scenario, world)) as camera:
        write_sequence(folder, _film(scenario, world, camera, frames), world.cast.models[0].body, FPS)


def _film(scenario: Scenario, world: World, camera: Camera, frames: int) -> Iterator[Frame]:
    rng = stream(scenario.seed, "rails")
    rates, phases = rng.uniform((0.05, 0.1, 0.1, 0.3, 0.3, 0.2), (0.3, 0.4, 0.4, 2, 2, 1)), rng.uniform(0, math.tau, 6)
    swings = rng.uniform(0, (2.0, 0.4, 0.4, 0.3, 0.2, 0.15))
    bearing = rng.uniform(-math.pi, math.pi) * (rng.random() < 0.5)

    def pose_at(t_s: float) -> Pose:
        around, farther, higher, pan, tilt, roll = swings * np.sin(rates * t_s + phases)
        (target,), (earlier,) = world.cast.at(t_s, 1), world.cast.at(t_s - 1, 1)
        yaw = earlier.yaw + bearing + around
        distance_m, height_m = (
            scenario.follow.distance_m * math.exp(farther),
            scenario.follow.height_m * math.exp(higher),
        )
        position = target.centre - (distance_m * math.cos(yaw), distance_m * math.sin(yaw), height_m)
        return Pose(position, from_euler(roll, tilt - math.atan2(height_m, distance_m), yaw + pan))

    taken, t_s = 0, STARTS_S
    while taken < frames:
        now, soon = pose_at(t_s), pose_at(t_s + 0.01)
        turn_rate = np.array(turn_between(now.attitude, soon.attitude)) / 0.01
        frame = camera.capture(t_s, now, (soon.position - now.position) / 0.01, turn_rate)
        t_s += 1 / FPS
        if taken or frame.truth.visible_share > 0.9 or t_s > STARTS_S + SPARE_S:
            taken += 1
            yield frame
