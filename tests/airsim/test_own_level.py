"""Depth, uneven ground and collisions in a level of which the back end has only AirSim's pictures."""

from contextlib import closing

import numpy as np
import pytest

from testbed.airsim.frames import LEVEL
from testbed.airsim.renderer import chase_view
from testbed.core.errors import BadInputError
from testbed.core.geometry import Intrinsics, Pose
from testbed.loop.cameras import open_camera
from testbed.loop.run import run_scenario
from testbed.render.depth import DepthRenderer
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.sensors.ranging import BEAM, DOWNWARDS
from testbed.world.build import build_world

QUICK = {"tracker.name": "truth", "autopilot.link": "direct", "camera.fps": 5, "camera.mount": "gimbal", "rig": "ideal"}
ROUTE = {"target.route": [[0, -100], [0, 0]], "target.speed_mps": 6, "target.accel_mps2": 6, "world.traffic": 0}
FIELD = ROUTE | {"world.kind": "field", "duration_s": 4, "follow": {"distance_m": 15, "height_m": 12}}


@pytest.fixture
def field(serve):
    return serve("airsim_fast_motion", settings=FIELD).pose_as_unreal()


def put(served, centre, size_m):
    served.client().call(
        "simSpawnObject", "Mine", "1M_Cube", Pose(np.array(centre, float), LEVEL), size_m, False, False
    )


def fly(served, folder, changes=None):
    return load_run(run_scenario(served.scenario(QUICK | (changes or {})), folder, video=False, pictures=False))


def test_depth_from_its_pictures_is_the_embedded_depth(serve):
    served = serve(settings={"camera.width": 320, "camera.height": 180})
    world = build_world(served.scenario())
    eye, actors = chase_view(served.scenario(), world, 1), world.cast.at(1)
    with closing(open_camera(served.scenario(), world)) as camera:
        before = camera.capture(1, eye, np.zeros(3), np.zeros(3)).truth
        for pose, lens in ((eye, Intrinsics.from_fov(80, 60, 87)), (Pose(eye.position, DOWNWARDS), BEAM)):
            ours, theirs = (
                each.depth(1, pose, actors, lens, 30) for each in (DepthRenderer(world.scenery), camera.renderer)
            )
            assert np.isfinite(ours).mean() > 0.5
            assert np.isclose(theirs, ours, rtol=0.01).mean() > 0.95
        assert camera.capture(1, eye, np.zeros(3), np.zeros(3)).truth == before


@pytest.mark.parametrize("size_m", [(20, 1, 6), (20, 0.1, 0.1)], ids=["a wall", "a bar"])
def test_the_drone_hits_the_users_scenery(field, tmp_path, size_m):
    free = fly(field, tmp_path / "free")
    at = free.flight.iloc[-40]
    put(field, (at.north_m, at.east_m, at.down_m + 0.15), size_m)
    run = fly(field, tmp_path / "blocked")
    assert (free.status, run.status, run.info.collision.what) == ("completed", "collision", "the level's scenery")
    assert at.east_m - size_m[1] / 2 - run.info.collision.east_m == pytest.approx(0.2, abs=0.2)


def test_a_near_miss_of_it_is_measured(field, tmp_path):
    put(field, (2.35, -108, -12), (2, 4, 8))
    run = fly(field, tmp_path)
    beside = run.flight[(run.flight.east_m + 108).abs() < 2]
    assert score(run)["follow"]["least_clearance_m"] == pytest.approx(1 - beside.north_m.max(), abs=0.05)


def test_the_target_climbs_the_users_slope(serve, tmp_path):
    served = serve("airsim_fast_motion", settings=FIELD | {"world.relief_m": 60, "seed": 4}).pose_as_unreal()
    run = fly(served, tmp_path, {"world.relief_m": 0, "range_finder": {"rate_hz": 2}})
    true_m = served.simulator.world.ground.down_m(run.flight[["target_north_m", "target_east_m"]])
    assert np.ptp(true_m) > 1
    assert run.flight.target_down_m.to_numpy() == pytest.approx(true_m, abs=0.15)
    assert run.status == "completed" and run.frames.visible_share.min() > 0.9
    assert "m of relief" in run.info.parts["renderer"]["ground"]


@pytest.mark.parametrize(("height_m", "words"), [(1, "has a step of 1.0 m"), (8, "stands in the target's way")])
def test_a_route_that_cannot_be_driven_is_refused(field, tmp_path, height_m, words):
    put(field, (0, -80.5, 0.2), (4, 20, 2 * height_m))
    with pytest.raises(BadInputError, match=f"{words} at north 0, east -90"):
        fly(field, tmp_path)


def test_the_users_own_car_may_stand_on_its_route(field, tmp_path):
    put(field, (0, -100, -0.7), (2, 4, 1.5))
    run = fly(field, tmp_path, {"renderer.airsim.target": {"actor": "Mine"}, "duration_s": 1})
    assert "relief" not in run.info.parts["renderer"]["ground"]
    assert field.client().call("simGetObjectPose", "Mine").position == pytest.approx((0, -100, -0.7), abs=1e-3)
