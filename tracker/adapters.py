"""Fit other people's tracker classes to the testbed's contract, and hold every tracker to it."""

import inspect
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.options import refuse_unknown
from testbed.tracker.types import Box, Hint, Image, Track, Tracker


def adapt(spec: str, factory: Any, options: Mapping[str, Any]) -> Tracker:
    """Call a user's class or function with `options`, and wrap the result according to its style."""
    if not callable(factory):
        raise BadInputError(f"Tracker '{spec}' is not a class or a function.")
    _check_arguments(spec, factory, options)
    with _blamed(spec, "while starting"):
        theirs = factory(**options)
    methods = {name for name in ("init", "update", "track") if callable(getattr(theirs, name, None))}
    if "init" not in methods or len(methods) < 2:
        raise BadInputError(f"Tracker '{spec}' needs the methods init(image, box) and update(image).")
    if "update" in methods and hasattr(theirs, "is_deterministic"):  # got10k's base class sets it
        return _Got10k(spec, theirs)
    if "track" in methods and "hint" in inspect.signature(theirs.track).parameters:
        return _Native(spec, theirs)
    return _Plain(spec, theirs) if "update" in methods else _Pysot(spec, theirs)


def _check_arguments(spec: str, factory: Any, options: Mapping[str, Any]) -> None:
    try:
        signature = inspect.signature(factory)
    except ValueError:  # a compiled class does not tell
        return
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        refuse_unknown(spec, options, signature.parameters)
    try:
        signature.bind(**options)
    except TypeError as error:
        raise BadInputError(
            f"Cannot make tracker '{spec}': {error}. Give it as an option, or name a function that builds the tracker."
        ) from error


class _Plain:
    """`init(image, box)` and `update(image)`, which returns a box, None, or OpenCV's pair (found, box)."""

    style = "plain"

    def __init__(self, spec: str, theirs: Any) -> None:
        self._spec, self._theirs = spec, theirs

    def _image(self, image: Image) -> Any:
        return image.copy()  # they may draw on it

    def _box(self, box: Box) -> Any:
        return box

    def init(self, image: Image, box: Box) -> None:
        self._theirs.init(self._image(image), self._box(box))

    def track(self, image: Image, hint: Hint | None = None) -> Track:
        answer = self._theirs.update(self._image(image))
        if isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[0], bool | np.bool_):
            answer = answer[1] if answer[0] else None
        return _as_track(answer)

    def describe(self) -> dict[str, str]:
        return {"name": self._spec, "style": self.style}


class _Got10k(_Plain):
    """PIL images and boxes as arrays. The toolkit passes label rows through unshifted, and so do we."""

    style = "got10k"

    def _image(self, image: Image) -> Any:
        import PIL.Image

        return PIL.Image.fromarray(image.copy())

    def _box(self, box: Box) -> Any:
        return np.array(box, dtype=float)


class _Pysot(_Plain):
    """BGR images, boxes as lists, and `track(image)`, which returns a box or {"bbox": ..., "best_score": ...}."""

    style = "pysot"

    def _image(self, image: Image) -> Any:
        return image[..., ::-1].copy()

    def _box(self, box: Box) -> Any:
        return list(box)

    def track(self, image: Image, hint: Hint | None = None) -> Track:
        answer = self._theirs.track(self._image(image))
        if not isinstance(answer, Mapping):
            return _as_track(answer)
        return _as_track(answer["bbox"], float(np.clip(float(answer.get("best_score", math.nan)), 0, 1)))


class _Native(_Plain):
    """`track(image, hint)`, which returns a `Track`."""

    style = "native"

    def track(self, image: Image, hint: Hint | None = None) -> Track:
        answer = self._theirs.track(self._image(image), hint=hint)
        if not isinstance(answer, Track):
            raise ValueError(f"track(image, hint) returned {answer!r:.80}, not a Track")
        return _as_track(answer)

    def describe(self) -> dict[str, str]:
        return {**super().describe(), **getattr(self._theirs, "describe", dict)()}


def _as_track(answer: Any, confidence: float = math.nan) -> Track:
    if isinstance(answer, Track):
        box, confidence = _as_box(answer.box), float(answer.confidence)
        if confidence < 0 or confidence > 1:
            raise ValueError(f"it returned the confidence {confidence}, which is not from 0 to 1")
        return Track(box, confidence, bool(answer.visible) and box is not None)
    box = _as_box(answer)
    return Track(box, confidence, visible=box is not None)


def _as_box(answer: Any) -> Box | None:
    """An empty box is how many trackers say that they see nothing."""
    if answer is None:
        return None
    try:
        values = np.asarray(answer, dtype=float).reshape(4)
    except (TypeError, ValueError):
        values = np.full(4, np.nan)
    if not np.isfinite(values).all() or (values[2:] < 0).any():
        raise ValueError(f"it returned {answer!r:.80}, not None or a finite box (left, top, width, height)")
    return Box(*values.tolist()) if values[2:].all() else None


class Guarded:
    """Checks what goes into a tracker, and names the tracker when it breaks."""

    def __init__(self, spec: str, inner: Tracker) -> None:
        self._spec, self._inner = spec, inner
        self._calls: int | None = None

    def init(self, image: Image, box: Box) -> None:
        _check_image(image)
        box = Box(*map(float, box))
        if not _is_proper(box):
            raise BadInputError(f"The first box must be finite with a width and height above 0, not {tuple(box)}.")
        height, width = image.shape[:2]
        if box.iou(Box(0, 0, width, height)) == 0:
            raise BadInputError(f"The first box {tuple(box)} lies outside the {width}x{height} image.")
        with _blamed(self._spec, "in init"):
            self._inner.init(image, box)
        self._calls = 0

    def track(self, image: Image, hint: Hint | None = None) -> Track:
        if self._calls is None:
            raise BadInputError(f"Call init on tracker '{self._spec}' before track.")
        _check_image(image)
        if hint is not None and not (_is_proper(hint.box) and hint.sigma_px >= 0):
            raise BadInputError(f"A hint needs a finite box with an area and a sigma_px of 0 or more, not {hint}.")
        self._calls += 1
        with _blamed(self._spec, f"on image {self._calls} after init"):
            return self._inner.track(image, hint)

    def describe(self) -> dict[str, str]:
        with _blamed(self._spec, "in describe"):
            return {str(key): str(value) for key, value in self._inner.describe().items()}


def _is_proper(box: Box) -> bool:
    return all(map(math.isfinite, box)) and box.width > 0 and box.height > 0


def _check_image(image: Image) -> None:
    if not isinstance(image, np.ndarray):
        raise BadInputError(f"An image must be a numpy array, not {type(image).__name__}.")
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or image.size == 0:
        raise BadInputError(f"An image must be uint8 height x width x RGB, not {image.dtype} {image.shape}.")


@contextmanager
def _blamed(spec: str, when: str) -> Iterator[None]:
    try:
        yield
    except (BadInputError, CouldNotFinishError):
        raise
    except (Exception, SystemExit) as error:  # research code often calls exit(), which would look like success
        raise CouldNotFinishError(f"Tracker '{spec}' failed {when}: {type(error).__name__}: {error}") from error
