"""Writes frames and labels in the layout of a GOT-10k split."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.rows import ATTRIBUTES
from testbed.sensors.capture import Frame

JPEG_QUALITY = 95
COVER_EDGES = (0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 0.9999)  # GOT-10k's levels 0 to 8 of the visible share


def open_split(split: Path) -> None:
    if split.exists() and not (split.is_dir() and ((split / "protocol.txt").exists() or not any(split.iterdir()))):
        raise BadInputError(f"{split} holds something other than an export. Choose a new or empty folder.")
    split.mkdir(parents=True, exist_ok=True)
    (split / "protocol.txt").write_text("visible\n", encoding="utf-8")


def claim(split: Path, name: str) -> Path:
    """A new sequence folder. A split may gain sequences, but nothing in it is replaced."""
    if (split / name).exists():
        raise BadInputError(f"{split / name} exists already. Choose another folder or seed.")
    (split / name).mkdir()
    return split / name


def write_sequence(folder: Path, frames: Iterable[Frame], body: str, fps: float) -> None:
    """The sequence joins `list.txt` only once it is whole."""
    boxes, shares, flags = [], [], []
    for number, frame in enumerate((frame for frame in frames if not frame.dropped), 1):
        assert frame.image is not None
        picture = cv2.cvtColor(frame.image, cv2.COLOR_RGB2BGR)
        encoded, data = cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))
        if not encoded:
            raise CouldNotFinishError(f"Could not encode frame {number} of {folder}")
        (folder / f"{number:08d}.jpg").write_bytes(data.tobytes())
        boxes.append(frame.shown.box or (0, 0, 0, 0))
        shares.append(frame.shown.visible_share)
        flags.append([frame.attributes[name] for name in ATTRIBUTES])
    height, width = picture.shape[:2]
    box, cover = np.array(boxes), np.searchsorted(COVER_EDGES, shares)
    cut = (box[:, :2] <= 0).any(1) | (box[:, :2] + box[:, 2:] >= (width, height)).any(1)
    np.savetxt(folder / "groundtruth.txt", box, "%.3f", ",")
    np.savetxt(folder / "visible.txt", shares, "%.4f")
    np.savetxt(folder / "attributes.csv", flags, "%d", ",", header=",".join(ATTRIBUTES), comments="")
    for name, values in (("absence", cover == 0), ("cover", cover), ("cut_by_image", cut)):
        np.savetxt(folder / f"{name}.label", values, "%d")
    meta = f"[METAINFO]\nobject_class: {body}\nanno_fps: {fps:g}Hz\nresolution: ({width}, {height})\n"
    (folder / "meta_info.ini").write_text(meta, encoding="utf-8")
    with (folder.parent / "list.txt").open("a", encoding="utf-8") as listing:
        listing.write(folder.name + "\n")
