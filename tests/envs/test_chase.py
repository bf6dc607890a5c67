import gc
import subprocess
import sys
import weakref

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_for_sb3

from testbed.controllers.spaces import TRACK
from testbed.controllers.types import Setpoint
from testbed.core.errors import BadInputError
from testbed.core.geometry import wrap

STILL = np.zeros(4, np.float32)


def test_both_checkers_pass(chase):
    with chase(scenario="night_chase", observation="both", render_mode="rgb_array") as env:
        check_env(env)
        check_for_sb3(env, skip_render_check=False)


def test_hovering_loses_the_target(chase):
    with chase(tracker="truth", control_hz=10) as env:
        env.reset(seed=3)
        ended, rewards, following = False, [], []
        while not ended:
            _, reward, ended, truncated, info = env.step(STILL)
            assert not truncated
            assert reward == sum(info["reward_terms"].values())
            rewards.append(reward)
            following.append(info["following"])
        assert info["ending"] == "lost"
        assert rewards[0] > 0.9 > 0 > rewards[-1]
        assert following[-32:] == [True] + [False] * 31
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(STILL)


def test_a_seeded_reset_after_a_crash_equals_a_fresh_environment(chase):
    """With a long delay, so that frames of the crash are still on their way."""
    settings = {"follow": {"height_m": 1, "distance_m": 4}, "target.speed_mps": 0.1}
    settings |= {"camera.latency_ms": 300, "tracker.latency_ms": 30, "rig": "ideal"}
    arguments = {"settings": settings, "observation": "both", "tracker": "ossl", "action": "rates", "control_hz": 10}

    def episode(env):
        return [env.reset(seed=2), *(env.step(np.float32([0, 0.05, 0.1, 0.1])) for _ in range(6))]

    with chase(**arguments) as used, chase(**arguments) as fresh:
        used.reset(seed=1)
        while not (result := used.step(np.float32([0, -0.1, 0, 0])))[2]:
            pass  # into the target
        assert (result[4]["ending"], result[1] < -50) == ("collision", True)
        np.testing.assert_equal(episode(used), episode(fresh))


def test_pixels_are_as_late_as_the_camera_and_need_no_tracker(chase, monkeypatch):
    monkeypatch.setattr("testbed.stacks.local.make_tracker", None)
    with chase(observation="pixels", size=(40, 32)) as env:
        first, _ = env.reset(seed=1)
        same = [(env.step(STILL)[0] == first).all() for _ in range(6)]
        assert (first.shape, env.interface.gimbal) == ((32, 40, 3), "locked")  # `auto` would point by the truth
    assert same == [True] * 4 + [False] * 2  # frame 1 is exposed at 33 ms and arrives at 93


def test_the_agent_can_turn_the_gimbal(chase):
    with chase(tracker="truth", gimbal="agent", control_hz=10) as env:
        first, _ = env.reset(seed=1)
        for step in range(8):
            last, *_ = env.step(np.float32([0, 0, 0, 0, 0.2, -0.4]) * (step < 5))
    turned = (last - first)[[TRACK.index("camera_pitch"), TRACK.index("camera_yaw")]]
    np.testing.assert_allclose(np.degrees(turned), (9, -18), atol=0.7)


def test_two_environments_do_not_disturb_each_other(chase):
    with chase(observation="pixels") as one, chase(observation="pixels", scenario="night_chase") as other:
        one.reset(seed=1)
        alone = [one.step(np.float32([0.2, 0, 0, 0]))[0] for _ in range(10)]
        one.reset(seed=1)
        other.reset(seed=2)
        for step, expected in enumerate(alone):
            other.step(np.float32([0, 0.5, 0, 1])) if step != 5 else other.reset(seed=3)
            assert (one.step(np.float32([0.2, 0, 0, 0]))[0] == expected).all()


def test_a_reset_lets_go_of_the_last_world(chase):
    with chase(observation="pixels") as env:
        env.reset(seed=1)
        last = weakref.ref(env._simulation)
        env.reset(seed=2)
        gc.collect()
        assert last() is None


def test_a_constructor_opens_nothing(chase, monkeypatch):
    for name in ("moderngl.create_context", "socket.socket", "testbed.envs.chase.Simulation"):
        monkeypatch.setattr(name, None)
    assert chase(observation="both", render_mode="rgb_array").render() is None


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"observation": "pixel"}, "pixels"),
        ({"action": "rate"}, "rates"),
        ({"reward": "dvat"}, "d-vat"),
        ({"size": 64}, "width, height"),
        ({"size": (8, 8)}, "camera.width"),
        ({"control_hz": 30}, "divide 250"),
        ({"control_hz": 0}, "above 0"),
        ({"gimbal": "agent", "scenario": "fast_motion"}, "fixed"),
        ({"scenario": []}, "at least one"),
    ],
)
def test_bad_arguments_are_refused(chase, arguments, said):
    with pytest.raises(BadInputError, match=said):
        chase(**arguments)


def test_bad_actions_are_refused(chase):
    with chase(tracker="truth") as env:
        env.reset(seed=1)
        for action in ([np.nan, 0, 0, 0], [0, 0, 0], "left", None):
            with pytest.raises(BadInputError, match="finite"):
                env.step(action)


@pytest.mark.parametrize(
    "imports", ["gymnasium, testbed", "testbed; assert 'numpy' not in sys.modules; import gymnasium"]
)
def test_they_are_registered_in_either_order_of_imports(imports):
    specs = "gymnasium.spec('testbed/Chase-v0'), gymnasium.spec('testbed/Follow-v0')"
    subprocess.run([sys.executable, "-c", f"import sys, {imports}; {specs}"], check=True)


def test_depth_alone_and_beside_the_others(chase):
    settings = {"depth": {"width": 32, "height": 24, "pitch_deg": -30}}
    with chase(settings, observation=["track", "depth"], tracker="truth") as env:
        check_env(env, skip_render_check=True)
        depth = env.reset(seed=1)[0]["depth"]
        np.testing.assert_array_equal(depth == 0, np.isnan(env.situation.depth.metres))
        assert depth.shape == (24, 32) and not depth[0].any() and 10 < np.median(depth[-1]) < 16
    with chase(observation="depth", tracker="truth") as env:
        assert env.observation_space.shape == (120, 160) and env.reset(seed=1)[0] in env.observation_space


@pytest.mark.parametrize("prevent", [None, False])
def test_collision_prevention_tells_when_it_acts_and_can_be_turned_off(chase, prevent):
    settings = {"depth": {"width": 32, "height": 24}}
    with chase(settings, observation="depth", tracker="truth", control_hz=10, prevent_collisions=prevent) as env:
        assert env.reset(seed=1)[1]["prevented"] is False
        infos = [env.step(np.array((-1, 0, 0, 0), np.float32))[-1] for _ in range(15)]  # backwards, into the unseen
    assert any(info["prevented"] for info in infos) == (prevent is None)
    assert (np.hypot(*infos[-1]["velocity"][:2]) > 5) == (prevent is False)


@pytest.mark.parametrize("action", ["velocity", "velocity_change"])
def test_the_action_for_a_velocity_in_the_worlds_axes_flies_it(chase, action):
    with chase(tracker="truth", control_hz=10, action=action) as env:
        env.reset(seed=1)
        wanted = Setpoint((2.0, -1.0, 0.0), "ned", yaw=env.situation.vehicle.yaw + 0.3)
        for _ in range(19):
            info = env.step(env.action_for(wanted))[-1]
        assert info["velocity"] == pytest.approx(wanted.velocity, abs=0.5)
        assert wrap(env.situation.vehicle.yaw - wanted.yaw) == pytest.approx(0, abs=0.05)
