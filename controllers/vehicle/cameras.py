"""Live pictures, as RGB: from a USB camera, a GStreamer pipeline such as a CSI camera's, or a network stream."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Generator
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import av
import cv2
import numpy as np

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.types import Image

MAX_SIDE_PX = 8192
CSI_FPS = 30
STREAM_TIMEOUTS_S = 20.0, 5.0  # to open it, and for each packet
STOPS_WITHIN_S = 0.5
Pictures = Generator[Image, None, None]


@dataclass(frozen=True)
class CameraMode:
    size: tuple[int, int] | None = None  # width and height, as calibrated
    fps: int | None = None


def parse_size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,5})[x*,](\d{1,5})", text.strip().lower())
    if not found or not all(16 <= int(side) <= MAX_SIDE_PX for side in found.groups()):
        raise BadInputError(f"--size should be like 1280x720, with sides from 16 to {MAX_SIDE_PX}, not '{text}'.")
    return int(found[1]), int(found[2])


def open_camera(source: str, mode: CameraMode) -> Pictures | None:
    """None if the source is a file or a folder. The camera is opened when its first picture is asked for."""
    if source.isdecimal() and len(source) > 4:
        raise BadInputError(f"{source} is not a camera's number. For a file of that name, write ./{source}.")
    if not (source.isdecimal() or source.startswith(("/dev/", "csi:", "gst:"))):
        return _stream(source) if "://" in source else None
    if not mode.size:
        raise BadInputError(
            "A camera's field of view depends on its picture size. Give --calibration, or the size that --fov-deg "
            "holds for, as in --size 1280x720."
        )
    if source.startswith("csi:"):
        return _gstreamer(_csi_pipeline(source, mode.size, mode.fps or CSI_FPS), mode.size)
    if source.startswith("gst:"):
        return _gstreamer(_words(source.removeprefix("gst:")), mode.size, mode.fps)
    return _usb(source, mode.size, mode.fps)


def _usb(source: str, size: tuple[int, int], fps: int | None) -> Pictures:
    """The driver takes the nearest mode that it has without a word, so the caller checks what comes."""
    capture = cv2.VideoCapture(int(source) if source.isdecimal() else source)
    try:
        if not capture.isOpened():
            raise CouldNotFinishError(f"Cannot open the camera {source}.")
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))  # raw, USB 2 carries 720p at only 10 Hz
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
        if fps:
            capture.set(cv2.CAP_PROP_FPS, fps)
        while (read := capture.read())[0]:
            yield np.asarray(cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB), np.uint8)
        raise CouldNotFinishError(f"The camera {source} stopped sending pictures. A CSI camera is named csi://0.")
    finally:
        capture.release()


def _csi_pipeline(source: str, size: tuple[int, int], fps: int) -> list[str]:
    """Only Argus makes a picture of a CSI sensor's raw output."""
    if not (sensor := re.fullmatch(r"csi://(\d{1,2})", source)):
        raise BadInputError(f"A CSI camera is named by its sensor's number, as in csi://0, not '{source}'.")
    mode = f"video/x-raw(memory:NVMM),width={size[0]},height={size[1]},framerate={fps}/1"
    return ["nvarguscamerasrc", f"sensor-id={sensor[1]}", "!", mode, "!", "nvvidconv", "!", "video/x-raw,format=BGRx"]


def _words(pipeline: str) -> list[str]:
    try:
        words = shlex.split(pipeline)
    except ValueError as error:
        raise BadInputError(f"Cannot read the GStreamer pipeline: {error}.") from error
    if not words or words[-1] == "!" or "appsink" in words:
        raise BadInputError("End the GStreamer pipeline with the element that gives raw video, and with no sink.")
    return words


def _gstreamer(pipeline: list[str], size: tuple[int, int], fps: int | None = None) -> Pictures:
    """In a process of its own, since the OpenCV of PyPI is built without GStreamer.

    Nothing here scales the picture, so a pipeline that cannot give the size fails.
    """
    width, height = size
    wanted = f"video/x-raw,format=BGRx,width={width},height={height}" + (f",framerate={fps}/1" if fps else "")
    with ExitStack() as parts:
        said = parts.enter_context(tempfile.TemporaryFile())
        reading, writing = os.pipe()  # not its standard output, where Argus prints
        frames = parts.enter_context(os.fdopen(reading, "rb"))
        ending = f"! queue leaky=downstream max-size-buffers=1 ! videoconvert ! {wanted} ! fdsink sync=false"
        try:
            process = subprocess.Popen(
                ["gst-launch-1.0", "--quiet", *pipeline, *ending.split(), f"fd={writing}"],
                stdin=subprocess.DEVNULL,
                stdout=said,
                stderr=said,
                pass_fds=[writing],
                start_new_session=True,  # Ctrl-C is for the flight, which hands the vehicle back first
            )
        except FileNotFoundError as error:
            raise CouldNotFinishError(
                "GStreamer is missing. Run: sudo apt install gstreamer1.0-tools gstreamer1.0-plugins-base"
            ) from error
        finally:
            os.close(writing)
        parts.callback(_stop, process)
        parts.callback(frames.close)  # first, or it would wait to write
        bgrx = np.empty((height, width, 4), np.uint8)
        while frames.readinto(bgrx.data) == bgrx.nbytes:
            yield np.asarray(cv2.cvtColor(bgrx, cv2.COLOR_BGRA2RGB), np.uint8)
        _stop(process)
        said.seek(0)
        lines = said.read().decode(errors="replace").splitlines()
        why = " ".join(line.strip() for line in lines if re.search("(?i)error|warning|reason", line))[:600]
        raise CouldNotFinishError(
            f"The GStreamer pipeline for {width}x{height}{f' at {fps} Hz' * bool(fps)} ended. {why}".strip()
        )


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Gently first: Argus keeps the camera of a client that was killed."""
    process.send_signal(signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        process.wait(STOPS_WITHIN_S)
    process.kill()
    process.wait()


def _stream(url: str) -> Pictures:
    name = re.sub(r"//.*@", "//", url)  # without the password
    options = {"rtsp_flags": "prefer_tcp"} if url.lower().startswith("rtsp") else {}
    try:
        with av.open(url, container_options=options, timeout=STREAM_TIMEOUTS_S) as container:
            if not container.streams.video:
                raise CouldNotFinishError(f"The stream {name} holds no video.")
            stream = container.streams.video[0]
            stream.codec_context.thread_type = (
                "SLICE"  # a thread for each frame would add a frame of delay for each core
            )
            for packet in container.demux(stream):
                with suppress(av.InvalidDataError):  # a radio loses packets, and the next key frame mends that
                    for frame in packet.decode():
                        yield np.ascontiguousarray(frame.to_ndarray(format="rgb24"), np.uint8)
    except av.FFmpegError as error:
        raise CouldNotFinishError(f"Cannot read the stream {name}: {error.strerror}.") from error
    raise CouldNotFinishError(f"The stream {name} stopped sending pictures.")
