import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.core.errors import BadInputError
from testbed.core.seeds import stream
from testbed.scenario.loading import load_scenario
from testbed.world.actors import MODEL, make_cast
from testbed.world.roads import make_roads
from testbed.world.routes import SAMPLE_S, YAW


def cast_of(name, seed=1, **changes):
    scenario = load_scenario(
        name, seed=seed, settings={key.replace("__", "."): value for key, value in changes.items()}
    )
    return make_cast(scenario, make_roads(scenario.world.kind, scenario.world.size_m, stream(seed, "roads")))


def motion(cast):
    journey = cast.journeys[:1200, 0]
    speed = np.hypot(*np.diff(journey[:, :2], axis=0).T) / SAMPLE_S
    return speed, np.diff(speed) / SAMPLE_S, speed * np.diff(journey[:, YAW]) / SAMPLE_S


@settings(max_examples=12)
@given(st.integers(0, 10**6))
def test_night_chase_turns_four_times_at_6_to_12_mps_among_eight_others(seed):
    cast = cast_of("night_chase", seed)
    speed, _, sideways = motion(cast)
    assert 5.8 < speed[80:].min() < 7 and 11.9 < speed.max() < 12.05
    assert (np.diff((np.abs(sideways) > 2) * 1) == 1).sum() >= 4
    assert min(len(cast.at(t_s)) for t_s in range(60)) >= 9


@settings(max_examples=12)
@given(st.integers(0, 10**6))
def test_fast_motion_reaches_its_limits_and_keeps_within_them(seed):
    speed, along, sideways = motion(cast_of("fast_motion", seed, world__traffic=0))
    assert speed.max() == pytest.approx(18, abs=0.05)
    assert along.max() == pytest.approx(2, abs=0.2)
    assert along.min() == pytest.approx(-4, abs=0.3)
    assert np.abs(sideways).max() == pytest.approx(4, abs=0.3)


@settings(max_examples=4)
@given(st.integers(0, 10**6))
def test_lookalikes_come_close_and_nobody_drives_through_the_target(seed):
    cast = cast_of("lookalikes", seed)
    gaps = np.linalg.norm(cast.journeys[:, 1:, :2] - cast.journeys[:, :1, :2], axis=2)
    assert np.nanmin(gaps) > 1.8
    assert (np.nanmin(gaps[:, :8], axis=0) < 15).sum() >= 4


@pytest.mark.parametrize("seed", range(6))
def test_lookalikes_can_differ_in_a_detail_alone(seed):
    same, other = (
        cast_of("occlusion", seed, duration_s=5, target__lookalikes_differ=differ) for differ in (False, True)
    )
    target, copy = other.models[:2]
    assert target is same.models[0] and copy is not target and (copy.body, copy.paint) == (target.body, target.paint)
    assert np.array_equal(same.journeys[:, :2, :MODEL], other.journeys[:, :2, :MODEL])
    assert (other.journeys[:, 1, MODEL] == 1).all()


def test_traffic_does_not_change_the_targets_journey():
    quiet, busy = cast_of("day_chase", world__traffic=0), cast_of("day_chase", world__traffic=5)
    assert (quiet.journeys[:, 0] == busy.journeys[:, 0]).all()


def test_behaviours():
    assert (motion(cast_of("day_chase", target__behaviour="stop_and_go", world__traffic=0))[0][100:] < 0.01).sum() > 40
    yaw = cast_of("viewpoint", world__traffic=0).journeys[:, 0, YAW]
    assert np.abs(yaw[120:] - yaw[:-120]).max() > 3  # right round within six seconds


def test_waypoints_are_followed_to_a_stop():
    journey = cast_of("day_chase", target__route=[[0, 0], [50, 0], [50, 0], [50, 60]], world__traffic=0).journeys[:, 0]
    assert journey[0, :2] == pytest.approx((0, 0), abs=0.01)
    assert journey[-1, :2] == pytest.approx((50, 60), abs=0.6)


@pytest.mark.parametrize("suffix", ["glb", "obj"])
def test_a_users_model_is_turned_and_scaled(tmp_path, suffix):
    trimesh.creation.box((20, 10, 40)).export(tmp_path / f"car.{suffix}")  # wide, tall, long
    model = cast_of(
        "day_chase", target__kind="sedan", target__model=str(tmp_path / f"car.{suffix}"), world__traffic=0
    ).models[0]
    assert model.size_m == pytest.approx(np.array((1, 0.5, 0.25)) * 4.64, abs=0.01)
    assert model.corners[-1, 2] == pytest.approx(0)  # it stands on the ground


def test_a_broken_model_is_named(tmp_path):
    (tmp_path / "car.glb").write_text("not a model")
    with pytest.raises(BadInputError, match=r"car\.glb"):
        cast_of("day_chase", target__model=str(tmp_path / "car.glb"))
