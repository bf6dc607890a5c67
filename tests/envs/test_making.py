"""The usual ways to make, wrap and copy an environment."""

import copy
import os
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from testbed.core.errors import BadInputError
from testbed.envs.sb3 import FollowVecEnv
from testbed.tracker.registry import make_tracker

FOLLOW, CHASE = "testbed/Follow-v0", "testbed/Chase-v0"
SETTINGS = {"world.kind": "field", "world.size_m": 250, "world.traffic": 0, "duration_s": 1}
BRIEF = {"settings": SETTINGS | {"camera.width": 64, "camera.height": 48}, "control_hz": 5, "tracker": "truth"}
GO = np.full((2, 4), 0.2, np.float32)
either = pytest.mark.parametrize("name", [FOLLOW, CHASE])


@either
@pytest.mark.filterwarnings("error::UserWarning")
def test_sb3s_helper_steps_past_an_ending_and_renders(name):
    envs = make_vec_env(name, 2, seed=2**32 - 2, env_kwargs=BRIEF, vec_env_cls=DummyVecEnv)
    envs.reset()
    *_, (_, _, ended, infos) = (envs.step(GO) for _ in range(5))
    assert ended.all() and infos[0]["ending"] == "completed" and infos[0]["TimeLimit.truncated"]
    assert envs.render().std() > 1
    envs.close()


def test_sb3s_workers_find_it_by_a_name_that_imports_the_package():
    seen = []
    for kind in (DummyVecEnv, SubprocVecEnv):
        envs = make_vec_env(f"testbed:{FOLLOW}", 1, seed=1, env_kwargs=BRIEF, vec_env_cls=kind)
        seen.append([envs.reset(), *(envs.step(GO[:1])[0] for _ in range(7))])
        envs.close()
    np.testing.assert_equal(*seen)


def test_every_mode_of_make_vec_flies_the_same_chases():
    positions = []
    for mode in ("vector_entry_point", "sync", "async"):
        envs = gymnasium.make_vec(FOLLOW, 2, mode, courses=2, max_episode_steps=3, render_mode="rgb_array", **BRIEF)
        envs = wrappers.vector.RecordEpisodeStatistics(wrappers.vector.NormalizeObservation(envs))
        envs.reset(seed=1)
        *_, (*_, truncated, info) = (envs.step(GO) for _ in range(3))
        assert truncated.all() and info["episode"]["l"].tolist() == [3, 3]
        assert np.shape(envs.render()) == (2, 48, 64, 3)
        positions.append(info["position"])
        envs.close()
    np.testing.assert_allclose(positions, [positions[0]] * 3, atol=1e-4)


@pytest.mark.parametrize(("courses", "different"), [(2, 2), (None, 12)])
def test_a_single_follow_keeps_to_its_courses_if_it_has_any(courses, different):
    env = gymnasium.make(FOLLOW, courses=courses, **BRIEF)
    starts = {env.reset(seed=None if episode else 1)[1]["target_position"].tobytes() for episode in range(12)}
    assert len(starts) == different


def test_a_single_follow_says_how_to_make_a_batch():
    with pytest.raises(BadInputError, match="make_vec"):
        gymnasium.make(FOLLOW, num_envs=4)


@either
def test_it_is_wrapped_and_made_again_from_its_spec(name):
    made = gymnasium.make(name, render_mode="rgb_array_list", max_episode_steps=2, **BRIEF)
    with gymnasium.make(wrappers.FrameStackObservation(wrappers.ClipAction(made), 3).spec) as env:
        assert env.reset(seed=1)[0].shape == (3, 31)
        assert [env.step(GO[0] * 9)[3] for _ in range(2)] == [False, True]
        assert np.shape(env.render()) == (3, 48, 64, 3)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_a_copy_of_a_batch_flies_on_as_the_original_does(clone):
    envs = gymnasium.make_vec(FOLLOW, 2, courses=2, **BRIEF | {"tracker": "ossl"})
    envs.reset(seed=1)
    envs.step(GO)
    np.testing.assert_equal(*([each.step(GO) for _ in range(12)] for each in (clone(envs), envs)))


def test_a_copy_of_a_running_chase_starts_the_same_next_episode():
    with gymnasium.make(CHASE, observation="both", **BRIEF | {"tracker": "csrt"}) as env:
        env.reset(seed=1)
        with pickle.loads(pickle.dumps(env)) as other:
            with pytest.raises(gymnasium.error.ResetNeeded):
                other.step(GO[0])
            np.testing.assert_equal(other.reset(), env.reset())


def test_two_chases_cannot_share_one_tracker_at_once():
    envs = gymnasium.make_vec(CHASE, 2, "sync", **BRIEF | {"tracker": make_tracker("csrt")})
    with pytest.raises(BadInputError, match="using this tracker"):
        envs.reset(seed=1)
    envs.envs[0].close()
    assert envs.envs[1].reset(seed=1)[0][0] == 1
    envs.close()


def test_the_batch_for_sb3_uses_a_seed_once():
    envs = FollowVecEnv(2, courses=8, render_mode="rgb_array", **BRIEF)
    assert envs.seed(5) == [5, 6]
    envs.reset()
    assert envs.batch.seeds.tolist() == [5, 6]
    envs.reset()
    assert envs.batch.seeds.tolist() != [5, 6]
    assert envs.get_attr("render_mode", 1) == ["rgb_array"] and len(envs.get_images()) == 2


PICTURES = f"""
import gymnasium, numpy as np, os, testbed

def pictures(mode, **how):
    options = dict(observation="both", size=(64, 48), control_hz=5, settings={SETTINGS})
    envs = gymnasium.make_vec("{CHASE}", 1 + (mode == "sync"), mode, how, **options)
    seen = [envs.reset(seed=1)[0], *(envs.step(np.full(envs.action_space.shape, 0.2))[0] for _ in range(7))]
    return envs, np.array([each["pixels"][0] for each in seen])
"""
AFTER_DRAWING = """
import cv2
cv2.setNumThreads(3)
cv2.cvtColor(np.zeros((2000, 2000, 3), np.uint8), cv2.COLOR_RGB2HSV)  # which starts them
parent, expected = pictures("sync")
assert expected.std() > 5 and (expected[0] != expected[4]).any()
for context in ("fork", "spawn"):
    envs, seen = pictures("async", context=context)
    envs.close()
    assert (seen == expected).all(), context
assert (parent.reset(seed=1)[0]["pixels"][0] == expected[0]).all()
assert os.environ["LP_NUM_THREADS"] == "1" and cv2.getNumThreads() == 3
"""
AFTER_ANOTHER_LIBRARY = """
import moderngl, pytest
theirs = moderngl.create_context(standalone=True, backend="egl")
with pytest.raises(Exception, match="spawn"):
    pictures("async", context="fork")
"""


@pytest.mark.parametrize("script", [AFTER_DRAWING, AFTER_ANOTHER_LIBRARY], ids=["works", "says why not"])
def test_a_forked_environment_never_hangs_on_the_parents_threads(script):
    command = [sys.executable, "-c", PICTURES + script]
    subprocess.run(command, check=True, timeout=300, env=os.environ | {"LP_NUM_THREADS": "1"})
