"""What OSSL learns from the first image, whose box may be drawn loosely."""

from dataclasses import replace

from testbed.tracker.branches import Branches
from testbed.tracker.identity import IdentityFilter
from testbed.tracker.memory import Knowledge
from testbed.tracker.response import CALLERS_HINT, MOST_SIGHTINGS, OWN_GUESS, size_of
from testbed.tracker.settings import Settings
from testbed.tracker.sizing import Framing
from testbed.tracker.types import Box, Hint, Image

REDRAWS = 4
STILL = 0.97  # of a box's size: one that a redrawing shrinks no more than this is tight
LEAST = 0.5  # of the given size


def meet(settings: Settings, branches: Branches, image: Image, given: Box) -> tuple[Knowledge, Framing]:
    if settings.scale != "head":
        return _learn(settings, branches, image, given), Framing()
    redrawn = _redraw(branches, image, given)
    box = _tightened(branches, image, given, redrawn)
    return _learn(settings, branches, image, box), Framing.of(given, redrawn, image) if box is given else Framing()


def _learn(settings: Settings, branches: Branches, image: Image, box: Box) -> Knowledge:
    templates = branches.start(image, box)
    if not settings.semantic_weight:
        return Knowledge(templates, None, 0.0, box)
    found = branches.look(image, Hint(box, 0.0), OWN_GUESS, templates, MOST_SIGHTINGS)
    others = [each.look for each in found if each.box.iou(box) < 0.1]
    known = IdentityFilter.start(replace(found[0], box=box).look, others, settings.memory)
    return Knowledge(templates, known, settings.semantic_weight, box)


def _tightened(branches: Branches, image: Image, given: Box, redrawn: Box) -> Box:
    """The box is redrawn for as long as that closes in on something."""
    box = given
    for _ in range(REDRAWS):
        if not LEAST * size_of(given) < size_of(redrawn) < STILL * size_of(box):
            break
        box, redrawn = redrawn, _redraw(branches, image, redrawn)
    return box


def _redraw(branches: Branches, image: Image, box: Box) -> Box:
    """What the network finds in the same image, with this box as its template."""
    return branches.look(image, Hint(box, 0.0), CALLERS_HINT, branches.start(image, box))[0].box
