"""Trackers that are OSSL for a while, and then go wrong without saying so. Name one as `FILE:Frozen`."""

import numpy as np

from testbed.tracker.registry import make_tracker


class Frozen:
    """The box stays where it was, but for a tracker's usual jitter, which would otherwise give it away."""

    def __init__(self, after_s=8.0, fps=15.0, seed=0, jitter_px=0.5):
        self._inner, self._rng, self._jitter_px = make_tracker("ossl"), np.random.default_rng(seed), jitter_px
        self._frames, self._fps, self._after_s = 0, fps, after_s

    def init(self, image, box):
        self._inner.init(image, box)
        self._box = np.array(box)

    def update(self, image):
        self._frames += 1
        if (wrong_s := self._frames / self._fps - self._after_s) < 0:
            self._box = np.array(self._inner.track(image).box or self._box)
            return tuple(self._box)
        height, width = image.shape[:2]
        corner = self._box[:2] + self.offset(wrong_s) * width + self._rng.normal(0, self._jitter_px, 2)
        return (*np.clip(corner, 0, (width, height) - self._box[2:]), *self._box[2:])

    def offset(self, wrong_s):
        """From where the box was, in widths of the picture."""
        return np.zeros(2)


class Creeping(Frozen):
    """It drifts towards the horizon, and a little to one side, at 0.5 to 3% of the picture's width a second."""

    def init(self, image, box):
        super().init(image, box)
        self._rate = self._rng.uniform(0.005, 0.03) * np.array((self._rng.uniform(-0.5, 0.5), -1))

    def offset(self, wrong_s):
        return self._rate * wrong_s


class Jumping(Frozen):
    """It lands anywhere within a quarter of the picture's width, and stays for 0.2 to 2 s each time."""

    _until_s = 0.0

    def offset(self, wrong_s):
        if wrong_s >= self._until_s:
            self._until_s, self._offset = wrong_s + self._rng.uniform(0.2, 2), self._rng.uniform(-0.25, 0.25, 2)
        return self._offset
