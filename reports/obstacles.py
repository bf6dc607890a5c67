"""A flight among obstacles: when collision prevention acted, why the follower stopped, and the nearest miss."""

from typing import Any

import numpy as np
import pandas as pd

from testbed.reports.measures import MEASURES
from testbed.reports.record import Run

DEFAULT_CONTROLLER = "predictive"  # it is made to work with collision prevention, and is judged with it
PREVENTIONS = {  # by their names in the column `envelope`
    "obstacle": "The command led too near to an obstacle, and was overruled.",
    "unseen": "The command led too fast into space that had not been seen, and was overruled.",
    "depth": "There was no new depth, so the drone was made to stop.",
}
STOPS = {  # by the controller's phase
    "blocked": "The follower stops, because it sees no safe way on.",
    "blind": "The follower stops, because the depth camera gives nothing new.",
    "hold": "The follower stops, because it has lost the target.",
}
PREVENTED = rf"\b(?:{'|'.join(PREVENTIONS)})\b"


def prevented(flight: pd.DataFrame) -> pd.Series:
    return flight["envelope"].str.contains(PREVENTED)


def overruled_s(run: Run) -> float:
    """For how long collision prevention flew in place of a controller that is being judged by itself."""
    if run.info.parts.get("controller", {}).get("name") == DEFAULT_CONTROLLER:
        return 0.0
    return int(prevented(run.flight).sum()) / run.info.control_hz


def nearest_miss(run: Run) -> dict[str, Any] | None:
    """None after a collision, and if nothing came within the distance that is measured."""
    gaps_m = run.flight["clearance_m"]
    if run.status == "collision" or run.frames.empty or not gaps_m.min() < MEASURES["follow.least_clearance_m"].high:
        return None
    row = run.flight.iloc[int(np.nanargmin(gaps_m))]
    return {
        **{name: float(row[name]) for name in ("t_s", "clearance_m", "north_m", "east_m", "down_m")},
        "what": row["nearest"] or None,
        "speed_mps": float(np.linalg.norm(row[["north_mps", "east_mps", "down_mps"]].to_numpy(float))),
        "frame": min(round(row["t_s"] * run.info.fps), len(run.frames) - 1),
    }


def in_words(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """With a sentence for each of the follower's stops."""
    sentences = {f"controller: {phase}": sentence for phase, sentence in STOPS.items()}
    return [event | {"text": sentences.get(str(event["text"]), event["text"])} for event in events]
