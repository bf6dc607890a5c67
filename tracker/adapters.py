"""Fit other people's tracker classes to the testbed's contract, and hold every tracker to it."""

import inspect
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import cv2
import numpy as np

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.answers import as_track, check_convention
from testbed.tracker.detections import Reader
from testbed.tracker.opencv import OpenCvTracker
from testbed.tracker.options import refuse_unknown
from testbed.tracker.picker import Picker
from testbed.tracker.types import Box, Hint, Image, Track, Tracker, Wanted, as_seeker

# Words in the errors of code that wants its input in another form, and what to do about each.
CONVERSIONS = {
    "Can't parse 'boundingBox'": "OpenCV takes whole pixels: pass it tuple(round(value) for value in box).",
    "integer": "For whole pixels, use [round(value) for value in box].",
    "Tensor": "For a tensor, use torch.from_numpy(np.array(image)).permute(2, 0, 1).",
    "'numpy.ndarray' object has no attribute": "For a PIL image, use PIL.Image.fromarray(image).",
    "'Box' object": "For a list, use list(box).",
}


def adapt(spec: str, factory: Any, options: Mapping[str, Any]) -> Tracker:
    """Call a user's class or function with `options`, and wrap the result according to its style."""
    if not callable(factory):
        raise BadInputError(f"Tracker '{spec}' is not a class or a function.")
    if isinstance(factory, type) and factory.__module__.partition(".")[0] == "cv2":
        factory = getattr(factory, "create", None)  # OpenCV's constructors give an empty shell, which crashes
        return adapt(spec, factory, options)
    _check_arguments(spec, factory, options)
    with _blamed(spec, "while starting"):
        try:
            theirs = factory(**options)
        except cv2.error as error:
            raise BadInputError(
                f"OpenCV cannot make tracker '{spec}': {error.err}. For one with model files, use its built-in name "
                "(nanotrack, vit, dasiamrpn), or name a function that passes their paths."
            ) from error
    if isinstance(theirs, cv2.Tracker | cv2.legacy.Tracker):
        return OpenCvTracker(spec, partial(factory, **options))
    if _takes(theirs, "init", 2):
        if _takes(theirs, "update", 1) and hasattr(theirs, "is_deterministic"):  # got10k's base class sets it
            return _Got10k(spec, theirs)
        if "hint" in _parameters(theirs, "track"):
            return _Native(spec, theirs)
        if _takes(theirs, "update", 1):
            return _Plain(spec, theirs)
        if _takes(theirs, "track", 1):
            return _Pysot(spec, theirs)
    if _takes(theirs, "initialize", 2) and (_takes(theirs, "track", 1) or _takes(theirs, "track", 2)):
        return _Pytracking(spec, theirs)
    if _takes(theirs, "detect", 1):
        return _picker(spec, theirs)
    raise BadInputError(
        f"Tracker '{spec}' needs the methods init(image, box) and update(image), or as a detector detect(image). "
        "Wrap it in a class that has them; the box is (left, top, width, height) in pixels."
    )


def _picker(spec: str, theirs: Any) -> Picker:
    try:
        reader = Reader(getattr(theirs, "columns", None), getattr(theirs, "names", None))
    except (TypeError, ValueError) as error:
        raise BadInputError(f"Detector '{spec}' cannot be used: {str(error).rstrip('.')}.") from error
    return Picker(spec, lambda image: reader.read(theirs.detect(image.copy()), image))


def _parameters(theirs: Any, method: str) -> list[str]:
    try:
        return list(inspect.signature(getattr(theirs, method, None)).parameters)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return []


def _takes(theirs: Any, method: str, arguments: int) -> bool:
    try:
        inspect.signature(getattr(theirs, method, None)).bind(*[None] * arguments)  # type: ignore[arg-type]
    except TypeError:
        return False
    except ValueError:  # a compiled method does not tell
        pass
    return True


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
    """`init(image, box)` and `update(image)`."""

    style, given = "plain", "an RGB uint8 array and a tuple of four floats"

    def __init__(self, spec: str, theirs: Any) -> None:
        self._spec, self._theirs = spec, theirs
        self._first_box: Box | None = None  # until the first answer
        if hasattr(theirs, "look_for"):
            self.look_for = theirs.look_for

    def _start(self, image: Image, box: Box) -> None:
        self._theirs.init(image.copy(), box)  # they may draw on it

    def _step(self, image: Image, hint: Hint | None, dt_s: float | None) -> Any:
        return self._theirs.update(image.copy())

    def init(self, image: Image, box: Box) -> None:
        self._first_box = box
        with self._advising():
            self._start(image, box)

    def track(self, image: Image, hint: Hint | None = None, dt_s: float | None = None) -> Track:
        with self._advising():
            answer = self._step(image, hint, dt_s)
        track, first, self._first_box = as_track(answer), self._first_box, None
        if first and track.box:
            check_convention(first, track.box)
        return track

    def describe(self) -> dict[str, str]:
        return {"name": self._spec, "style": self.style}

    @contextmanager
    def _advising(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, TypeError, cv2.error) as error:
            advice = next((advice for words, advice in CONVERSIONS.items() if words in str(error)), "")
            raise _MisfitError(
                f"{type(error).__name__}: {str(error).strip()}\n"
                f"A tracker in the {self.style} style is given {self.given}. {advice}".strip()
            ) from error


class _MisfitError(Exception):
    """A tracker's own error, with what the tracker was given."""


class _Got10k(_Plain):
    """The toolkit passes PIL images, but many of its trackers replace its loop with one that passes arrays.

    Nothing on the class tells which, so one that cannot use a PIL image up to its first answer starts again on arrays.
    """

    style, given = "got10k", "an RGB PIL image, or else an RGB uint8 array, and an array of four floats"

    def __init__(self, spec: str, theirs: Any) -> None:
        super().__init__(spec, theirs)
        self._arrays = self._answered = False

    def _image(self, image: Image) -> Any:
        if self._arrays:
            return image.copy()
        import PIL.Image

        return PIL.Image.fromarray(image.copy())

    def _start(self, image: Image, box: Box) -> None:
        self._started_on = image.copy(), box
        with self._or_on_arrays():
            self._theirs.init(self._image(image), np.array(box, dtype=float))

    def _step(self, image: Image, hint: Hint | None, dt_s: float | None) -> Any:
        with self._or_on_arrays():
            answer, self._answered = self._theirs.update(self._image(image)), True
            return answer
        return self._step(image, hint, dt_s)

    @contextmanager
    def _or_on_arrays(self) -> Iterator[None]:
        try:
            yield
        except Exception as with_pil:
            if self._arrays or self._answered:
                raise
            self._arrays = True
            try:
                self._start(*self._started_on)
            except Exception as with_array:
                raise TypeError(f"on a PIL image, {with_pil!r}; on an array, {with_array!r}") from with_array


class _Pysot(_Plain):
    """`init(image, box)` and `track(image)`."""

    style, given = "pysot", "a BGR uint8 array and a list of four floats"

    def _start(self, image: Image, box: Box) -> None:
        self._theirs.init(image[..., ::-1].copy(), list(box))

    def _step(self, image: Image, hint: Hint | None, dt_s: float | None) -> Any:
        return self._theirs.track(image[..., ::-1].copy())


class _Pytracking(_Plain):
    """`initialize(image, info)` and `track(image, info)`. Its earlier releases took the box in place of `info`."""

    style, given = "pytracking", "an RGB uint8 array and {'init_bbox': a list of four floats}"

    def __init__(self, spec: str, theirs: Any) -> None:
        super().__init__(spec, theirs)
        second = "".join(_parameters(theirs, "initialize")[1:2])
        self._bare_box = any(word in second for word in ("box", "state", "rect", "region", "roi"))
        self._takes_info = _takes(theirs, "track", 2)

    def _start(self, image: Image, box: Box) -> None:
        answer = self._theirs.initialize(image.copy(), list(box) if self._bare_box else {"init_bbox": list(box)})
        self._previous = answer or {}

    def _step(self, image: Image, hint: Hint | None, dt_s: float | None) -> Any:
        info = [{"previous_output": self._previous}] if self._takes_info and not self._bare_box else []
        self._previous = self._theirs.track(image.copy(), *info)
        return self._previous


class _Native(_Plain):
    """`track(image, hint)`, which returns a `Track` and may also take `dt_s`."""

    style = "native"

    def __init__(self, spec: str, theirs: Any) -> None:
        super().__init__(spec, theirs)
        self._timed = "dt_s" in _parameters(theirs, "track")

    def _step(self, image: Image, hint: Hint | None, dt_s: float | None) -> Any:
        answer = self._theirs.track(image.copy(), hint=hint, **({"dt_s": dt_s} if self._timed else {}))
        if not isinstance(answer, Track):
            raise ValueError(f"track(image, hint) returned {answer!r:.80}, not a Track")
        return answer

    def describe(self) -> dict[str, str]:
        return {**super().describe(), **getattr(self._theirs, "describe", dict)()}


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

    def look_for(self, wanted: Wanted) -> None:
        if wanted.picture is not None:
            _check_image(wanted.picture)
        with _blamed(self._spec, "in look_for"):
            as_seeker(self._inner).look_for(wanted)
        self._calls = 0

    def track(self, image: Image, hint: Hint | None = None, dt_s: float | None = None) -> Track:
        if self._calls is None:
            raise BadInputError(f"Call init on tracker '{self._spec}' before track.")
        _check_image(image)
        if hint is not None and not (_is_proper(hint.box) and hint.sigma_px >= 0):
            raise BadInputError(f"A hint needs a finite box with an area and a sigma_px of 0 or more, not {hint}.")
        if dt_s is not None and not 0 <= dt_s < math.inf:
            raise BadInputError(f"dt_s must be a finite time of 0 or more, not {dt_s}.")
        self._calls += 1
        with _blamed(self._spec, f"on image {self._calls} after init"):
            return self._inner.track(image, hint, dt_s)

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
    except _MisfitError as error:
        raise CouldNotFinishError(f"Tracker '{spec}' failed {when}: {error}") from error
    except (Exception, SystemExit) as error:  # research code often calls exit(), which would look like success
        raise CouldNotFinishError(f"Tracker '{spec}' failed {when}: {type(error).__name__}: {error}") from error
