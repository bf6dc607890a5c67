"""OpenCV's trackers behind the testbed's contract."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.options import apply_options, refuse_unknown
from testbed.tracker.types import Box, Hint, Image, Track

CLASSES = {
    "csrt": "TrackerCSRT",
    "kcf": "TrackerKCF",
    "nanotrack": "TrackerNano",
    "vit": "TrackerVit",
    "dasiamrpn": "TrackerDaSiamRPN",
}
# OpenCV's parameter for each model file, and a pattern that matches the file's published names.
MODEL_FILES = {
    "nanotrack": {"backbone": "*nanotrack*backbone*.onnx", "neckhead": "*nanotrack*head*.onnx"},
    "vit": {"net": "*vit[tT]rack*.onnx"},
    "dasiamrpn": {
        "model": "*dasiamrpn*model*.onnx",
        "kernel_cls1": "*dasiamrpn*kernel_cls1*.onnx",
        "kernel_r1": "*dasiamrpn*kernel_r1*.onnx",
    },
}
NETWORKS = {CLASSES[name] for name in MODEL_FILES}
MOST_ELONGATED = 32  # CSRT and TLD shrink a thinner box to nothing
# These sample patches inside the box and around it. They hang on a smaller box, and fail on one past the edge.
SAMPLING, LEAST_SAMPLED_PX = ("TrackerMIL", "TrackerBoosting", "TrackerTLD"), 6


@dataclass(frozen=True)
class ModelSettings:
    models: str  # the folder that holds the model files, directly or one folder down


@contextmanager
def one_thread() -> Iterator[None]:
    """OpenCV's thread count belongs to the whole process, so it is put back afterwards.

    A change of it can crash another thread that is inside OpenCV. So a program with threads sets it before they start.
    """
    if threading.active_count() > 1:
        yield
        return
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


class OpenCvTracker:
    """These take BGR images and whole-pixel boxes, and have no use for a hint.

    A box that one cannot start on is fitted to it, and the same change is undone in every answer.
    """

    def __init__(self, name: str, create: Callable[[], Any], files: Mapping[str, Path] | None = None) -> None:
        self._name, self._create, self._files = name, create, files or {}
        self._tracker = create()
        self._learned = type(self._tracker).__name__ in NETWORKS

    def init(self, image: Image, box: Box) -> None:
        if not self._learned:
            self._tracker = self._create()  # KCF keeps its old model through a second init
        self._given = Box(round(box.left), round(box.top), max(round(box.width), 1), max(round(box.height), 1))
        self._fitted = _fitted(self._given, image, type(self._tracker).__name__ in SAMPLING)
        try:
            with one_thread():
                started = self._tracker.init(cv2.cvtColor(image, cv2.COLOR_RGB2BGR), tuple(self._fitted))
        except cv2.error as error:
            raise self._cannot_start(image) from error
        if started is False:  # the way of those in cv2.legacy
            raise self._cannot_start(image)

    def _cannot_start(self, image: Image) -> CouldNotFinishError:
        return CouldNotFinishError(
            f"Tracker '{self._name}' cannot start on the box {tuple(self._given)} in a {image.shape[1]}x"
            f"{image.shape[0]} image. Give it a box that lies well inside the picture, or choose another tracker."
        )

    def track(self, image: Image, hint: Hint | None = None, dt_s: float | None = None) -> Track:
        with one_thread():
            found, (left, top, width, height) = self._tracker.update(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        confidence = min(max(self._tracker.getTrackingScore(), 0.0), 1.0) if self._learned else math.nan
        if not (found and width > 0 and height > 0):
            return Track(None, confidence, visible=False)
        given, fitted = self._given, self._fitted
        box = Box(
            left + (given.left - fitted.left) * width / fitted.width,
            top + (given.top - fitted.top) * height / fitted.height,
            given.width * width / fitted.width,
            given.height * height / fitted.height,
        )
        return Track(box, confidence, visible=True)

    def describe(self) -> dict[str, str]:
        files = {key: path.name for key, path in self._files.items()}
        return {"name": self._name, "runtime": f"OpenCV {cv2.__version__}", **files}


def _fitted(box: Box, image: Image, sampling: bool) -> Box:
    least = max(math.ceil(max(box[2:]) / MOST_ELONGATED), LEAST_SAMPLED_PX if sampling else 2)
    spans = []
    for start, size, side in ((box.left, box.width, image.shape[1]), (box.top, box.height, image.shape[0])):
        start, end = start - max(least - size, 0) // 2, start + size + (max(least - size, 0) + 1) // 2
        if sampling:
            start, end = min(max(start, 0), side - 1 - least), max(min(end, side - 1), least)
        spans.append((start, end - start))
    (left, width), (top, height) = spans
    return Box(left, top, width, height)


def built_in(name: str, options: Mapping[str, Any]) -> OpenCvTracker:
    files: dict[str, Path] = {}
    if name in MODEL_FILES:
        folder = apply_options(name, ModelSettings(os.environ.get("TESTBED_MODELS", "")), options).models
        files = {key: _find_model(name, folder, pattern) for key, pattern in MODEL_FILES[name].items()}
    else:
        refuse_unknown(name, options, ())
    parameters = getattr(cv2, f"{CLASSES[name]}_Params")()
    for key, path in files.items():
        setattr(parameters, key, str(path))
    try:
        return OpenCvTracker(name, partial(getattr(cv2, CLASSES[name]).create, parameters), files)
    except cv2.error as error:
        listed = ", ".join(map(str, files.values()))
        raise BadInputError(f"OpenCV cannot load tracker '{name}' from {listed}: {error}") from error


def _find_model(name: str, folder: str, pattern: str) -> Path:
    if not folder:
        raise BadInputError(
            f"Tracker '{name}' needs its model files ({', '.join(MODEL_FILES[name].values())}). "
            "Name their folder in $TESTBED_MODELS or in the option 'models'."
        )
    root = Path(folder).expanduser()
    found = sorted(root.glob(pattern)) or sorted(root.glob(f"*/{pattern}"))
    if not found:
        raise BadInputError(f"Tracker '{name}' finds no file like {pattern} in {root}.")
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise BadInputError(f"Tracker '{name}' finds several files like {pattern} in {root}: {names}. Keep one.")
    return found[0]
