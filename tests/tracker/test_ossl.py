import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.core.errors import BadInputError
from testbed.reports.boxes import sequence_curves
from testbed.tracker.footage import open_footage
from testbed.tracker.labels import read_boxes
from testbed.tracker.registry import make_tracker
from testbed.tracker.search import LONGEST_WAIT_S, Probation
from testbed.tracker.settings import VARIANTS
from testbed.tracker.types import Box, Hint


@pytest.fixture(scope="module")
def ossl():
    return make_tracker("ossl")


def follow(tracker, stage, boxes, **scene):
    tracker.init(stage.draw(boxes[0], **scene), boxes[0])
    return [tracker.track(stage.draw(box, **scene)) for box in boxes[1:]]


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_follows_a_moving_target(stage, variant):
    boxes = [stage.box(100 + 5 * step, 100 + 2 * step) for step in range(25)]
    tracks = follow(make_tracker("ossl", {"variant": variant}), stage, boxes)
    assert min(track.box.iou(box) for track, box in zip(tracks, boxes[1:], strict=True)) > 0.5


@pytest.mark.parametrize("growth", [1.03, 0.98])
def test_the_box_follows_the_targets_size(ossl, stage, growth):
    boxes = [stage.box(300, 180, 1.5 * growth**step) for step in range(30)]
    assert follow(ossl, stage, boxes)[-1].box.iou(boxes[-1]) > 0.75


def test_a_second_init_repeats_the_first_run_exactly(ossl, stage):
    boxes = [stage.box(200 + 6 * step, 180) for step in range(30)]
    assert follow(ossl, stage, boxes, wall=(300, 400)) == follow(ossl, stage, boxes, wall=(300, 400))


@pytest.mark.parametrize("motion", [False, True])
def test_a_hidden_target_is_reported_hidden_and_found_again(stage, motion):
    ossl = make_tracker("ossl", {"motion": motion})
    boxes = [stage.box(120 + 5 * step, 180) for step in range(85)]
    pairs = list(zip(follow(ossl, stage, boxes, wall=(260, 420)), boxes[1:], strict=True))
    hidden = [track for track, box in pairs if 260 <= box.left <= 420 - box.width]
    assert len(hidden) > 20 and not any(track.visible for track in hidden)
    # Without a course to go by, it comes out further away than is likely, and so stays a guess for longer.
    assert all(track.box.iou(box) > 0.6 for track, box in pairs if box.left > 465)
    assert all(track.visible == motion for track, box in pairs if box.left > 465)


def test_nothing_is_learnt_from_an_occluder(stage):
    tracker, box = make_tracker("ossl"), stage.box(300, 180)
    tracker.init(stage.draw(box), box)
    before = tracker.track(stage.draw(box), Hint(box, 3))
    tracker.init(stage.draw(box), box)
    for _ in range(40):
        tracker.track(stage.draw(box, wall=(200, 400)), Hint(box, 3))
    after = next(track for _ in range(5) if (track := tracker.track(stage.draw(box), Hint(box, 3))).visible)
    assert after.confidence == pytest.approx(before.confidence, abs=1e-6)


def test_the_search_widens_to_a_target_far_away(ossl, stage):
    first, moved = stage.box(150, 100), stage.box(450, 260)
    ossl.init(stage.draw(first), first)
    assert [ossl.track(stage.draw(moved)) for _ in range(60)][-1].box.iou(moved) > 0.6


def test_a_jerk_of_the_camera_is_taken_out(stage):
    first, moved = stage.box(400, 180), stage.box(320, 180)
    overlaps = {}
    for motion in (True, False):
        tracker = make_tracker("ossl", {"motion": motion})
        tracker.init(stage.draw(first), first)
        overlaps[motion] = tracker.track(stage.draw(moved, pan_px=80)).box.iou(moved)
    assert overlaps[True] > 0.6 and overlaps[False] < 0.1


@pytest.mark.parametrize("wanted", [0, 1])
def test_a_hint_chooses_between_twins(ossl, stage, wanted):
    first, twins = stage.box(100, 100), (stage.box(400, 220), stage.box(400, 265))
    ossl.init(stage.draw(first), first)
    assert ossl.track(stage.draw(*twins), Hint(twins[wanted], 4)).box.iou(twins[wanted]) > 0.6


def test_a_twin_that_leaves_the_tunnel_first_is_not_taken(ossl, stage):
    ossl.init(stage.draw(stage.box(100, 180)), stage.box(100, 180))
    unseen, on_twin = 0, []
    for step in range(1, 110):
        box, twin = stage.box(100 + 3 * step, 180), stage.box(180 + 3 * step, 180)
        track = ossl.track(stage.draw(box, twin, wall=(160, 350)), Hint(box, 3 + 2 * unseen))
        unseen = 0 if track.visible else unseen + 1
        on_twin.append(track.visible and track.box.iou(twin) > 0)
    assert not any(on_twin) and track.visible and track.box.iou(box) > 0.6


@pytest.mark.parametrize("fps", [10, 30, 60])
def test_a_lone_far_candidate_is_taken_after_the_same_time_at_any_rate(fps):
    probation, expected, far = Probation(), Box(0, 0, 10, 10), Box(60, 0, 10, 10)
    waited = next(images for images in range(500) if probation.admits(far, expected, 1 / fps))
    assert waited / fps == pytest.approx(LONGEST_WAIT_S, abs=1 / fps)


@settings(max_examples=40)
@given(
    rows=st.integers(1, 200),
    columns=st.integers(1, 200),
    size=st.tuples(st.floats(0.01, 2000), st.floats(0.01, 2000)),
    level=st.sampled_from([0, 1, 255]),
    hint=st.none()
    | st.builds(Hint, st.builds(Box, *[st.floats(-1e7, 1e7)] * 2, *[st.floats(1e-3, 1e6)] * 2), st.floats(0, 1e9)),
    dt_s=st.sampled_from([None, 0.0, 1e-9, 0.1, 1e9]),
)
def test_any_image_box_and_hint_give_a_proper_answer(ossl, rows, columns, size, level, hint, dt_s):
    image = np.random.default_rng(0).integers(0, level + 1, (rows, columns, 3), np.uint8)
    ossl.init(image, Box.around(columns / 2, rows / 2, *size))
    for _ in range(6):
        track = ossl.track(image[::-1], hint, dt_s)
        assert all(map(math.isfinite, track.box)) and min(track.box[2:]) > 0 and 0 <= track.confidence <= 1


def test_the_record_names_what_was_changed():
    described = make_tracker("ossl", {"variant": "paper", "memory": 5}).describe()
    assert described["variant"] == "paper" and described["memory"] == "5" and "int8" in described["runtime"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memroy": 3}, "Did you mean 'memory'"),
        ({"memory": 0}, "from 1 to 1000"),
        ({"memory": 2.5}, "whole number"),
        ({"semantic_weight": math.nan}, "from 0 to 100"),
        ({"motion": "no"}, "true or false"),
        ({"variant": "fast"}, "one of default, siamfc"),
        ({"runtime": "onxx"}, "Did you mean 'onnx'"),
        ({"weights": "nowhere"}, "not a folder of weights"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(BadInputError, match=message):
        make_tracker("ossl", options)


def test_a_real_drone_clip(ossl, shared_data):
    clip = shared_data / "footage" / "aerial" / "S0310"
    truth, frames = read_boxes(clip / "groundtruth_rect.txt"), iter(open_footage(clip / "video.mp4"))
    ossl.init(next(frames), Box(*truth[0]))
    boxes = np.array([truth[0], *(ossl.track(frame).box for frame in frames)])
    assert sequence_curves(truth, boxes).scores()["auc"] > 0.6
