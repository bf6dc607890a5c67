import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import testbed  # noqa: F401
from testbed.tracker.errors import BadInputError

SMALL = {"camera.width": 128, "camera.height": 96, "world.size_m": 250, "world.traffic": 2, "duration_s": 10}


def make(**arguments):
    return gymnasium.make("testbed/Chase-v0", scenario="night_chase", settings=SMALL, **arguments).unwrapped


def test_gymnasiums_checker_passes():
    with make(observation="both", render_mode="rgb_array") as env:
        check_env(env)


def test_hovering_loses_the_target_and_a_reset_forgets_it():
    with make(tracker="truth") as env:
        first, _ = env.reset(seed=3)
        ended, rewards = False, []
        while not ended:
            _, reward, ended, truncated, info = env.step(np.zeros(4, np.float32))
            assert not truncated
            assert reward == sum(info["reward_terms"].values())
            rewards.append(reward)
        assert info["ending"] == "lost"
        assert rewards[0] > 0.9 > 0 > rewards[-1]
        assert (env.reset(seed=3)[0] == first).all()


def test_diving_ends_in_a_collision():
    settings = SMALL | {"follow.height_m": 2, "target.speed_mps": 0.5}
    with gymnasium.make("testbed/Chase-v0", settings=settings, tracker="truth") as env:
        env.reset(seed=1)
        while not (result := env.step(np.float32([0, 0, 1, 0])))[2]:
            pass
        assert result[4]["ending"] == "collision"
        assert result[1] < -50


def test_pixels_are_as_late_as_the_camera():
    with make(observation="pixels", tracker="truth") as env:
        first, _ = env.reset(seed=1)
        same = [(env.step(np.zeros(4, np.float32))[0] == first).all() for _ in range(6)]
    assert same == [True] * 4 + [False] * 2  # frame 1 is exposed at 33 ms and arrives at 93


def test_two_environments_do_not_disturb_each_other():
    with make(observation="pixels", tracker="truth") as one, make(observation="pixels", tracker="truth") as other:
        one.reset(seed=1)
        alone = [one.step(np.float32([0.2, 0, 0, 0]))[0] for _ in range(10)]
        one.reset(seed=1)
        other.reset(seed=2)
        for expected in alone:
            other.step(np.float32([0, 0.5, 0, 1]))
            assert (one.step(np.float32([0.2, 0, 0, 0]))[0] == expected).all()


def test_bad_arguments_and_actions_are_refused():
    with pytest.raises(BadInputError, match="pixels"):
        make(observation="pixel")
    with make(tracker="truth") as env:
        env.reset(seed=1)
        with pytest.raises(BadInputError, match="finite"):
            env.step(np.float32([np.nan, 0, 0, 0]))


@pytest.mark.parametrize(
    "imports", ["gymnasium, testbed", "testbed; assert 'numpy' not in sys.modules; import gymnasium"]
)
def test_it_is_registered_in_either_order_of_imports(imports):
    subprocess.run([sys.executable, "-c", f"import sys, {imports}; gymnasium.spec('testbed/Chase-v0')"], check=True)
