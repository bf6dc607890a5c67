"""The back end against our server, which also plays a user's AirSim and its faults."""

import json
from contextlib import closing
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from testbed.airsim.calls import ImageType, Weather
from testbed.airsim.daylight import clock_time
from testbed.airsim.frames import LEVEL
from testbed.airsim.renderer import chase_view
from testbed.airsim.wire import DIALECTS
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.geometry import Pose
from testbed.loop.cameras import open_camera
from testbed.loop.run import run_scenario
from testbed.reports.publish import publish
from testbed.world.build import build_world

EMBEDDED = {"renderer.backend": "embedded"}


def film(scenario, times_s=(0,), turn_rate=(0, 0, 0)):
    """Frames from where a perfect follower would be, and the renderer's record."""
    world = build_world(scenario)
    with closing(open_camera(scenario, world)) as camera:
        frames = [
            camera.capture(t_s, chase_view(scenario, world, t_s), world.cast.at(t_s)[0].velocity, np.array(turn_rate))
            for t_s in times_s
        ]
        return frames, camera.renderer.describe()


def patch(frame):
    x, y = map(int, frame.truth.box.center)
    return frame.image[y - 4 : y + 4, x - 3 : x + 3].reshape(-1, 3).mean(0)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_picture_is_the_embedded_one_with_red_red_and_up_up(serve, dialect):
    served = serve(dialect=dialect, settings={"target.look": "red", "follow.height_m": 3})
    (ours, *_), record = film(served.scenario())
    (embedded, *_), _ = film(served.scenario(EMBEDDED))
    assert (record["dialect"], record["truth"]) == (dialect, "segmentation")
    red, green, blue = patch(ours)
    assert red > max(green, blue) + 25
    assert np.abs(ours.image.astype(int) - embedded.image).mean() < 1
    assert np.abs(ours.image[::-1].astype(int) - embedded.image).mean() > 15
    assert ours.truth.box == pytest.approx(embedded.truth.box, abs=1.5)


@pytest.mark.parametrize("truth", ["segmentation", "depth"])
def test_the_truth_is_the_embedded_one_into_and_out_of_cover(serve, truth):
    bent = {"camera.width": 320, "camera.height": 240, "camera.distortion_k1": -0.1}
    served = serve("occlusion", settings=bent | {"duration_s": 14})
    times_s = np.arange(5, 9.5, 0.15)
    ours, _ = film(served.scenario({"renderer.airsim.truth": truth}), times_s)
    embedded, _ = film(served.scenario(EMBEDDED), times_s)
    shares = np.array([[each.truth.visible_share for each in frames] for frames in (ours, embedded)])
    assert shares[1].min() == 0
    assert ((shares[1] > 0.2) & (shares[1] < 0.8)).any()
    assert shares[0] == pytest.approx(shares[1], abs=0.1)
    assert min(a.truth.box.iou(b.truth.box) for a, b in zip(ours, embedded, strict=True)) > 0.88


def test_scripts_get_the_scenarios_size_and_only_the_back_end_gets_a_margin(serve):
    served = serve(settings={"camera.readout_ms": 15, "camera.distortion_k1": -0.1})
    client = served.client()

    def seen():
        (image,) = client.call("simGetImages", [{"camera_name": "0", "image_type": 0}])
        return image["width"], image["height"], round(client.call("simGetCameraInfo", "0")["fov"], 2)

    assert seen() == (160, 120, 70)
    (ours, *_), (embedded, *_) = (film(served.scenario(changes))[0] for changes in (None, EMBEDDED))
    assert np.abs(ours.image.astype(int) - embedded.image).mean() < 1
    assert seen() == (160, 120, 70)


def test_a_person_walking_in_the_open_is_not_taken_for_hidden(serve):
    served, times_s = serve("person", settings={"camera.width": 480, "camera.height": 360}), (0, 0.9, 1.3, 1.7)
    assert min(frame.truth.visible_share for frame in film(served.scenario(), times_s)[0]) > 0.95


def test_a_turning_camera_is_blurred_and_noisy_at_night_as_the_embedded_one_is(serve):
    served = serve("night_chase")
    (still,), _ = film(served.scenario())
    (ours,), _ = film(served.scenario(), turn_rate=(0, 0, 4))
    (embedded,), _ = film(served.scenario(EMBEDDED), turn_rate=(0, 0, 4))
    off, unblurred = (np.abs(each.image.astype(int) - embedded.image).mean() for each in (ours, still))
    assert off < 0.5 * unblurred


def test_a_run_in_the_users_level_stands_on_its_ground_and_leaves_it_as_found(unreal, tmp_path):
    client, spot = unreal.client(), Pose(np.array((40.0, 5, -1)), LEVEL)
    client.call("simSpawnObject", "Van", "1M_Cube", spot, (1, 2, 3), False, False)
    client.call("simSetSegmentationObjectID", "Van", 77, False)
    client.call("simSetCameraFov", "0", 50)
    client.call("simPause", True)

    def everything():
        names = client.call("simListSceneObjects", ".*")
        asked = [(call, name) for name in names for call in ("simGetObjectPose", "simGetObjectScale")]
        asked += [("simGetSegmentationObjectID", name) for name in names]
        asked += [("simGetCameraInfo", "0"), ("simIsPaused",)]
        return repr(client.call_all(asked)), unreal.simulator.atmosphere.state()

    found, rain = everything(), []
    unreal.wrap("simSetWeatherParameter", lambda real, *given: rain.append(given) or real(*given))
    target = {"renderer.airsim.target": {"actor": "Van", "stretch": True, "turn_deg": 90}}
    changes = {"tracker.name": "truth", "autopilot.link": "direct", "world.weather": "rain", "world.light": "dusk"}
    folder = run_scenario(unreal.scenario(target | changes | {"world.traffic": 2}), tmp_path / "run", video=False)
    record = json.loads((folder / "run.json").read_text())["parts"]["renderer"]
    assert publish(folder)["follow"]["following"] == 1
    assert float(record["ground"].split()[2]) == pytest.approx(0.13, abs=0.04)
    length, width, height = (float(each) for each in record["target"].split()[1:6:2])
    assert (length, width, height) == pytest.approx(build_world(unreal.scenario()).cast.models[0].size_m, abs=0.02)
    assert (Weather.RAIN, 0.5) in rain
    assert everything() == found


def test_the_users_level_has_no_obstacles_but_the_covers_that_are_spawned(unreal):
    assert len(build_world(unreal.scenario()).scenery.obstacles) == 0
    covered = unreal.scenario({"duration_s": 14, "world.covers_per_min": 5, "camera.mount": "gimbal"})
    frames, _ = film(covered, np.arange(4, 12, 0.5))
    assert len(build_world(covered).scenery.obstacles) > 0
    assert {0, 1} <= {frame.truth.visible_share for frame in frames}


@pytest.mark.parametrize("piece", [{"asset": "1M_Cub"}, {"actor": "Nobody"}])
def test_a_missing_name_is_refused_before_anything_is_spawned(unreal, piece):
    del unreal.handlers["simSpawnObject"]
    with pytest.raises(BadInputError, match=f"has no {next(iter(piece))} '"):
        film(unreal.scenario({"world.traffic": 1, "renderer.airsim.distractors": [piece]}))


def test_depth_stands_in_where_segmentation_leaves_out_spawned_objects(unreal):
    (by_colour,), _ = film(unreal.scenario())
    unreal.handlers["simSetSegmentationObjectID"] = lambda *_: False
    (by_depth,), record = film(unreal.scenario())
    assert record["truth"].startswith("depth, since")
    assert by_depth.truth.box == pytest.approx(by_colour.truth.box, abs=1.2)
    assert by_depth.truth.visible_share > 0.9
    with pytest.raises(CouldNotFinishError, match="truth: depth"):
        film(unreal.scenario({"renderer.airsim.truth": "segmentation"}))


def test_night_is_found_in_any_time_zone_and_must_be_dark(unreal):
    night = {"world.light": "night"}
    swapped = {clock_time("night", -122.140165, 12 * i): clock_time("night", -122.140165, 12 - 12 * i) for i in (0, 1)}
    unreal.wrap("simSetTimeOfDay", lambda real, on, time, *rest: real(on, swapped[time], *rest))
    assert film(unreal.scenario(night))[0][0].brightness < 40
    unreal.handlers["simSetTimeOfDay"] = lambda *_: None  # a level with no sky sphere
    with pytest.raises(CouldNotFinishError, match="Night is not dark"):
        film(unreal.scenario(night))
    (dimmed,), record = film(unreal.scenario(night | {"renderer.airsim.light": "camera"}))
    assert dimmed.brightness < 40
    assert "dimmed" in record["light"]


def _emptied(response):
    return response | {"width": 0, "height": 0, "image_data_uint8": b"", "image_data_float": []}


def _stale(response):
    return response | {"camera_position": response["camera_position"] + 0.2, "image_data_uint8": bytes(160 * 120 * 3)}


@pytest.mark.parametrize(("spoil", "words"), [(_emptied, "empty picture"), (_stale, "off the pose")])
def test_a_bad_frame_is_taken_again_and_then_ends_the_run(unreal, spoil, words):
    scenario, spoiled = unreal.scenario(), []
    unreal.wrap(
        "simGetImages", lambda real, asked: list(map(spoil, real(asked))) if spoiled and spoiled.pop() else real(asked)
    )
    world = build_world(scenario)
    with closing(open_camera(scenario, world)) as camera:
        good = camera.capture(0, chase_view(scenario, world, 0), np.zeros(3), np.zeros(3))
        sharp = camera.renderer.picture(good.shot)
        spoiled += [True] * 3
        assert (camera.renderer.picture(replace(good.shot)) == sharp).all()
        spoiled += [True] * 5
        with pytest.raises(CouldNotFinishError, match=words):
            camera.renderer.picture(replace(good.shot))


def test_each_wrong_setup_is_refused_with_its_fix(serve):
    served = serve()
    for changes, error, words in (
        ({"world.kind": "park"}, BadInputError, "its world.kind is town"),
        ({"events": [{"at_s": 1, "target": "stop"}]}, BadInputError, "its events is empty"),
        ({"camera.width": 200}, BadInputError, "is 160x120, and this scenario needs 200x120"),
        ({"renderer.airsim.camera": "nose"}, CouldNotFinishError, "renderer.airsim.camera"),
        ({"renderer.airsim.dialect": "colosseum"}, CouldNotFinishError, "not in the colosseum dialect"),
    ):
        with pytest.raises(error, match=words):
            film(served.scenario(changes))
    assert served.simulator.level.startswith("chase")
    served.pose_as_unreal()
    with pytest.raises(BadInputError, match=r"give waypoints in target\.route"):
        film(served.scenario())
    served.handlers["getSettingsString"] = lambda: '{"SimMode": "Multirotor"}'
    with pytest.raises(CouldNotFinishError, match="needs ComputerVision"):
        film(served.scenario())


def test_the_chase_environment_passes_gymnasiums_checker(serve):
    served = serve("night_chase")
    asked = []
    served.wrap("simGetImages", lambda real, requests: asked.append(requests[0]["image_type"]) or real(requests))
    env = gymnasium.make("testbed/Chase-v0", scenario="night_chase", observation="both", settings=served.link())
    with closing(env):
        check_env(env.unwrapped)
    assert ImageType.SCENE in asked
