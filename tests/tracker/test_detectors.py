"""Detectors as people write them, and how the target is picked and kept among their boxes."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.adapters import Guarded, adapt
from testbed.tracker.detections import Reader
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Box, Wanted

IMAGE = np.zeros((480, 640, 3), np.uint8)
BOXES = [Box(100, 200, 40, 20), Box(300, 50, 30, 60)]
CORNERS, SCORES = np.array([[100.0, 200, 140, 220], [300, 50, 330, 110]]), np.array([0.75, 0.5])
XYXY = "x1 y1 x2 y2"
AS_ARRAYS = SimpleNamespace(xyxy=CORNERS, conf=SCORES, cls=np.array([2.0, 0.0]), id=None)
SPELLED = [dict(zip(("xmin", "ymin", "xmax", "ymax"), row, strict=True)) for row in CORNERS]


@pytest.mark.parametrize(
    ("columns", "answer"),
    [
        ("left top width height", [tuple(box) for box in BOXES]),
        ("left, top, w, h", tuple(tuple(box) for box in BOXES)),
        (None, BOXES),
        (XYXY.split(), CORNERS),
        (XYXY, list(CORNERS.astype(np.int32))),
        ("y1 x1 y2 x2", CORNERS[:, [1, 0, 3, 2]]),
        ("cx cy width height", [(*box.center, *box[2:]) for box in BOXES]),
        (f"{XYXY} score", np.c_[CORNERS, SCORES].astype(np.float32)),
        (f"{XYXY} conf cls", np.c_[CORNERS, SCORES, (2, 0)][None]),
        (f"{XYXY} id", [np.vstack([np.c_[CORNERS, (7, 8)], np.zeros(5)])]),
        (f"{XYXY} score class", [(row, score, "car") for row, score in zip(CORNERS, SCORES, strict=True)]),
        (f"{XYXY} _", (CORNERS, np.array([[3.5], [1.2]]))),
        (f"class score {XYXY}", ([2, 0], SCORES, CORNERS)),
        (XYXY, [{"boxes": CORNERS, "scores": SCORES, "labels": [2, 0]}]),
        (XYXY, ({"bbox": row, "confidence": 0.5} for row in CORNERS)),
        (None, [{"score": 0.9, "label": "car", "box": box} for box in SPELLED]),
        (None, pd.DataFrame(SPELLED).assign(confidence=SCORES, name="car")),
        (None, AS_ARRAYS),
        (None, [SimpleNamespace(boxes=AS_ARRAYS)]),
    ],
)
def test_every_form_gives_the_same_boxes(columns, answer):
    assert [each.box for each in Reader(columns).read(answer, IMAGE)] == BOXES


@pytest.mark.parametrize("answer", [None, [], (), ((), ()), np.empty((0, 5)), np.empty((1, 0, 5)), {"boxes": []}, {}])
def test_nothing_may_be_said_in_many_ways(answer):
    assert Reader(f"{XYXY} score").read(answer, IMAGE) == []


@pytest.mark.parametrize("answer", [CORNERS[0], CORNERS[:1], [CORNERS[0]], tuple(CORNERS[0]), SPELLED[:1], BOXES[0]])
def test_and_so_may_one_box(answer):
    assert [each.box for each in Reader(XYXY).read(answer, IMAGE)] == BOXES[:1]


def test_scores_classes_and_ids_are_read():
    found = Reader(f"{XYXY} id score class", ["Person"]).read(np.c_[CORNERS, (7, -1), SCORES, (2, 0)], IMAGE)
    assert [(each.id, each.score, each.label) for each in found] == [(7, 0.75, 2), (None, 0.5, "person")]


@pytest.mark.parametrize(
    ("columns", "answer", "words"),
    [
        (None, CORNERS, "could be corners"),
        (None, [{"bbox": [1, 2, 30, 40]}], "could be corners"),
        (None, [{"x": 1, "y": 2, "w": 30, "h": 40}], "a corner or the centre"),
        ("x y w h", [], "a corner or the centre"),
        ("left top x2 y2", [], "columns need"),
        (f"{XYXY} scor", [], "score"),
        (XYXY, np.c_[CORNERS, SCORES], "5 values"),
        (XYXY, BOXES[0][:], "If the last two are a size"),
        ("left top width height", [[400, 300, 440, 320]], "looks like corners"),
        (XYXY, CORNERS / 640, "fractions"),
        (f"{XYXY} score", np.c_[CORNERS, (75, 50)], "not from 0 to 1"),
        (f"{XYXY} class", np.c_[CORNERS, SCORES], "order of the columns"),
        (f"{XYXY} score", (CORNERS, SCORES[:1]), "equally many"),
        (XYXY, CORNERS * np.nan, "finite"),
        (XYXY, np.ones((8400, 4)), "the limit is 1000"),
        (XYXY, "car", "not a list of boxes"),
    ],
)
def test_what_is_ambiguous_is_refused_by_name(columns, answer, words):
    with pytest.raises(ValueError, match=words):
        Reader(columns).read(answer, IMAGE)


def detector(columns="left top width height"):
    """A tracker, and the list that its detector returns."""
    rows = []
    theirs = SimpleNamespace(columns=columns, detect=lambda image: rows)
    return Guarded("theirs", adapt("theirs", lambda: theirs, {})), rows


@pytest.mark.parametrize("ids", ["none", "swapped"])
def test_the_target_is_kept_while_its_twin_crosses(stage, ids):
    tracker, rows = detector("left top width height id")
    for frame in range(60):
        target, twin = stage.box(200 + 4 * frame, 180), stage.box(440 - 4 * frame, 192)
        names = (None, None) if ids == "none" else (1, 2) if frame < 40 else (2, 1)
        rows[:] = [
            (*twin, names[1]),
            (*stage.box(97 * frame % 600, 60), None),
            *[(*target, names[0])] * (frame % 7 != 3),
        ]
        if not frame:
            tracker.init(stage.draw(target, twin), target)
            continue
        track = tracker.track(stage.draw(target, twin))
        assert (track.box == target and track.visible) if frame % 7 != 3 else not track.visible


def test_a_hidden_target_is_waited_for_and_not_traded_for_a_neighbour_or_a_stranger(stage):
    tracker, rows = detector()
    target, twin, stranger = stage.box(300, 180), stage.box(300, 140), stage.box(310, 215)
    rows[:] = target, twin
    tracker.init(stage.draw(target, twin), target)
    for frame in range(70):
        red, blue = ([twin], [stranger]) if 10 <= frame < 60 else ([twin, target], [])
        rows[:] = red + blue
        track = tracker.track(stage.draw(*red, blue=blue))
        assert not track.visible or track.box == target
    assert track.visible


def picture_of(stage, blue):
    box = stage.box(320, 180, 3)
    return stage.draw(*[box] * (not blue), blue=[box] * blue)[135:225, 245:395, :]


@pytest.mark.parametrize("name", ["ossl", "detector"])
@pytest.mark.parametrize("blue", [False, True])
def test_the_picture_says_which_one_it_is(stage, name, blue):
    tracker, rows = detector() if name == "detector" else (make_tracker(name), [])
    tracker.look_for(Wanted("car", picture_of(stage, blue), Box.around(320, 180, 34, 34)))
    wanted, other = stage.box(420, 200), stage.box(300, 170)
    rows[:] = [other]
    alone = stage.draw(*[other] * blue, blue=[other] * (not blue))
    assert not any(tracker.track(alone, dt_s=0.1).visible for _ in range(14))
    rows[:] = other, wanted
    image = stage.draw(other if blue else wanted, blue=[wanted if blue else other])
    tracks = [tracker.track(image, dt_s=0.1) for _ in range(22)]
    assert tracks[-1].visible and all(track.box.iou(wanted) > 0.6 for track in tracks if track.visible)


def test_the_kind_alone_picks_a_class_but_only_one_that_has_a_name(stage):
    tracker, rows = detector("left top width height score class")
    tracker.look_for(Wanted("person"))
    rows[:] = (*BOXES[0], 0.99, "car"), (*BOXES[1], 0.7, "pedestrian")
    assert [tracker.track(stage.draw(), dt_s=0.2) for _ in range(8)][-1].box == BOXES[1]
    tracker.look_for(Wanted("person"))
    rows[:] = [(*BOXES[0], 0.9, 0)]
    with pytest.raises(BadInputError, match="names = "):
        tracker.track(stage.draw())


def test_faults_name_the_tracker(stage):
    with pytest.raises(BadInputError, match="Detector 'theirs' cannot be used"):
        detector("x y w h")
    tracker, rows = detector(None)
    rows.append((1, 2, 30, 40))
    with pytest.raises(CouldNotFinishError, match=r"'theirs' failed in init.*columns ="):
        tracker.init(stage.draw(), BOXES[0])
    with pytest.raises(BadInputError, match="'kcf' needs a first box"):
        make_tracker("kcf", searching=True)
    with pytest.raises(BadInputError, match="needs a picture"):
        make_tracker("ossl").look_for(Wanted("car"))
