from pathlib import Path

import numpy as np
import pytest

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Box, Hint, Track

BOX = Box(2, 3, 4, 5)
USERS = """
import numpy as np
from testbed.tracker.types import Track

class Plain:
    def __init__(self, answer="self.box"): self.answer = answer
    def init(self, image, box): self.box = box; image[:] = 0
    def update(self, image): image[:] = 0; return eval(self.answer)

class Got10k:
    is_deterministic = True
    def init(self, image, box): self.box = box
    def update(self, image): return self.box + np.array([image.convert("RGB").getpixel((0, 0))[0], 0, 0, 0])
    def track(self, img_files, box): raise AssertionError

class Pysot:
    def init(self, img, bbox): self.box = bbox
    def track(self, img): return {"bbox": [self.box[0] + int(img[0, 0, 2]), *self.box[1:]], "best_score": 0.25}

class Native:
    def init(self, image, box): pass
    def track(self, image, hint=None): return Track(hint.box, 0.5, False)

class Needy(Plain):
    def __init__(self, model): pass

class Idle: pass
"""


@pytest.fixture
def red():
    return np.full((20, 30, 3), (200, 0, 0), np.uint8)


@pytest.fixture
def started(tmp_path, red):
    (tmp_path / "users.py").write_text(USERS)

    def start(name, **options):
        tracker = make_tracker(f"{tmp_path}/users.py:{name}", options)
        tracker.init(red, BOX)
        return tracker

    return start


def test_a_plain_tracker_cannot_touch_the_callers_image(started, red):
    track = started("Plain").track(red)
    assert track.box == BOX and track.visible and (red[..., 0] == 200).all()


@pytest.mark.parametrize(
    ("answer", "box"), [("None", None), ("(0, 0, 0, 0)", None), ("False, self.box", None), ("True, self.box", BOX)]
)
def test_ways_to_answer(started, red, answer, box):
    track = started("Plain", answer=answer).track(red)
    assert track.box == box and track.visible == (box is not None)


@pytest.mark.parametrize("answer", ["1 / 0", "[np.nan] * 4", "(1, 2, 3)", "'box'", "(1, 1, -2, 2)", "exit(0)"])
def test_a_broken_tracker_is_named(started, red, answer):
    with pytest.raises(CouldNotFinishError, match=r"users\.py:Plain' failed on image 1"):
        started("Plain", answer=answer).track(red)


@pytest.mark.parametrize("name", ["Got10k", "Pysot"])
def test_each_toolkit_gets_its_own_colour_order(started, red, name):
    tracker = started(name)
    assert tracker.track(red).box == Box(202, 3, 4, 5) and tracker.describe()["style"] == name.lower()


def test_a_native_tracker_gets_the_hint(started, red):
    assert started("Native").track(red, Hint(Box(1, 1, 2, 2), 3)) == Track(Box(1, 1, 2, 2), 0.5, False)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("Plain", {"answr": "1"}, "Did you mean 'answer'"), ("Needy", {}, "model"), ("Idle", {}, "needs the methods")],
)
def test_classes_that_do_not_fit_are_explained(started, name, options, message):
    with pytest.raises(BadInputError, match=message):
        started(name, **options)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("osl", {}, "Did you mean 'ossl'"),
        ("kcf", {"sigma": 1}, "takes none"),
        ("vit", {}, "TESTBED_MODELS"),
        ("dasiamrpn", {"models": "nowhere"}, "finds no file"),
    ],
)
def test_bad_names_and_options_are_explained(monkeypatch, name, options, message):
    monkeypatch.delenv("TESTBED_MODELS", raising=False)
    with pytest.raises(BadInputError, match=message):
        make_tracker(name, options)


def test_bad_calls_are_explained(red):
    tracker = make_tracker("kcf")
    for call, message in [
        (lambda: tracker.track(red), "before track"),
        (lambda: tracker.init(red[..., 0], BOX), "uint8 height x width x RGB"),
        (lambda: tracker.init(red, Box(1, 1, 0, 4)), "above 0"),
        (lambda: tracker.init(red, Box(40, 1, 4, 4)), "outside the 30x20 image"),
    ]:
        with pytest.raises(BadInputError, match=message):
            call()


def assert_follows_twice_alike(tracker, stage):
    boxes, runs = [stage.box(200 + 2 * step, 180) for step in range(8)], []
    for _ in range(2):
        tracker.init(stage.draw(boxes[0]), boxes[0])
        runs.append([tracker.track(stage.draw(box)).box for box in boxes[1:]])
    assert runs[0] == runs[1] and runs[0][-1].iou(boxes[-1]) > 0.6


@pytest.mark.parametrize("spec", ["csrt", "kcf", f"{Path(__file__).parents[2]}/examples/my_tracker.py:TemplateTracker"])
def test_other_trackers_follow_and_restart(stage, spec):
    assert_follows_twice_alike(make_tracker(spec), stage)


def test_nanotrack_follows_and_restarts(stage, shared_data):
    assert_follows_twice_alike(make_tracker("nanotrack", {"models": str(shared_data)}), stage)
