"""Close-ups of single frames of a run's video, to embed in its report."""

import base64
from collections.abc import Mapping
from pathlib import Path

import av
import cv2
import numpy as np

from testbed.tracker.labels import Boxes, has_box

SIZE_PX = (320, 240)
CONTEXT = 2.5  # times the extent of the boxes


def close_up(boxes: Boxes, width: int, height: int) -> tuple[int, int, int, int]:
    """The part of the picture that shows `boxes` with their surroundings: left, top, width, height."""
    boxes = boxes[has_box(boxes)]
    if not len(boxes):
        return 0, 0, width, height
    low, high = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    picture = np.array([width, height])
    size = np.ceil(picture * np.clip((CONTEXT * (high - low) / picture).max(), 0.35, 1))
    left, top = np.clip((low + high - size) / 2, 0, picture - size)
    return int(left), int(top), int(size[0]), int(size[1])


def thumbnails(video: Path, fps: float, crops: Mapping[int, tuple[int, int, int, int]]) -> dict[int, str]:
    """A JPEG data URL for each frame that the video holds. A killed run's video lacks its last ones."""
    found: dict[int, str] = {}
    try:
        with av.open(str(video.resolve())) as container:
            for wanted, (left, top, width, height) in crops.items():
                container.seek(int((wanted + 0.5) / fps * av.time_base))
                frame = next((f for f in container.decode(video=0) if round((f.time or 0) * fps) >= wanted), None)
                crop = frame.to_ndarray(format="bgr24")[top : top + height, left : left + width] if frame else None
                if crop is not None and crop.size:
                    scale = min(SIZE_PX[0] / width, SIZE_PX[1] / height)
                    small = cv2.resize(crop, (max(1, round(width * scale)), max(1, round(height * scale))))
                    _, jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 70])
                    found[wanted] = "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()
    except av.FFmpegError:
        pass  # the report draws the boxes alone for the rest
    return found
