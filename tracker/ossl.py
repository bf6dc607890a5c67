"""OSSL: a Siamese network finds things like the target, and a filter that is learnt while tracking says which it is."""

from dataclasses import asdict

from testbed.core.errors import BadInputError
from testbed.tracker.branches import Branches
from testbed.tracker.expectation import within
from testbed.tracker.opencv import one_thread
from testbed.tracker.paper import PapersPursuit
from testbed.tracker.pursuit import Pursuit
from testbed.tracker.scanning import Scan
from testbed.tracker.settings import VARIANTS, Settings
from testbed.tracker.types import USUAL_PERIOD_S, Box, Hint, Image, Track, Wanted

LONGEST_STEP_S = 60.0  # after this long nothing is known of where things are


class Ossl:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._branches = Branches(settings)
        self._scan: Scan | None = None

    def describe(self) -> dict[str, str]:
        usual = asdict(VARIANTS[self._settings.variant])
        changed = {name: str(value) for name, value in asdict(self._settings).items() if value != usual[name]}
        runtime = self._branches.runtime.description
        return {"name": "ossl", "variant": self._settings.variant, **changed, "runtime": runtime}

    def look_for(self, wanted: Wanted) -> None:
        if not self._settings.similarity == self._settings.scale == "head":
            raise BadInputError("OSSL starts from a picture only with its head for both `similarity` and `scale`.")
        with one_thread():
            self._scan = Scan(self._branches, wanted)

    def init(self, image: Image, box: Box) -> None:
        self._scan = None
        kind = Pursuit if self._settings.occlusion == "search" else PapersPursuit
        with one_thread():
            self._pursuit = kind(self._settings, self._branches, image, within(box, image))

    def track(self, image: Image, hint: Hint | None = None, dt_s: float | None = None) -> Track:
        dt_s = USUAL_PERIOD_S if dt_s is None else min(dt_s, LONGEST_STEP_S)
        with one_thread():
            if not self._scan:
                return self._pursuit.step(image, hint, dt_s)
            track = self._scan.step(image, dt_s)
        if track.box:
            self.init(image, track.box)
        return track
