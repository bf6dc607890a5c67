"""Single pictures as files, such as the operator's of the target."""

from pathlib import Path

import cv2
import numpy as np

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.types import Image, Wanted

SMALLEST_PX, KEPT_PX, LONGEST = 8, 400, 8  # a picture is shrunk to the second; its sides' ratio is at most the third


def read_wanted(kind: str | None, path: Path | None) -> Wanted:
    from testbed.tracker.footage import Footage  # it loads FFmpeg, which most flights never need

    if path is None:
        return Wanted(kind or "")
    (picture,) = Footage(path, (path,))
    height, width = picture.shape[:2]
    if min(width, height) < max(SMALLEST_PX, max(width, height) / LONGEST):
        raise BadInputError(
            f"{path} is {width}x{height}. A picture of the target needs {SMALLEST_PX} pixels a side, and neither side "
            f"may be over {LONGEST} times the other."
        )
    share = min(KEPT_PX / max(width, height), 1.0)
    return Wanted(kind or "", np.asarray(cv2.resize(picture, None, fx=share, fy=share, interpolation=cv2.INTER_AREA)))


def write_picture(path: Path, image: Image) -> None:
    try:
        path.write_bytes(cv2.imencode(path.suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes())
    except OSError as error:
        raise CouldNotFinishError(f"Cannot write {path}: {error.strerror}.") from error
