"""Where the target should be in a new image, from the caller's hint or from its own course."""

import math
from dataclasses import dataclass

from testbed.tracker.motion import CameraMotion, Course, Shift, moved_to, place_of
from testbed.tracker.response import CALLERS_HINT, OWN_GUESS, size_of
from testbed.tracker.sizing import UsualSize
from testbed.tracker.types import Box, Hint, Image

SMALLEST_PX = 3.0
HINT_DRIFT = 0.6  # target sizes a second: the least by which a coasting hint grows uncertain
OWN_DRIFT = 2.0  # and the same for our own guess
PICTURE_DRIFT = 0.03  # of the picture's width a second, for the camera's motion that is measured wrongly
ROAMING = 2.0  # times the reach, about the exits of a hidden target
SETTLES_S = 1.5  # a camera that follows the target keeps it from straying for longer
PER_DISTANCE, UNLIKELY, MOST_COST = 2.5, 1.2, 4.0  # log-odds


@dataclass(frozen=True)
class Reach:
    """Where the target may have got to."""

    places: tuple[complex, ...]
    radius_px: float  # from them, where it probably is
    widest_px: float  # and where it could be

    @classmethod
    def of(cls, course: Course, size_px: float, image: Image) -> "Reach":
        rows, columns = image.shape[:2]
        guesses = course.in_picture, course.over_ground, course.stopped
        places = tuple(complex(min(max(each.real, 0), columns), min(max(each.imag, 0), rows)) for each in guesses)
        rate = OWN_DRIFT * size_px + PICTURE_DRIFT * columns + 0.3 * abs(course.velocity)
        unseen_s = course.unseen_s
        return cls(places, size_px + rate * min(unseen_s, SETTLES_S), size_px + rate * unseen_s)

    def cost(self, box: Box) -> float:
        """The log-odds against the target being there."""
        distance = min(abs(place_of(box) - place) for place in self.places)
        probable, possible = (
            PER_DISTANCE * math.log1p((distance / px) ** 2) for px in (self.radius_px, self.widest_px)
        )
        return min(probable, possible + UNLIKELY, MOST_COST)


class Expectation:
    """`advance` sets `hint` and `trust` for a new image. Then `seen` or `missed` says what came of it."""

    def __init__(self, image: Image, box: Box, motion: bool) -> None:
        self._camera = CameraMotion(image) if motion else None
        self._unmeasured = 0  # images
        self._overruled = False
        self.course = Course(place_of(box))
        self.box = box  # where the target was last seen
        self.size = UsualSize(box, image)
        self.unseen_s = 0.0  # up to the image before this one

    def advance(self, image: Image, hint: Hint | None, dt_s: float) -> Shift:
        """Gives the shift of the picture that is assumed until `measure` corrects it."""
        shift = self._camera.assume(dt_s) if self._camera else Shift()
        self.course.advance(shift, dt_s)
        self._unmeasured += 1
        if hint and self._overruled:
            self._overruled = abs(place_of(hint.box) - self.course.in_picture) > size_of(self.box) and self.unseen_s < 1
        if hint and not self._overruled:
            # The caller's size comes from our own earlier boxes, so it is news only once the target has been unseen.
            box = within(moved_to(hint.box if self.unseen_s else self.box, place_of(hint.box)), image)
            sigma_px = max(min(hint.sigma_px, sum(image.shape)), HINT_DRIFT * self.unseen_s * size_of(box))
            self.hint, self.trust = Hint(box, sigma_px, hint.exits), CALLERS_HINT
        else:
            box = within(moved_to(self.box, self.course.in_picture) if self._camera else self.box, image)
            self.hint, self.trust = Hint(box, OWN_DRIFT * size_of(box) * self.unseen_s), OWN_GUESS
        return shift

    def measure(self, image: Image, every: int) -> Shift | None:
        """Measures the camera's motion, unless that was done within the last `every` images."""
        if not self._camera or self._unmeasured < every:
            return None
        shift, self._unmeasured = self._camera.measure(image, place_of(self.hint.box)), 0
        self.course.advance(shift, 0.0)
        return shift

    def reach(self, image: Image) -> Reach:
        if self.trust is CALLERS_HINT:
            radius_px = (2 * size_of(self.hint.box) + self.hint.sigma_px) * (ROAMING if self.hint.exits else 1)
            return Reach(
                tuple(complex(*each) for each in self.hint.exits) or (place_of(self.hint.box),), radius_px, radius_px
            )
        return Reach.of(self.course, size_of(self.box), image)

    def seen(self, image: Image, box: Box, followed: bool) -> None:
        self.size.note(box, image, self.course.unseen_s)
        self.course.correct(place_of(box), followed and self._camera is not None)
        self.box, self.unseen_s = box, 0.0

    def missed(self) -> None:
        self.unseen_s = self.course.unseen_s

    def overrule(self) -> None:
        """The caller's hints follow a wrong choice, so they are set aside until they agree with our course again."""
        self._overruled = True


def within(box: Box, image: Image) -> Box:
    """Centred in the image and no larger than it."""
    rows, columns = image.shape[:2]
    x, y = box.center
    width, height = max(min(box.width, columns), SMALLEST_PX), max(min(box.height, rows), SMALLEST_PX)
    return Box.around(min(max(x, 0), columns), min(max(y, 0), rows), width, height)
