"""How a real flight gets its first box. A tracker may propose one from a picture, but a person has the last word."""

import time
from pathlib import Path

import cv2

from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.tracker.labels import parse_box
from testbed.tracker.pictures import write_picture
from testbed.tracker.types import Box, Image, Seeker, Wanted

LOOKS, LOOK_S = 24, 0.05  # one image is shown to the tracker this often, as if this far apart
PATIENCE_S = 60.0


def mark(image: Image, path: Path, given: Box | None = None) -> Box:
    write_picture(path, image)
    return given or parse_box(_typed(f"The target in {path}, as LEFT,TOP,WIDTH,HEIGHT: "), "The box")


class Proposer:
    """Called with one image after another, until it gives a box. The vehicle is not steered meanwhile."""

    def __init__(self, tracker: Seeker, wanted: Wanted, path: Path, asks: bool, live: bool) -> None:
        self._tracker, self._wanted, self._path, self._asks, self._live = tracker, wanted, path, asks, live
        self._until: float | None = None
        tracker.look_for(wanted)  # so that what it cannot do shows before anything is armed

    def __call__(self, image: Image) -> Box | None:
        self._until = self._until or time.monotonic() + PATIENCE_S * self._live
        self._tracker.look_for(self._wanted)
        tracks = (self._tracker.track(image, None, LOOK_S) for _ in range(LOOKS))
        if box := next((track.box for track in tracks if track.visible), None):
            return self._confirmed(image, box)
        if time.monotonic() < self._until:
            return None
        write_picture(self._path, image)
        raise CouldNotFinishError(f"The target was not found. {self._path} is the last picture that was searched.")

    def _confirmed(self, image: Image, box: Box) -> Box:
        drawn, whole = image.copy(), [round(each) for each in box]
        cv2.rectangle(drawn, whole, (255, 0, 255), 2)
        write_picture(self._path, drawn)
        if not self._asks:
            return box
        found = ",".join(map(str, whole))
        answer = _typed(f"Found {found}, as drawn in {self._path}. Type yes to follow that, no, or another box: ")
        if "," in answer or any(map(str.isdigit, answer)):
            return parse_box(answer, "The box")
        if answer.strip().lower() not in ("y", "yes"):
            raise CouldNotFinishError("What was found was not confirmed as the target.")
        return box


def _typed(question: str) -> str:
    try:
        return input(question)
    except EOFError:
        raise BadInputError("No box was typed. Give one with --box.") from None
