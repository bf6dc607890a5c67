import math
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.envs.rewards import PRESETS, Truth

SLANT_M = math.hypot(15, 12)


def truth(**changes):
    """In its place, unless changed."""
    vectors = {"position": (0, 0, -12), "velocity": (0, 0, 0), "attitude": (1, 0, 0, 0), "target_position": (15, 0, 0)}
    vectors |= {"target_velocity": (0, 0, 0), "in_camera": (SLANT_M, 0, 0), "half_view": (math.pi / 4,) * 2}
    vectors |= {"action": (0,) * 4, "last_action": (0,) * 4}
    fields = vectors | {"t_s": 1, "wanted_range_m": 15, "wanted_height_m": 12, "in_view": True, "collided": False}
    return Truth(**{name: np.array(value) for name, value in (fields | changes).items()})


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        *((name, {}, 1) for name in PRESETS),
        ("follow", {"target_position": (24, 0, 0)}, -0.3),
        ("follow", {"in_view": False, "collided": True}, -100),
        ("d-vat", {"in_camera": (2 * SLANT_M, 2 * SLANT_M * math.tan(math.pi / 8), 0)}, 0.25 ** (1 / 3)),
        ("d-vat", {"velocity": (2 * SLANT_M, 0, 0), "action": (0, 1, 0, 0)}, 0.6),
        ("d-vat", {"in_camera": (-SLANT_M, 0, 0)}, 0),
        ("d-vat", {"collided": True}, -10),
        ("ad-vat", {"target_position": (18 * math.cos(math.pi / 8), -18 * math.sin(math.pi / 8), 0)}, 0.3),
        ("ad-vat", {"attitude": (0, 0, 0, 1)}, -1),
    ],
)
def test_values_worked_out_from_the_definitions(name, changes, expected):
    assert sum(PRESETS[name](truth(**changes)).values()) == pytest.approx(expected)


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.sampled_from(list(PRESETS)))
def test_a_batch_earns_what_each_of_it_would(seed, name):
    rng = np.random.default_rng(seed)
    moved = ("position", "velocity", "in_camera")
    each = [truth(action=rng.uniform(-1, 1, 4), **{key: rng.normal(0, 15, 3) for key in moved}) for _ in range(3)]
    batch = Truth(**{key: np.array([getattr(one, key) for one in each]) for key in asdict(each[0])})
    rewards = sum(PRESETS[name](batch).values())
    np.testing.assert_allclose(rewards, [sum(PRESETS[name](one).values()) for one in each])
    assert (rewards <= 1).all()
