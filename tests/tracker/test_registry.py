import ctypes
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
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

class ArrayGot10k(Got10k):
    def init(self, image, box): self.size, self.box = image.shape[:2], box
    def update(self, image): return self.box + np.array([image[0, 0, 0], 0, 0, 0])

class LateArrayGot10k(ArrayGot10k):
    def init(self, image, box): self.box = box

class Pytracking:
    def initialize(self, image, info): self.box = info["init_bbox"]
    def track(self, image, info):
        assert "previous_output" in info
        return {"target_bbox": [self.box[0] + int(image[0, 0, 0]), *self.box[1:]]}

class EarlyPytracking(Pytracking):
    def initialize(self, image, state): self.box = state
    def track(self, image): return [self.box[0] + int(image[0, 0, 0]), *self.box[1:]]

class PysotWithHelper(Pysot):
    def update(self, position, size): raise AssertionError

class Timed(Native):
    def track(self, image, hint=None, dt_s=None): return Track(None, dt_s, False)

class Wrapper(Plain):
    def init(self, image, box): import cv2; cv2.TrackerKCF_create().init(image, box)

class Tensor:
    def __init__(self, values): self.tolist = lambda: values
    def __array__(self, *_, **__): raise RuntimeError("it requires grad")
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
    ("answer", "box"),
    [(answer, None) for answer in ("None", "(0, 0, 0, 0)", "False, self.box", "0, self.box", "[-1] * 4", "[]")]
    + [("self.box, False", None), ("None, 0.1", None), ("{'box': self.box, 'found': False}", None)]
    + [(answer, BOX) for answer in ("True, self.box", "[1, self.box]", "self.box, 0.9", "{'bbox': self.box}")]
    + [("Tensor([[2, 3, 4, 5]])", BOX), ("[Tensor(v) for v in self.box]", BOX), ("np.int32(self.box)", BOX)],
)
def test_ways_to_answer(started, red, answer, box):
    track = started("Plain", answer=answer).track(red)
    assert track.box == box and track.visible == (box is not None)


@pytest.mark.parametrize("answer", ["1 / 0", "[np.nan] * 4", "(1, 2, 3)", "'box'", "(1, 1, -2, 2)", "exit(0)"])
def test_a_broken_tracker_is_named(started, red, answer):
    with pytest.raises(CouldNotFinishError, match=r"users\.py:Plain' failed on image 1"):
        started("Plain", answer=answer).track(red)


@pytest.mark.parametrize(
    "name", ["Got10k", "ArrayGot10k", "LateArrayGot10k", "Pysot", "PysotWithHelper", "Pytracking", "EarlyPytracking"]
)
def test_each_toolkit_gets_its_own_images(started, red, name):
    tracker = started(name)
    assert tracker.track(red).box == Box(202, 3, 4, 5) and tracker.describe()["style"] in name.lower()


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        ("(2, 3, 6, 8)", "looks like corners"),
        ("(14, 15.5, 4, 5)", "a centre and a size"),
        ("(0.1, 0.2, 0.1, 0.2)", "fractions"),
        ("(2, 3), (6, 8)", "corners, or a centre"),
        ("{'rect': self.box}", "under 'bbox'"),
        ("image.convert('L')", "PIL.Image.fromarray"),
    ],
)
def test_errors_say_what_to_convert(tmp_path, started, red, answer, advice):
    tracker = started("Plain", answer=answer.replace("2, 3, 6, 8", "12, 13, 16, 18"))
    tracker.init(red, Box(12, 13, 4, 5))
    with pytest.raises(CouldNotFinishError, match=advice):
        tracker.track(red)


def test_a_wrapper_around_opencv_is_told_to_round(started):
    with pytest.raises(CouldNotFinishError, match="whole pixels"):
        started("Wrapper")


def test_the_time_between_images_reaches_a_tracker_that_asks(started, red):
    assert started("Timed").track(red, dt_s=0.25).confidence == 0.25
    with pytest.raises(BadInputError, match="dt_s"):
        started("Timed").track(red, dt_s=-1)


@pytest.mark.parametrize(
    "spec", ["cv2:TrackerMIL_create", "cv2:TrackerKCF", "cv2:TrackerCSRT.create", "cv2:legacy.TrackerMedianFlow_create"]
)
def test_any_opencv_tracker_plugs_in(stage, spec):
    ctypes.CDLL(None).srand(1)  # MIL draws from C's generator, which earlier tests have moved on
    tracker, boxes = make_tracker(spec), [stage.box(200.4 + 2 * step, 180) for step in range(6)]
    tracker.init(stage.draw(boxes[0]), boxes[0])
    assert [tracker.track(stage.draw(box)) for box in boxes[1:]][-1].box.iou(boxes[-1]) > 0.7


@pytest.mark.parametrize("spec", ["ossl", "csrt"])
def test_opencvs_pool_is_not_rebuilt_under_another_thread(stage, spec, monkeypatch):
    """That would crash a camera's thread, if it were converting a picture just then."""
    tracker, box, counts = make_tracker(spec), stage.box(200, 180), []
    monkeypatch.setattr(cv2, "setNumThreads", counts.append)
    with ThreadPoolExecutor(1) as other:
        other.submit(tracker.init, stage.draw(box), box).result()
        assert tracker.track(stage.draw(box)).box.iou(box) > 0.7
    assert not counts


@pytest.mark.parametrize("spec", ["csrt", "cv2:TrackerMIL_create"])
@pytest.mark.parametrize("box", [Box(20, 30, 150, 3), Box(20, 30, 3, 150), Box(50, 50, 1, 1), Box(-9, 340, 40, 40)])
def test_opencv_starts_on_awkward_boxes(stage, spec, box):
    tracker, image = make_tracker(spec), stage.draw(box)
    tracker.init(image, box)
    found = tracker.track(image).box
    assert found[2:] == pytest.approx(box[2:], rel=0.1) and np.allclose(
        found[:2], box[:2], atol=4 + np.divide(box[2:], 5)
    )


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
        ("cv2:TrackerNano_create", {}, "use its built-in name"),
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


@pytest.mark.parametrize("name", ["nanotrack", "vit"])
def test_networks_follow_and_restart(stage, shared_data, name):
    assert_follows_twice_alike(make_tracker(name, {"models": str(shared_data)}), stage)
