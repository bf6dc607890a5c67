import numpy as np
import pytest

from testbed.tracker.registry import make_tracker
from testbed.tracker.sizing import TIGHTEST, Framing, UsualSize
from testbed.tracker.types import Box

IMAGE = np.zeros((360, 640, 3), np.uint8)


@pytest.fixture(scope="module")
def ossl():
    return make_tracker("ossl")


@pytest.mark.parametrize("slack", [1.25, 1.5])
def test_a_loose_first_box_is_tightened(ossl, stage, slack):
    box = stage.box(300, 180)
    ossl.init(stage.draw(box), stage.box(300, 180, slack))
    assert [ossl.track(stage.draw(box)) for _ in range(10)][-1].box.iou(box) > 0.75


def test_a_first_box_that_the_edge_cuts_grows_whole(ossl, stage):
    boxes = [stage.box(2 + 3 * step, 180) for step in range(40)]
    ossl.init(stage.draw(boxes[0]), Box(0, boxes[0].top, 24, 26))
    assert [ossl.track(stage.draw(box)) for box in boxes[1:]][-1].box.iou(boxes[-1]) > 0.8


def test_a_target_that_stays_at_the_edge_does_not_grow(ossl, stage):
    box = stage.box(22, 180)
    ossl.init(stage.draw(box), box)
    assert min(ossl.track(stage.draw(box), None, 0.1).box.iou(box) for _ in range(40)) > 0.7


@pytest.mark.parametrize(
    ("given", "redrawn", "shares"),
    [
        (Box(100, 100, 20, 60), Box(95, 100, 30, 61), (TIGHTEST, 1)),
        (Box(100, 100, 40, 60), Box(105, 105, 30, 50), (1, 1)),
        (Box(0, 100, 20, 60), Box(0, 100, 30, 60), (1, 1)),
    ],
)
def test_only_a_tight_side_that_is_not_cut_sets_the_framing(given, redrawn, shares):
    framing = Framing.of(given, redrawn, IMAGE)
    assert (framing.across, framing.down) == shares
    assert framing.for_network(framing.for_user(redrawn)) == pytest.approx(redrawn)


@pytest.mark.parametrize("fps", [10, 60])
def test_a_new_size_is_doubted_until_it_has_lasted(fps):
    size, half = UsualSize(Box(100, 100, 40, 40), IMAGE), Box(100, 100, 20, 20)
    widths = []
    for _ in range(12 * fps):
        size.note(half, IMAGE, 1 / fps)
        widths.append(size.temper(half).width)
    assert widths[3 * fps] == pytest.approx(22.7, abs=0.1) and widths[-1] == pytest.approx(20, abs=0.2)


def test_a_sliver_at_the_edge_is_a_target_that_leaves():
    size = UsualSize(Box(100, 100, 40, 40), IMAGE)
    assert size.leaving(Box(620, 100, 20, 40), IMAGE)
    assert not size.leaving(Box(600, 100, 40, 40), IMAGE) and not size.leaving(Box(300, 100, 20, 40), IMAGE)
