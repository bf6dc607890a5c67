"""Follow-v0, and what trains on it. These share a file so that one process compiles it."""

import math

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.env_checker import check_env as check_for_sb3
from stable_baselines3.common.vec_env import VecNormalize

from testbed.controllers.followers.learned import Policy
from testbed.controllers.spaces import TRACK
from testbed.core.errors import BadInputError
from testbed.envs.export import save_policy
from testbed.envs.sb3 import Actor, FollowVecEnv
from testbed.envs.surrogate.settings import refuse_unmodelled
from testbed.envs.surrogate.tracker_model import QUANTILES, Spells, TrackerModel, as_text
from testbed.loop.briefing import brief
from testbed.scenario.loading import load_scenario
from testbed.scenario.rig import rigged
from testbed.scenario.schema import Scenario

MISSION = brief(load_scenario("day_chase"), (0, 0))
AGE, SEEN = TRACK.index("age"), TRACK.index("seen")
RAM = np.float32([[0, -0.1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]])  # the first tips forward, into the target
EXACT = {
    "position_noise_m": 0,
    "velocity_noise_mps": 0,
    "attitude_noise_deg": 0,
}  # for flights that the envelope steers
CLOSE = {"follow": {"height_m": 1, "distance_m": 4}, "target.speed_mps": 0.1, "camera.latency_ms": 400, "rig": "ideal"}


def test_both_checkers_pass():
    env = gymnasium.make("testbed/Follow-v0", settings={"duration_s": 2}, randomise=True).unwrapped
    check_env(env)
    check_for_sb3(env)


@pytest.mark.parametrize(
    "arguments",
    [
        {"control_hz": 25, "settings": {"duration_s": 10}},
        {
            "scenario": "fast_motion",
            "action": "rates",
            "control_hz": 125,
            "settings": {"duration_s": 2, "telemetry": EXACT},
        },
        {"scenario": "drone_chase", "gimbal": "agent", "randomise": True, "settings": {"duration_s": 3}},
    ],
)
def test_the_same_actions_fly_the_same_path_in_chase(chase, follow, arguments):
    arguments |= {"tracker": "truth", "lost_after_s": math.inf}
    with chase(**arguments) as one:
        batch, rng, over = follow(**arguments), np.random.default_rng(0), False
        one.reset(seed=6)
        batch.reset(seed=5)
        while not over:
            action = (
                rng.uniform(-0.2, 0.2, one.action_space.shape) + (0.3, 0, -0.1, 0, 0, 0)[: len(one.action_space.low)]
            )
            for _ in range(5):
                *_, over, info = one.step(action)
                *_, overs, infos = batch.step([action] * 3)
            assert overs[1] == over
            for name in ("position", "velocity", "target_position"):
                np.testing.assert_allclose(infos[name][1], info[name], atol=0.01)
    assert math.hypot(*info["velocity"]) > 2


LIMITS = {"max_speed_mps": 5, "max_climb_mps": 1, "max_descent_mps": 1, "max_accel_mps2": 3, "max_radius_m": 20}
LIMITS |= {"height_m": 40, "distance_m": 50, "min_height_m": 37, "max_height_m": 43}
TURN = 0.10025  # a yaw rate that MAVLink carries unrounded; near the fence Chase-v0 rounds a heading in its place


@pytest.mark.parametrize(
    ("kind", "action"), [("velocity", (1, 1, 1, 0)), ("velocity", (-1, 0, -1, TURN)), ("rates", (0, -0.2, 0, -1))]
)
def test_both_keep_a_bolting_agent_inside_the_same_envelope(chase, follow, kind, action):
    arguments = {"action": kind, "tracker": "truth", "control_hz": 10, "lost_after_s": math.inf}
    settings, paths = {"follow": LIMITS, "rig": "ideal", "telemetry": EXACT | {"height_drift_m": 0.15}}, []
    with chase(settings, **arguments) as one:
        for env, given in ((one, action), (follow(1, settings, 1, **arguments), [action])):
            start = env.reset(seed=1)[1]["position"]
            infos = [env.step(given)[4] for _ in range(100)]
            moved = np.reshape([info["position"] - start for info in infos], (-1, 3))
            velocity = np.reshape([info["velocity"] for info in infos], (-1, 3))
            assert 3 < np.hypot(*moved.T[:2]).max() < 20.5 and 2 < abs(moved[:, 2]).max() < 3.2
            assert np.hypot(*velocity.T[:2]).max() < 5.5
            paths.append(moved)
    np.testing.assert_allclose(*paths, atol=0.015)


@pytest.mark.parametrize("scenario", ["day_chase", "cheap_camera"])
def test_a_policy_sees_and_earns_the_same_in_chase(chase, follow, gains, scenario):
    settings = {"duration_s": 4, "camera.drop_share": 0.3, "tracker.latency_ms": 45, "camera.vibration_deg": 0}
    settings |= {"camera.readout_ms": 0, "telemetry.attitude_lag_ms": 20, "telemetry.mount_roll_deg": 2}
    arguments = {"scenario": scenario, "tracker": "truth", "action": "velocity_change", "control_hz": 10}
    with chase(settings, **arguments) as one:
        batch = follow(1, settings, 1, **arguments)
        (track, _), (tracks, _), apart = one.reset(seed=2), batch.reset(seed=2), []
        for _ in range(40):
            action = track @ gains
            (track, reward, *_), (tracks, rewards, *_) = one.step(action), batch.step(action[None])
            assert rewards[0] == pytest.approx(reward, abs=0.01)
            apart.append(abs(tracks[0] - track))
    apart = np.array(apart)
    # So the same frames arrive at the same steps. Chase-v0 also corrects the age by its estimate of the stamps' error.
    assert apart[:, SEEN].max() < 1e-5 and apart[:, AGE].max() < 0.003
    assert apart[:, :15].max() < 0.02  # the box and the telemetry
    assert apart.mean(0).max() < 0.08


def test_each_seed_has_the_errors_of_its_own_rig(follow):
    """The drone hovers, and `truth` leaves a gimbal's errors as they are."""
    settings = {"duration_s": 31, "target.speed_mps": 0.01, "telemetry": EXACT}
    envs = follow(6, settings, 6, tracker="truth", control_hz=10, gimbal="locked")
    envs.reset(seed=1)
    tracks, *_, infos = zip(*(envs.step(np.zeros((6, 4))) for _ in range(300)), strict=True)
    rigs = [rigged(load_scenario("day_chase", seed=seed)).telemetry for seed in range(1, 7)]
    height_m = 12 * (1 + tracks[-1][:, TRACK.index("height")])
    np.testing.assert_allclose(height_m - infos[-1]["height_m"], [each.height_drift_m for each in rigs], atol=0.02)
    late_ms = -1000 * np.array(tracks)[5:30, :, AGE].mean(0)
    assert np.corrcoef(late_ms, [each.clock_offset_ms for each in rigs])[0, 1] > 0.95


def test_with_pictures_the_mount_is_found_as_in_chase(chase, follow, gains):
    settings = {"duration_s": 8, "camera.width": 320, "camera.height": 240, "camera.fps": 15}
    settings |= {"telemetry.mount_pitch_deg": 4, "tracker.latency_ms": 30}
    arguments = {"gimbal": "locked", "action": "velocity_change", "control_hz": 10}
    with chase(settings, **arguments) as one:
        batch, pitch = follow(1, settings, 1, **arguments), TRACK.index("camera_pitch")
        (track, _), (tracks, _) = one.reset(seed=2), batch.reset(seed=2)
        pitches = [(track[pitch], tracks[0, pitch])]
        for _ in range(79):
            track, tracks = one.step(track @ gains)[0], batch.step(tracks @ gains)[0]
        pitches.append((track[pitch], tracks[0, pitch]))
    np.testing.assert_allclose(np.degrees(np.add(pitches, math.atan2(12, 15))), [[4, 4], [0, 0]], atol=1.5)


def test_a_seeded_reset_after_a_crash_equals_a_fresh_environment(follow):
    used, fresh = (follow(action="rates", control_hz=10, settings=CLOSE) for _ in range(2))
    used.reset(seed=1)
    while not (result := used.step(RAM))[2].any():
        pass
    assert result[4]["ending"].tolist() == ["collision", "", ""]
    episodes = [[envs.reset(seed=1), *(envs.step(RAM / 9) for _ in range(9))] for envs in (used, fresh)]
    np.testing.assert_equal(*episodes)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_an_automatic_reset_leaves_nothing_behind_and_the_others_alone(follow, mode):
    arguments = {"action": "rates", "control_hz": 10, "tracker": "truth", "courses": 1, "autoreset_mode": mode}
    envs = follow(settings=CLOSE | {"camera.vibration_deg": 0}, **arguments)
    start, _ = envs.reset(seed=1)
    first = [envs.step(RAM)[0] for _ in range(8)]
    while not (result := envs.step(RAM))[2].any():
        pass
    if mode == AutoresetMode.SAME_STEP:
        tracks, *_, info = result
        assert info["final_obs"][0][TRACK.index("speed_forward")] > 0.1
        assert (info["final_info"]["ending"][0], info["_final_obs"].tolist()) == ("collision", [True, False, False])
    elif mode == AutoresetMode.NEXT_STEP:
        tracks, rewards, terminated, _, info = envs.step(RAM)
        assert (rewards[0], terminated[0]) == (0, False)
    else:
        with pytest.raises(gymnasium.error.ResetNeeded):
            envs.step(RAM)
        tracks, info = envs.reset(options={"reset_mask": result[2]})
    assert info["t_s"][0] == 0 < info["t_s"][1]
    np.testing.assert_equal(
        [tracks[0], *(envs.step(RAM)[0][0] for _ in range(8))], [each[0] for each in (start, *first)]
    )


def test_an_environment_does_not_depend_on_its_place_in_the_batch(follow):
    envs = follow(20, {"camera.vibration_deg": 0}, tracker="truth", control_hz=10)
    envs.reset(seed=7)
    for _ in range(20):
        tracks, *_ = envs.step(np.full((20, 4), 0.2))
    assert envs.seeds[[1, 19]].tolist() == [8, 8]
    assert (tracks[1] == tracks[19]).all() and (tracks[1] != tracks[2]).any()


def test_boxes_have_the_errors_of_the_model(follow, tmp_path):
    """The drone hovers behind a target that hardly moves, so all that the box does is the model's."""
    lengths = tuple(np.linspace(0.2, 0.8, QUANTILES))
    errors = {"bias": (0.1, 0, 0, 0), "jitter": (0.03, 0, 0, 0), "drift": (0.04, 0, 0, 0), "drift_s": 0.5}
    (path := tmp_path / "m.json").write_text(
        as_text(TrackerModel(dropouts=Spells(per_s=0.5, lasts_s=lengths), **errors))
    )
    settings = {"tracker.latency_ms": 30, "target.speed_mps": 0.01, "camera.vibration_deg": 0}
    boxes = []
    for tracker in (path, "truth"):
        envs = follow(200, settings, 1, tracker=tracker, gimbal="locked", control_hz=10)
        envs.reset(seed=1)
        boxes.append(np.array([envs.step(np.zeros((200, 4)))[0][:, :5] for _ in range(90)])[20:])
    (seen, x, *_), (_, true_x, _, width, height) = (each.transpose(2, 0, 1) for each in boxes)
    error = np.where(seen, (x - true_x) * 64 / np.sqrt(width * 128 * height * 96), np.nan) - 0.1
    assert 1 - seen.mean() == pytest.approx(0.5 / 2.5, abs=0.03)
    assert (np.nanmean(error), np.nanstd(error)) == pytest.approx((0, 0.05), abs=0.004)
    assert np.nanmean(error[5:] * error[:-5]) == pytest.approx(0.04**2 / math.e, rel=0.25)


def test_a_named_model_brings_its_own_latency(follow, tmp_path):
    (path := tmp_path / "m.json").write_text(as_text(TrackerModel(latency_ms=400)))
    envs = follow(1, tracker=path, control_hz=10)
    envs.reset(seed=1)
    assert min([envs.step(np.zeros((1, 4)))[0][0, AGE] for _ in range(20)][10:]) >= 0.47


def test_a_lost_tracker_stays_behind(follow, tmp_path):
    (path := tmp_path / "m.json").write_text(as_text(TrackerModel(losses=Spells(per_s=100, lasts_s=(60,) * QUANTILES))))
    range_errors = []
    for tracker in (path, "truth"):
        envs = follow(1, tracker=tracker, control_hz=10)
        envs.reset(seed=1)
        range_errors.append([envs.step(np.zeros((1, 4))) for _ in range(25)][-1][0][0, TRACK.index("range_error")] * 4)
    assert abs(range_errors[0]) < 1 < 4 < range_errors[1]


def test_a_reward_can_be_replaced(follow):
    envs = follow(reward=lambda truth: {"far": truth.range_m, "alive": 1})
    envs.reset(seed=1)
    _, rewards, *_, info = envs.step(np.zeros((3, 4)))
    np.testing.assert_allclose(rewards, info["range_m"] + 1)
    envs = follow(reward=lambda truth: {"bad": truth.range_m * np.nan})
    envs.reset(seed=1)
    with pytest.raises(BadInputError, match="finite"):
        envs.step(np.zeros((3, 4)))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"count": 0}, "num_envs"),
        ({"courses": 4096, "settings": {"duration_s": 3600}}, "GB"),
        ({"observation": "pixels"}, "Chase-v0"),
        ({"settings": {"world.relief_m": 30}}, "world.relief_m"),
        ({"settings": {"world.kind": "forest"}}, "world.kind: forest"),
        ({"settings": {"target.route": [[0, 0, 0], [90, 0, 9]]}}, "target.route"),
        ({"scenario": "hill_climb"}, "world.kind: upland.*corridor_width_m"),
        ({"settings": {"events": [{"at_s": 1, "target": "stop"}]}}, "events"),
        ({"settings": {"depth": {}, "range_finder": {}}}, "depth, range_finder"),
        ({"settings": {"autopilot.backend": "px4"}}, "autopilot.backend: px4"),
        ({"settings": {"camera.gimbal_axes": 1}}, "gimbal_axes"),
        ({"randomise": {"world.relief_m": (0, 3)}}, "relief_m"),
        ({"tracker": "csrt"}, "testbed fit"),
        ({"tracker": __file__}, "no tracker model"),
        ({"settings": {"faults": [{"kind": "link_lost", "at_s": 1}]}}, "faults"),
        ({"randomise": {"faults": [[{"kind": "link_lost", "at_s": 1}]]}}, "faults"),
    ],
)
def test_what_it_cannot_do_is_refused(follow, arguments, said):
    with pytest.raises(BadInputError, match=said):
        follow(**arguments).reset(seed=1)


def test_a_setting_is_refused_until_it_is_listed():
    class Later(Scenario):
        tide_m: float = 0

    refuse_unmodelled([Later(), *(load_scenario(name) for name in ("cheap_camera", "drone_chase", "occlusion"))])
    with pytest.raises(BadInputError, match="tide_m"):
        refuse_unmodelled([Later(tide_m=1)])


def test_an_exported_policy_acts_as_the_model_does(tmp_path):
    envs = FollowVecEnv(4, courses=1, control_hz=10, settings={"duration_s": 1})
    model = PPO("MlpPolicy", scaled := VecNormalize(envs), n_steps=16, batch_size=32, n_epochs=1, seed=0).learn(64)
    model.policy.action_net.weight.data *= 30
    save_policy(Actor(model), envs.interface, tmp_path / "p.onnx")
    track = scaled.get_original_obs()[:1]
    (action,) = Policy(MISSION, tmp_path / "p.onnx")._session.run(None, {"track": track})
    np.testing.assert_allclose(action, model.predict(scaled.normalize_obs(track), deterministic=True)[0], atol=1e-5)
    with pytest.raises(BadInputError, match="only the `track`"):
        save_policy(torch.nn.Conv2d(3, 4, 3), envs.interface, tmp_path / "p.onnx")


@pytest.mark.parametrize("algorithm", [SAC, TD3])
def test_an_off_policy_model_has_an_actor_too(algorithm):
    envs = FollowVecEnv(2, courses=1, settings={"duration_s": 1})
    model, track = algorithm("MlpPolicy", envs, buffer_size=8, seed=0), envs.reset()
    action = Actor(model)(torch.from_numpy(track)).detach()
    np.testing.assert_allclose(action, model.predict(track, deterministic=True)[0], atol=1e-5)
