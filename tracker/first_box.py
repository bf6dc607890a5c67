"""What OSSL learns from the first image, whose box may be drawn loosely."""

from dataclasses import replace

from testbed.tracker.branches import Branches
from testbed.tracker.identity import IdentityFilter
from testbed.tracker.memory import Knowledge
from testbed.tracker.response import CALLERS_HINT, MOST_SIGHTINGS, OWN_GUESS, size_of
from testbed.tracker.settings import Settings
from testbed.tracker.types import Box, Hint, Image

REDRAWS = 4
STILL, LOOSE = 0.97, 0.8  # sizes as shares of the given box's: after one redrawing, and after all


def meet(settings: Settings, branches: Branches, image: Image, box: Box) -> Knowledge:
    box = _tightened(branches, image, box) if settings.scale == "head" else box
    templates = branches.start(image, box)
    if not settings.semantic_weight:
        return Knowledge(templates, None, 0.0, box)
    found = branches.look(image, Hint(box, 0.0), OWN_GUESS, templates, MOST_SIGHTINGS)
    others = [each.look for each in found if each.box.iou(box) < 0.1]
    known = IdentityFilter.start(replace(found[0], box=box).look, others, settings.memory)
    return Knowledge(templates, known, settings.semantic_weight, box)


def _tightened(branches: Branches, image: Image, given: Box) -> Box:
    """Lets the network redraw the box from its own template. A good box wanders a little, and a loose one closes in."""
    box = given
    for _ in range(REDRAWS):
        box = branches.look(image, Hint(box, 0.0), CALLERS_HINT, branches.start(image, box))[0].box
        if not 0.4 < size_of(box) / size_of(given) < STILL:
            return given
    closed_in = size_of(box) < LOOSE * size_of(given) and box.width < 0.9 * given.width
    return box if closed_in and box.height < 0.9 * given.height else given
