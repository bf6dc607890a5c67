"""A user's depth camera, as real ones behave."""

import sys
import time
from contextlib import closing
from queue import SimpleQueue
from types import SimpleNamespace

import numpy as np
import pytest

from testbed.controllers.vehicle import depth_feed
from testbed.controllers.vehicle.depth import Reducer, depth_frame
from testbed.controllers.vehicle.depth_feed import DepthFeed
from testbed.controllers.vehicle.journal import Part
from testbed.core.errors import BadInputError, CouldNotFinishError

WALL = np.full((480, 848), 5000, np.uint16)
SAID = {"fov_deg": 87, "range_m": 10}


def reduced(frame, **said):
    reducer = Reducer(SimpleNamespace(**SAID | said), frame, 0.0)
    return reducer.camera.lens, depth_frame(0.0, reducer.reduce(frame)).metres


def test_a_wire_outlasts_the_reduction_and_a_speck_does_not():
    frame = WALL.copy()
    frame[100, :], frame[300:302, 400], frame[:60, :60], frame[420:, :60], frame[420:, 780:] = 2000, 900, 0, 65535, 150
    _, metres = reduced(frame)
    assert metres.shape == (80, 141) and metres.dtype == np.float32
    assert (metres[16] == 2).all() and np.nanmin(metres) == 2
    assert np.isnan(metres).sum() == 10 * 10 * 2 + 10 * 11  # no reading, too far, and too near


def test_a_thing_is_in_the_same_direction_after_the_reduction():
    frame = np.zeros_like(WALL)
    frame[60:66, 720:726] = 4000
    lens, metres = reduced(frame, intrinsics=(420.0, 425.0, 430.2, 236.7))
    (row, column), *others = np.argwhere(metres > 0)
    wanted = 1, (722.5 - 430.2) / 420, (62.5 - 236.7) / 425
    assert not others and lens.ray(np.array((column, row)) + 0.5) == pytest.approx(wanted)


def test_every_usual_form_gives_the_same_metres():
    frame = WALL[:120, :160].copy()
    frame[:9] = 0
    floats = np.where(frame, frame / 1000, np.nan)
    floats[:3], floats[3:6] = np.inf, -np.inf
    forms = [(floats, {}), (floats.astype(np.float16), {}), (frame[..., None], {}), (frame.astype(np.int32), {})]
    for form, said in [
        *forms,
        (frame.astype(">u2"), {}),
        (frame * 10, {"unit_m": 1e-4}),
        (frame * 1.0, {"unit_m": 1e-3}),
    ]:
        np.testing.assert_array_equal(reduced(form, **said)[1], reduced(frame)[1])


@pytest.mark.parametrize(
    ("frame", "said", "problem"),
    [
        (WALL + np.arange(848.0), {}, "set its unit_m to 0.001"),
        (WALL.astype(np.uint8), {}, "not a picture"),
        (WALL.ravel(), {}, "rows x columns"),
        (WALL[:4], {}, "sides should be"),
        (WALL, {"range_m": 10_000}, "range_m from 1 to 65"),
        (WALL, {"fov_deg": 1.5}, "fov_deg from 10"),
        (WALL, {"intrinsics": (640, 640, 640, 360)}, "not those of a frame of 848x480"),
        (WALL, {"intrinsics": np.eye(3)}, r"should be \(fx, fy, cx, cy\)"),
    ],
)
def test_what_cannot_be_right_is_refused(frame, said, problem):
    with pytest.raises(BadInputError, match=problem):
        reduced(frame, **said)


@pytest.fixture
def camera(monkeypatch):
    """Its `read` blocks until something is `given`, and returns or raises that."""

    class Camera(SimpleNamespace):
        fov_deg, range_m, given, closed = 87, 10, SimpleQueue(), []

        def __init__(self):
            pass

        def read(self):
            if isinstance(given := self.given.get(), BaseException):
                raise given
            return given

        def close(self):
            self.closed.append(True)

    monkeypatch.setitem(sys.modules, "a_depth_camera", SimpleNamespace(Camera=Camera))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(depth_feed, "APART_S", 0)
    yield Camera
    Camera.given.put(None)


@pytest.mark.parametrize("ending", [RuntimeError("unplugged"), SystemExit(0), StopIteration(), WALL[:99], (WALL, -1)])
def test_only_new_frames_count_and_any_failure_is_told(camera, ending):
    camera.given.put((WALL, 30.0))
    with closing(DepthFeed(Part("a_depth_camera:Camera"), 0.0, 0.06)) as feed:
        assert time.monotonic() - feed.newest().exposed_s >= 30  # and it did not wait for the read that blocks
        for given in (None, WALL, (WALL + 1, 59.0), WALL + 2, ending):  # nothing, frozen, out of order, and new
            camera.given.put(given)
        feed._thread.join(60)
        with pytest.raises(CouldNotFinishError, match="The depth camera 'a_depth_camera:Camera'"):
            feed.newest()
    assert feed.count == 2 and camera.closed


def test_a_class_that_does_not_start_is_named(camera, monkeypatch):
    with pytest.raises(BadInputError, match="unexpected keyword argument 'fsp'"):
        DepthFeed(Part("a_depth_camera:Camera", {"fsp": 30}), 0.0, 0.06)
    monkeypatch.setattr(depth_feed, "STARTS_WITHIN_S", 0.01)
    with pytest.raises(CouldNotFinishError, match="gave no frame"):
        DepthFeed(Part("a_depth_camera:Camera"), 0.0, 0.06)
