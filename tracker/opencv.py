"""OpenCV's trackers behind the testbed's contract."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2

from testbed.core.errors import BadInputError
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


@dataclass(frozen=True)
class ModelSettings:
    models: str  # the folder that holds the model files, directly or one folder down


@contextmanager
def one_thread() -> Iterator[None]:
    """OpenCV's thread count belongs to the whole process, so it is put back afterwards."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


class OpenCvTracker:
    """These take BGR images and whole-pixel boxes, and have no use for a hint."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self._name = name
        self._files: dict[str, Path] = {}
        if name in MODEL_FILES:
            folder = apply_options(name, ModelSettings(os.environ.get("TESTBED_MODELS", "")), options).models
            self._files = {key: _find_model(name, folder, pattern) for key, pattern in MODEL_FILES[name].items()}
        else:
            refuse_unknown(name, options, ())
        self._tracker = self._create()

    def _create(self) -> Any:
        parameters = getattr(cv2, f"{CLASSES[self._name]}_Params")()
        for key, path in self._files.items():
            setattr(parameters, key, str(path))
        try:
            return getattr(cv2, CLASSES[self._name]).create(parameters)
        except cv2.error as error:
            files = ", ".join(map(str, self._files.values()))
            raise BadInputError(f"OpenCV cannot load tracker '{self._name}' from {files}: {error}") from error

    def init(self, image: Image, box: Box) -> None:
        if not self._files:
            self._tracker = self._create()  # KCF keeps its old model through a second init
        whole = (round(box.left), round(box.top), max(round(box.width), 1), max(round(box.height), 1))
        with one_thread():
            self._tracker.init(cv2.cvtColor(image, cv2.COLOR_RGB2BGR), whole)

    def track(self, image: Image, hint: Hint | None = None) -> Track:
        with one_thread():
            found, box = self._tracker.update(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        confidence = min(max(self._tracker.getTrackingScore(), 0.0), 1.0) if self._files else math.nan
        if not found or min(box[2:]) <= 0:
            return Track(None, confidence, visible=False)
        return Track(Box(*map(float, box)), confidence, visible=True)

    def describe(self) -> dict[str, str]:
        files = {key: path.name for key, path in self._files.items()}
        return {"name": self._name, "runtime": f"OpenCV {cv2.__version__}", **files}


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
