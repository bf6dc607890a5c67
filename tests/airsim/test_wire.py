import contextlib

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.airsim.calls import CALLS, IMAGE_RESPONSE, POSE
from testbed.airsim.frames import compose, invert
from testbed.airsim.wire import DIALECTS, BadCastError, pack, unpack
from testbed.core.geometry import Pose, from_euler

quick = settings(max_examples=60, deadline=None, derandomize=True)
numbers = st.floats(-1000, 1000)
poses = st.builds(
    Pose, st.tuples(numbers, numbers, numbers).map(np.array), st.builds(from_euler, numbers, numbers, numbers)
)
anything = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.floats() | st.text(max_size=3) | st.binary(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["x_val", "position", "z"]), inner),
)


def _through(value, kind, dialect, reply):
    return unpack(msgpack.unpackb(b"".join(pack(value, kind, dialect, reply))), kind, dialect)


@quick
@given(poses, st.sampled_from(DIALECTS))
def test_a_pose_is_exact_in_a_request_and_single_precision_in_a_reply(pose, dialect):
    asked, answered = (_through(pose, POSE, dialect, reply) for reply in (False, True))
    assert (asked.position == pose.position).all()
    assert asked.attitude == pose.attitude
    assert (answered.position == pose.position.astype(np.float32)).all()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_depth_picture_keeps_its_values_in_order(dialect):
    depth = np.random.default_rng(0).uniform(0, 99, (3, 70)).astype(np.float32)
    found = _through({"image_data_float": depth}, IMAGE_RESPONSE, dialect, True)["image_data_float"]
    assert (found == depth.ravel()).all()


@quick
@given(anything, st.sampled_from(DIALECTS))
def test_whatever_is_accepted_for_a_kind_can_be_packed_as_that_kind(raw, dialect):
    for kind in {repr(kind): kind for call in CALLS.values() for kind in call.own}.values():
        with contextlib.suppress(BadCastError):
            assert b"".join(pack(unpack(raw, kind, dialect), kind, dialect, reply=False))


@quick
@given(poses, poses)
def test_inverting_a_pose_undoes_composing_with_it(outer, inner):
    back = compose(invert(outer), compose(outer, inner))
    assert back.position == pytest.approx(inner.position, abs=1e-8)
    assert back.attitude == pytest.approx(inner.attitude, abs=1e-9)
