"""Pictures and truth of a scene that is simple enough to work out by hand."""

import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from testbed.core.geometry import Intrinsics, Pose, from_euler
from testbed.loop.cameras import open_camera
from testbed.scenario.loading import load_scenario
from testbed.world.build import build_world
from testbed.world.mesh import box
from testbed.world.models import Model
from testbed.world.scenery import Part, Prop, SceneryBuilder

STILL = np.zeros(3)
AHEAD = Pose(np.array((-20.0, 0, -1)), from_euler(0, 0, 0))
MARKER = Model("person", "red", (box((-0.01, -0.5, 0.5), (0.01, 0.5, 1.5), (1, 0, 0), faces=6),))


@pytest.fixture(scope="module")
def base():
    return build_world(load_scenario("day_chase", settings={"world.size_m": 250, "world.traffic": 0, "duration_s": 3}))


def camera_on(base, wall_east_m=(900, 901), light="overcast", **camera):
    """A red square at the origin, 1 m up, and a grey wall half-way from AHEAD."""
    settings = {f"camera.{key}": value for key, value in ({"vibration_deg": 0} | camera).items()}
    built = SceneryBuilder()
    wall = (-10.01, wall_east_m[0], 0), (-10, wall_east_m[1], 5)
    built.stand(Prop((Part(box(*wall, (0.5, 0.5, 0.5))),), (wall,)), np.zeros((1, 2)))
    backdrop = (5, -40, 0), (6, 40, 40)
    built.stand(Prop((Part(box(*backdrop, (0.3, 0.4, 0.4))),), (backdrop,)), np.zeros((1, 2)))
    cast = replace(base.cast, models=[MARKER], journeys=np.zeros_like(base.cast.journeys))
    scenario = load_scenario("day_chase", settings=settings | {"world.light": light})
    return closing(open_camera(scenario, replace(base, cast=cast, scenery=built.finish())))


def red_share(image):
    redness = image[..., 0].astype(float) - image[..., 1]
    return np.where(redness > 12, redness, 0) / np.percentile(redness[redness > 12], 90)


def red_centre(image):
    weight = red_share(image)
    rows, columns = np.indices(weight.shape) + 0.5
    return (weight * columns).sum() / weight.sum(), (weight * rows).sum() / weight.sum()


@pytest.mark.parametrize("lens", [{}, {"distortion_k1": -0.12}, {"distortion_k1": 0.2}, {"readout_ms": 30}])
def test_a_marker_is_drawn_on_its_projection_while_yawing_at_90_dps(base, lens):
    with camera_on(base, **lens) as camera:
        for t_s in np.arange(0, 0.6, 0.1):
            pose = replace(AHEAD, attitude=from_euler(0.1, 0.3, math.radians(90) * t_s - 0.4))
            frame = camera.capture(t_s, pose, STILL, np.array((0, 0, math.radians(90))))
            assert math.dist(red_centre(frame.image), frame.truth.box.center) < 0.5
            model = Intrinsics.from_fov(640, 480, 70, lens.get("distortion_k1", 0))
            error_px = math.dist(red_centre(frame.image), model.project(pose.to_local(np.array((0, 0, -1.0)))))
            assert error_px > 4 if "readout_ms" in lens else error_px < 1


def test_a_half_hidden_target_keeps_its_whole_box_and_a_constant_share(base):
    with camera_on(base, wall_east_m=(0, 3)) as camera:
        frames = [camera.capture(t_s, AHEAD, STILL, STILL) for t_s in (0, 0.5, 1)]
    side_px = 320 / math.tan(math.radians(35)) / 20
    assert len({frame.truth for frame in frames}) == 1
    assert frames[0].truth.box == pytest.approx((320 - side_px / 2, 240 - side_px / 2, side_px, side_px), abs=0.05)
    assert frames[0].truth.visible_share == pytest.approx(0.5, abs=0.02)
    assert red_share(frames[0].image).sum() == pytest.approx(side_px**2 / 2, rel=0.1)
    assert frames[0].attributes["occlusion"]


def test_hidden_cut_and_outside_are_told_apart(base):
    with camera_on(base, wall_east_m=(-3, 3)) as camera:
        hidden = camera.capture(0, AHEAD, STILL, STILL).truth
    with camera_on(base) as camera:
        cut, outside, behind = (
            camera.capture(0, replace(AHEAD, attitude=from_euler(0, 0, math.radians(yaw))), STILL, STILL).truth
            for yaw in (35, 45, 180)
        )
    assert hidden.box and hidden.visible_share == 0
    assert (cut.box.left, cut.visible_share) == (0, 1)
    assert cut.box.width == pytest.approx(16.7, abs=0.7)
    assert outside.box is behind.box is None


def test_blur_is_as_long_as_the_motion_during_the_exposure(base):
    def spread_px2(turn_rate):
        with camera_on(base, light="dusk") as camera:
            frame = camera.capture(0, AHEAD, STILL, np.array((0, 0, turn_rate)))
            sharp = camera.renderer.picture(frame.shot)
        redness = (sharp[236:244, 290:350] @ (1, -1, 0)).mean(0)
        profile = np.maximum(redness - redness[:5].max(), 0)
        return np.average((np.arange(60) - 29.5) ** 2, weights=profile), frame.shot.exposure_s

    (still, _), (moving, exposure_s) = spread_px2(0), spread_px2(1.5)
    assert math.sqrt(12 * (moving - still)) == pytest.approx(1.5 * exposure_s * 457, rel=0.15)
