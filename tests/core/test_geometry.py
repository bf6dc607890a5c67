import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.core import geometry as g

ANGLES = st.tuples(st.floats(-3, 3), st.floats(-1.5, 1.5), st.floats(-3, 3))


@given(ANGLES, ANGLES)
def test_rotations_agree_with_each_other(first, second):
    a, b = g.from_euler(*first), g.from_euler(*second)
    assert g.to_euler(a) == pytest.approx(first, abs=1e-7)
    assert g.to_matrix(g.multiply(a, b)) == pytest.approx(g.to_matrix(a) @ g.to_matrix(b), abs=1e-9)
    assert g.to_matrix(g.slerp(a, b, 1)) == pytest.approx(g.to_matrix(b), abs=1e-7)


@given(st.floats(0, 640), st.floats(0, 480), st.floats(-0.15, 0.3))
def test_a_pixels_ray_projects_back_onto_it(x, y, k1):
    camera = g.Intrinsics.from_fov(640, 480, 70, k1)
    assert camera.project(camera.ray(np.array((x, y)))) == pytest.approx((x, y), abs=1e-3)


def test_barrel_distortion_never_folds_far_points_into_the_picture():
    camera = g.Intrinsics.from_fov(640, 480, 70, -0.15)
    assert not camera.contains(camera.project(np.c_[np.ones(50), np.linspace(1, 9, 50), np.zeros(50)])).any()
