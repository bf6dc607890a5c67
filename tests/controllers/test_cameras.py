"""Live cameras: real GStreamer with its test source, real FFmpeg over loopback, and a stand-in for a USB camera."""

import os
import shutil
import socket
import time
from contextlib import ExitStack, closing

import av
import cv2
import numpy as np
import pytest

from testbed.controllers.vehicle.cameras import CameraMode, parse_size
from testbed.controllers.vehicle.feed import Feed
from testbed.core.errors import BadInputError, CouldNotFinishError

gstreamer = pytest.mark.skipif(not shutil.which("gst-launch-1.0"), reason="needs gstreamer1.0-tools and -plugins-base")
RED = "gst:videotestsrc is-live=true pattern=red"


def until_it_ends(feed):
    picture = None
    while True:
        picture = feed.after(picture)
        assert picture


class UsbCamera:
    """As V4L2 does, it starts at 640x480 and takes the nearest size that it has, without a word."""

    SIZES = (640, 480), (1280, 720)
    isOpened = release = lambda self: True

    def __init__(self):
        self.plugged, self.asked = True, {cv2.CAP_PROP_FRAME_WIDTH: 640}
        self.set = self.asked.__setitem__

    def read(self):
        time.sleep(0.01)
        width, height = min(self.SIZES, key=lambda size: abs(size[0] - self.asked[cv2.CAP_PROP_FRAME_WIDTH]))
        return self.plugged, np.full((height, width, 3), (255, 0, 0), np.uint8)


@pytest.fixture
def usb(monkeypatch):
    camera = UsbCamera()
    monkeypatch.setattr(cv2, "VideoCapture", {2: camera}.get)
    return camera


def test_a_usb_camera_is_set_to_its_mode_gives_rgb_and_its_end_is_an_error(usb):
    with closing(Feed("2", CameraMode((1280, 720), 60))) as feed:
        image = feed.after().image
        assert (image.shape, image[0, 0].tolist(), usb.asked[cv2.CAP_PROP_FPS]) == ((720, 1280, 3), [0, 0, 255], 60)
        usb.plugged = False
        with pytest.raises(CouldNotFinishError, match="stopped sending"):
            until_it_ends(feed)


def test_a_size_other_than_the_calibrated_one_is_refused(usb):
    with closing(Feed("2", CameraMode((1920, 1080)))) as feed, pytest.raises(BadInputError, match="are 1280x720, and"):
        feed.after()


@pytest.mark.parametrize(
    ("source", "size", "problem"),
    [
        ("2", None, "--size 1280x720"),
        ("csi://0", None, "--size 1280x720"),
        ("csi://front", (64, 48), "csi://0"),
        ("gst:videotestsrc ! appsink", (64, 48), "no sink"),
        ("gst:videotestsrc 'pattern", (64, 48), "closing quotation"),
    ],
)
def test_a_source_that_cannot_be_right_is_bad_input(source, size, problem):
    with pytest.raises(BadInputError, match=problem):
        Feed(source, CameraMode(size))


def test_sizes():
    assert parse_size("1280X720") == (1280, 720)
    for text in ("720p", "0x0", "99999x720", "1280x720x3"):
        with pytest.raises(BadInputError):
            parse_size(text)


@gstreamer
def test_a_pipeline_gives_whole_rgb_pictures_at_an_odd_size():
    with closing(Feed(RED, CameraMode((161, 121), 30))) as feed:
        image = feed.after(feed.after(feed.after())).image
    assert image.shape == (121, 161, 3)
    assert (image == (255, 0, 0)).all()


@gstreamer
@pytest.mark.parametrize(
    ("source", "problem"),
    [
        (f"{RED} num-buffers=3", "64x48 at 30 Hz ended"),
        (f"{RED} ! video/x-raw,width=32,height=24", "could not link|not-negotiated"),
        ("gst:nosuchsrc", 'no element "nosuchsrc"'),
    ],
)
def test_a_pipeline_that_fails_says_why(source, problem):
    with closing(Feed(source, CameraMode((64, 48), 30))) as feed, pytest.raises(CouldNotFinishError, match=problem):
        until_it_ends(feed)


@gstreamer
def test_a_csi_camera_is_asked_of_argus_and_is_let_go(tmp_path, monkeypatch):
    """NVIDIA's elements exist only on a Jetson, so the test source takes their place. Like Argus, it prints."""
    (program := tmp_path / "gst-launch-1.0").write_text(
        f'#!/bin/sh\necho "$$ $*" > {tmp_path}/asked\necho "GST_ARGUS: Creating output stream"\nshift 7\n'
        f'exec {shutil.which("gst-launch-1.0")} --quiet videotestsrc is-live=true pattern=blue "$@"\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with closing(Feed("csi://1", CameraMode((64, 48), 60))) as feed:
        assert (feed.after().image == (0, 0, 255)).all()
    feed._thread.join(60)
    process, asked = (tmp_path / "asked").read_text().split(maxsplit=1)
    assert "nvarguscamerasrc sensor-id=1 ! video/x-raw(memory:NVMM),width=64,height=48,framerate=60/1 !" in asked
    with pytest.raises(ProcessLookupError):
        os.kill(int(process), 0)


def test_missing_gstreamer_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with closing(Feed(RED, CameraMode((64, 48)))) as feed, pytest.raises(CouldNotFinishError, match="apt install"):
        feed.after()


def test_a_streams_decoder_holds_no_frame_back():
    """Each frame is sent only once the one before it has come out. FLV needs no next frame to tell where one ends."""
    with ExitStack() as parts:
        server = parts.enter_context(socket.create_server(("127.0.0.1", 0)))
        server.settimeout(60)
        feed = parts.enter_context(closing(Feed(f"tcp://127.0.0.1:{server.getsockname()[1]}")))
        with (
            server.accept()[0] as peer,
            peer.makefile("wb", buffering=0) as wire,
            av.open(wire, "w", "flv", options={"flush_packets": "1"}) as container,
        ):
            stream, picture = container.add_stream("libx264", 10, {"tune": "zerolatency"}, width=64, height=48), None
            for level in range(20, 200):
                frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), level, np.uint8), "rgb24")
                container.mux(stream.encode(frame))
                while level > 150 and feed.count < level - 19:  # FFmpeg has studied the stream by then
                    picture = feed.after(picture)
            assert feed.after().image.mean() == pytest.approx(199, abs=3)
        with pytest.raises(CouldNotFinishError, match="stream"):
            until_it_ends(feed)


def test_a_streams_password_stays_out_of_the_message():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        feed = Feed(f"rtsp://me:secret@127.0.0.1:{unused.getsockname()[1]}/a")
        with closing(feed), pytest.raises(CouldNotFinishError, match=r"stream rtsp://127\.0\.0\.1.*refused"):
            feed.after()
