import math
import shutil

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testbed.tracker.branches import Branches
from testbed.tracker.identity import MOST_DISTRACTORS, SHAPE_SIZE, IdentityFilter
from testbed.tracker.registry import make_tracker
from testbed.tracker.review import Crossing
from testbed.tracker.runtimes import CARD, FLOAT_MODEL, INT8_MODEL, SHIPPED
from testbed.tracker.trails import Trail
from testbed.tracker.types import Hint


@pytest.fixture(scope="module")
def ossl():
    return make_tracker("ossl")


def begin(tracker, stage, box, images=10, dt_s=0.1, **scene):
    tracker.init(stage.draw(box, **scene), box)
    for _ in range(images):
        tracker.track(stage.draw(box, **scene), None, dt_s)


def watch(tracker, image, seconds, fps=10, hint=None):
    return [tracker.track(image, hint, 1 / fps) for _ in range(round(seconds * fps))]


def unit_looks(seed, count):
    looks = np.random.default_rng(seed).normal(size=(count, 2, SHAPE_SIZE)).astype(np.float32)
    return list((looks / np.linalg.norm(looks, axis=2, keepdims=True)).reshape(count, -1))


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(1, 12))
def test_the_filter_keeps_its_first_look_within_its_capacity(seed, capacity):
    first, *looks = unit_looks(seed, 61)
    known = IdentityFilter.start(first, [], capacity)
    for target, distractor in zip(looks[::2], looks[1::2], strict=True):
        known = known.learn([target], [distractor])
    assert known.targets == capacity and len(known.looks) == capacity + MOST_DISTRACTORS
    assert known.score(first) > 0.5 and known.score(looks[-1]) < -0.7


def test_the_filter_needs_both_the_shape_and_the_colours():
    look, other = unit_looks(0, 2)
    known = IdentityFilter.start(look, [], 10)
    assert known.score(look) > 0.8
    assert known.score(np.r_[other[:SHAPE_SIZE], look[SHAPE_SIZE:]]) < -0.3
    assert known.score(np.r_[look[:SHAPE_SIZE], other[SHAPE_SIZE:]]) < -0.7


@pytest.mark.parametrize("hinted", [False, True])
@pytest.mark.parametrize(("weight", "fooled"), [(1, False), (0, True)])
def test_only_the_filter_refuses_a_car_of_another_colour(stage, weight, fooled, hinted):
    tracker, box = make_tracker("ossl", {"semantic_weight": weight}), stage.box(300, 180)
    hint = Hint(box, 10) if hinted else None
    begin(tracker, stage, box)
    watch(tracker, stage.draw(), 1, hint=hint)
    tracks = watch(tracker, stage.draw(blue=[stage.box(320, 180)]), 4, hint=hint)
    assert any(track.visible for track in tracks) == fooled


@pytest.mark.parametrize("fps", [10, 60])
def test_the_target_is_taken_back_as_soon_at_any_rate(ossl, stage, fps):
    box, other = stage.box(300, 180), stage.box(330, 230)
    begin(ossl, stage, box, fps, 1 / fps, blue=[other])
    assert not any(track.visible for track in watch(ossl, stage.draw(blue=[other]), 1, fps))
    tracks = watch(ossl, stage.draw(box, blue=[other]), 1, fps)
    assert all(track.visible and track.box.iou(box) > 0.6 for track in tracks[round(0.6 * fps) :])


@pytest.mark.parametrize("hinted", [False, True])
def test_a_twin_that_stood_beside_the_target_is_not_taken_for_it(ossl, stage, hinted):
    box, twin = stage.box(300, 180), stage.box(300, 225)
    ossl.init(stage.draw(box, twin), box)
    watch(ossl, stage.draw(box, twin), 2)
    assert not any(track.visible for track in watch(ossl, stage.draw(twin), 2, hint=Hint(box, 10) if hinted else None))
    assert watch(ossl, stage.draw(box, twin), 1.5)[-1].box.iou(box) > 0.6


@pytest.mark.parametrize("hinted", [False, True])
def test_a_wrong_choice_is_undone_when_the_target_returns(ossl, stage, hinted):
    box, other = stage.box(300, 180), stage.box(350, 240)

    def draw(*boxes):
        image = stage.draw(*boxes, other)
        left, top, width, height = map(round, other)
        image[top : top + height, left : left + width // 2, 1] += 70  # half of it is orange
        return image

    hint = Hint(other, 20) if hinted else None
    begin(ossl, stage, box)
    watch(ossl, stage.draw(), 1)
    taken = watch(ossl, draw(), 5, hint=hint)[-1]
    assert taken.visible and taken.box.iou(other) > 0.6
    assert all(track.visible and track.box.iou(box) > 0.6 for track in watch(ossl, draw(box), 5, hint=hint)[-10:])


def test_a_box_that_merged_two_cars_parts_again(ossl, stage):
    pairs = [(stage.box(200 + 2 * step, 180), stage.box(330 - 2 * step, 194)) for step in range(50)]
    ossl.init(stage.draw(*pairs[0]), pairs[0][0])
    last = [ossl.track(stage.draw(*pair)) for pair in pairs[1:]][-1]
    assert max(map(last.box.iou, pairs[-1])) > 0.6


@pytest.mark.parametrize(("comes_out_px", "swapped"), [(-40, False), (40, True)])
def test_a_crossing_twin_should_come_out_on_the_far_side(stage, comes_out_px, swapped):
    box = stage.box(300, 180)
    crossing = Crossing.of(Trail(stage.box(340, 180), -40, None), box, 40).advance(1.0)
    assert [crossing.shows_swap(stage.box(300 + comes_out_px, 180), box) for _ in range(2)][-1] == swapped


def test_a_long_search_costs_little_more_than_one_pass_an_image(ossl, stage, monkeypatch):
    begin(ossl, stage, stage.box(300, 180))
    passes, respond = [], Branches.respond
    monkeypatch.setattr(Branches, "respond", lambda *arguments: passes.append(1) or respond(*arguments))
    watch(ossl, stage.draw(), 10)
    assert 100 <= len(passes) <= 120


def test_weights_that_take_only_whole_crops_still_track(stage, tmp_path):
    shutil.copy(SHIPPED / CARD, tmp_path)
    shutil.copy(SHIPPED / FLOAT_MODEL, tmp_path / INT8_MODEL)
    assert onnx.load(tmp_path / INT8_MODEL).graph.input[0].type.tensor_type.shape.dim[-1].dim_value == 128
    tracker, box = make_tracker("ossl", {"weights": str(tmp_path)}), stage.box(300, 180)
    begin(tracker, stage, box)
    assert math.dist(tracker.track(stage.draw(box)).box.center, box.center) < 3
