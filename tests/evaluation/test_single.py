from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from testbed.batch.evaluation.playing import RealTime, play
from testbed.cli.track import parse_options, track
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.footage import Frame, open_footage
from testbed.tracker.types import Box


@pytest.fixture
def frames(tmp_path, make_sequence):
    make_sequence(tmp_path / "frames", tmp_path / "truth.txt", hidden=[5])
    return tmp_path / "frames"


def test_a_row_for_every_frame_and_a_video(frames, bright, tmp_path):
    track(frames, "4,8,16,16", tmp_path / "new/boxes.txt", bright, video=tmp_path / "boxes.mp4")
    expected = np.loadtxt(tmp_path / "truth.txt", delimiter=",")
    expected[5] = np.nan
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "new/boxes.txt", delimiter=","), expected)
    assert open_footage(tmp_path / "boxes.mp4").count() == 10


def test_nothing_is_overwritten_unasked(frames, bright, tmp_path):
    with pytest.raises(BadInputError, match="--overwrite"):
        track(frames, "4,8,16,16", tmp_path / "truth.txt", bright)
    with pytest.raises(BadInputError, match="the footage itself"):
        track(frames, "4,8,16,16", frames / "000001.png", bright, overwrite=True)


def test_a_fault_keeps_the_frames_done_but_not_as_the_result(frames, bright, tmp_path):
    with pytest.raises(CouldNotFinishError, match="ZeroDivisionError"):
        track(frames, "4,8,16,16", tmp_path / "boxes.txt", bright, ["fault=raise"])
    assert not (tmp_path / "boxes.txt").exists()
    assert len((tmp_path / "boxes.txt.incomplete").read_text().splitlines()) == 3


def test_options_keep_their_types():
    assert parse_options(["a=1e3", "b=False", "c=x=y"]) == {"a": 1000, "b": False, "c": "x=y"}
    with pytest.raises(BadInputError, match="KEY=VALUE"):
        parse_options(["a"])


def test_a_tracker_is_told_the_time_since_the_last_frame_that_it_took():
    told = []
    tracker = SimpleNamespace(init=lambda *_: None, track=lambda image, dt_s: told.append(dt_s))
    list(play(tracker, [Frame(index / 10, None) for index in range(5)], Box(0, 0, 1, 1), RealTime(210, 10, 5)))
    assert told == pytest.approx([0.2, 0.2])


def test_a_detector_starts_from_a_box_or_from_a_picture(frames, bright, tmp_path):
    spots, truth = bright.replace(":Bright", ":Spots"), np.loadtxt(tmp_path / "truth.txt", delimiter=",")
    cv2.imwrite(str(picture := tmp_path / "it.png"), np.pad(np.full((40, 40), 65535, np.uint16), 4))
    track(frames, "4,8,16,16", tmp_path / "box.txt", spots, fps=10)
    track(frames, "", tmp_path / "picture.txt", spots, fps=10, picture=picture)
    from_box, from_picture = (np.loadtxt(tmp_path / name, delimiter=",") for name in ("box.txt", "picture.txt"))
    np.testing.assert_array_equal(np.delete(from_box, 5, 0), np.delete(truth, 5, 0))
    assert np.isnan(from_picture[0]).all() and (from_picture[-1] == truth[-1]).all()
    with pytest.raises(BadInputError, match="either --box"):
        track(frames, "", tmp_path / "neither.txt")
    with pytest.raises(BadInputError, match="as an image"):
        track(frames, "", tmp_path / "text.txt", picture=tmp_path / "truth.txt")
