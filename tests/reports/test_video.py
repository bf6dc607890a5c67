import av
import numpy as np
import pytest

from testbed.reports.thumbnails import thumbnails
from testbed.reports.video import COLOURS, VideoWriter, draw_boxes
from testbed.tracker.footage import open_footage
from testbed.tracker.types import Box


def film(path, frames, width=64, height=48):
    writer = VideoWriter(path, 10, width, height)
    for frame in range(frames):
        writer.add(np.full((height, width, 3), (5 * frame, 90, 200), np.uint8), None, None, None)
    return writer


def test_boxes_are_drawn_on_a_copy_and_wild_ones_do_no_harm():
    image = np.zeros((48, 64, 3), np.uint8)
    drawn = draw_boxes(image, Box(np.nan, 0, 1, 1), Box(10.5, 10.5, 20, 20), Box(1e30, 1e30, 1e30, 5))
    assert not image.any() and not drawn[20, 20].any()
    assert tuple(drawn[20, 10]) == COLOURS["tracked"]


def test_odd_sizes_keep_their_frames_and_colours(tmp_path):
    film(tmp_path / "a.mp4", 25, 63, 47).close()
    frames = list(open_footage(tmp_path / "a.mp4"))
    assert (len(frames), frames[0].shape) == (25, (48, 64, 3))
    assert frames[20][20, 20].tolist() == pytest.approx([100, 90, 200], abs=6)
    with av.open(str(tmp_path / "a.mp4")) as container:
        stream = container.streams.video[0]
        assert (stream.codec.name, stream.format.name, stream.frames) == ("h264", "yuv420p", 25)


def test_the_file_plays_before_it_is_closed(tmp_path):
    writer = film(tmp_path / "a.mp4", 35)
    (tmp_path / "killed.mp4").write_bytes((tmp_path / "a.mp4").read_bytes())
    writer.close()
    assert sum(1 for _ in open_footage(tmp_path / "killed.mp4")) == 33
    assert set(thumbnails(tmp_path / "killed.mp4", 10, dict.fromkeys([34, 17], (0, 0, 64, 48)))) == {17}
