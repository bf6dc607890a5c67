"""The fewest of some things that still have an effect, found with few trials."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

Thing = TypeVar("Thing")


def fewest(things: Sequence[Thing], work: Callable[[list[list[Thing]]], list[bool]], width: int = 1) -> list[Thing]:
    """All of `things` are known to work, and the likeliest come first. `work` tries up to `width` sets at once.

    It bisects for the shortest start of the list that works, keeps its last thing, and goes on among those before.
    What it returns has been seen to work, even if adding a thing can undo the effect.
    """
    needed, rest = list[Thing](), list(things)
    while rest:
        short, enough = -1, len(rest)
        while enough - short > 1:
            spread = np.linspace(short, enough, width + (2 if short >= 0 else 1))[1:-1].round().astype(int).tolist()
            sizes = sorted({0, *spread} & set(range(short + 1, enough)))
            worked = dict(zip(sizes, work([needed + rest[:size] for size in sizes]), strict=True))
            enough = min((size for size in sizes if worked[size]), default=enough)
            short = max((size for size in sizes if size < enough), default=short)
        if not enough:
            break
        needed, rest = [rest[enough - 1], *needed], rest[: enough - 1]
    return needed
