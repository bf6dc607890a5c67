"""Scores that count delay: each frame's truth against the newest result there was by then (PVT's LAE and e-LAE)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from testbed.reports.boxes import Curves, Floats

SLACKS = np.arange(51) / 50  # how long after its instant a frame's result may come, in frames
_SAME_INSTANT_S = 1e-6  # stored times are rounded, and a result that comes on the deadline counts


def newest_available(available_s: Floats, fps: float, slack: float = 0.0, given: bool = True) -> NDArray[np.intp]:
    """For each frame, the frame whose result is the newest at its deadline. NaN in `available_s` is no result.

    A first box that is `given` is there from time 0. Otherwise the frame is -1 until there is a result.
    """
    frames = np.arange(len(available_s))
    this_or_newer_s = np.minimum.accumulate(np.where(np.isnan(available_s), np.inf, available_s)[::-1])[::-1]
    newest = np.searchsorted(this_or_newer_s, (frames + slack) / fps + _SAME_INSTANT_S, side="right") - 1
    return np.clip(newest, 0 if given else -1, frames)


@dataclass(frozen=True)
class Delayed:
    """One set of curves for each of `SLACKS`."""

    by_slack: list[Curves]

    def over_slack(self, score: str) -> list[float]:
        return [curves.scores()[score] for curves in self.by_slack]

    def scores(self) -> dict[str, float]:
        auc, dp20 = self.over_slack("auc"), self.over_slack("dp20")
        return {"auc": auc[0], "dp20": dp20[0], "m_auc": float(np.mean(auc)), "m_dp": float(np.mean(dp20))}


def delayed(
    available_s: Floats, fps: float, curves_from: Callable[[NDArray[np.intp]], Curves], given: bool = True
) -> Delayed:
    """`curves_from` scores every frame against the result of the frame that it is given for it."""
    by_slack: list[Curves] = []
    before = None
    for slack in SLACKS:
        newest = newest_available(available_s, fps, slack, given)
        # Under a steady delay most deadlines pair the frames alike.
        by_slack.append(by_slack[-1] if before is not None and np.array_equal(newest, before) else curves_from(newest))
        before = newest
    return Delayed(by_slack)
