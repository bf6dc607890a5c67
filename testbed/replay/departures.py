"""Where a replay's boxes and commands depart from the flight's."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from testbed.core.geometry import Array
from testbed.replay.tables import FED, Tables, in_effect_mps
from testbed.reports.boxes import Mask, compare
from testbed.reports.measures import Measure
from testbed.reports.sight import spans
from testbed.tracker.labels import has_box

LEAST_IOU, MOST_MPS, MOST_DEG = 0.5, 0.5, 10.0
MOST_MPS2, FED_OVER = 1.0, "1s"  # what is fed forward jitters with each box, and the vehicle follows its mean
JOINED_S = 0.5  # departures that are closer than this are one
ANGLES = ["command_yaw_deg", "gimbal_pitch_deg", "gimbal_yaw_deg"]
MEASURES = {
    "replay.boxes_agree": Measure("Frames whose box is the flight's"),
    "replay.box_iou": Measure("Overlap with the flight's box, mean"),
    "replay.commands_agree": Measure("Commands that are the flight's"),
    "replay.command_rms_mps": Measure("Difference of the commands, RMS", high=math.inf, better="lower", unit="m/s"),
    "replay.command_worst_mps": Measure("Difference of the commands, worst", high=math.inf, better="lower", unit="m/s"),
    "replay.fed_worst_mps2": Measure("Difference in acceleration, worst", high=math.inf, better="lower", unit="m/s²"),
}


@dataclass(frozen=True)
class Departure:
    what: str  # box or command
    start_s: float
    end_s: float
    frame: int  # of the video: the newest that the tracker had taken by the start
    text: str


@dataclass(frozen=True)
class Differences:
    """A value for each row of the flight's tables, as far as the replay went."""

    iou: Array  # 1 where neither has a box, and NaN for a picture that either did not answer
    command_mps: Array  # NaN where the replay has no velocity
    fed_mps2: Array
    angle_deg: Array  # the largest of the heading's and the gimbal's. Infinite where only one side has such an angle
    departures: list[Departure]

    @property
    def boxes_depart(self) -> Mask:
        return self.iou < LEAST_IOU

    @property
    def commands_depart(self) -> Mask:
        return ~(self.command_mps <= MOST_MPS) | (self.fed_mps2 > MOST_MPS2) | (self.angle_deg > MOST_DEG)

    def scores(self) -> dict[str, Any]:
        iou, mps = self.iou[~np.isnan(self.iou)], self.command_mps[~np.isnan(self.command_mps)]
        return {
            "boxes_agree": (iou >= LEAST_IOU).mean() if len(iou) else None,
            "box_iou": iou.mean() if len(iou) else None,
            "commands_agree": 1 - self.commands_depart.mean() if len(self.command_mps) else None,
            "command_rms_mps": np.sqrt((mps**2).mean()) if len(mps) else None,
            "command_worst_mps": mps.max() if len(mps) else None,
            "fed_worst_mps2": self.fed_mps2.max() if len(mps) else None,
        }


def differences(flight: Tables, replay: Tables, until_s: float) -> Differences:
    frames, ticks = flight.frames.iloc[: len(replay.frames)], flight.ticks[flight.ticks["t_s"] <= until_s]
    flown, played = flight.boxes[: len(frames)], replay.boxes
    same = (flown == played).all(axis=1) | ~(has_box(flown) | has_box(played))
    answered = frames["answered_s"].notna().to_numpy() & replay.frames["answered_s"].notna().to_numpy()
    iou = np.where(answered, np.where(same, 1.0, compare(flown, played).iou), np.nan)
    own = replay.ticks.drop_duplicates("t_s").set_index("t_s").reindex(ticks["t_s"])
    command_mps = np.linalg.norm(in_effect_mps(own) - in_effect_mps(ticks), axis=1)
    fed = np.nan_to_num(own[FED].to_numpy(float) - ticks[FED].to_numpy(float))
    rolling = pd.DataFrame(fed, pd.to_timedelta(ticks["t_s"], "s")).rolling(FED_OVER)
    fed_mps2 = np.linalg.norm(rolling.sum() / rolling.count().max(), axis=1)
    turns_deg = (own[ANGLES].to_numpy(float) - ticks[ANGLES].to_numpy(float) + 180) % 360 - 180
    one_sided = own[ANGLES].isna().to_numpy() != ticks[ANGLES].isna().to_numpy()
    angle_deg = np.where(one_sided, np.inf, np.nan_to_num(np.abs(turns_deg))).max(axis=1, initial=0)
    found = Differences(iou, command_mps, fed_mps2, angle_deg, [])

    frames_s, ticks_s, numbers = (
        frames["t_s"].to_numpy(),
        ticks["t_s"].to_numpy(),
        np.maximum.accumulate(frames["frame"]),
    )
    for first, last in _joined(found.boxes_depart, frames_s):
        text = f"the boxes overlap by {iou[first]:.2f}"
        if has_box(flown)[first] != has_box(played)[first]:
            text = f"only the {'flight' if has_box(flown)[first] else 'replay'} has a box"
        found.departures.append(Departure("box", frames_s[first], frames_s[last], int(numbers[first]), text))
    for first, last in _joined(found.commands_depart, ticks_s):
        mps, deg = command_mps[first : last + 1], found.angle_deg[first : last + 1].max()
        angle = "Only one of the two points the gimbal" if deg == np.inf else f"The angles differ by up to {deg:.0f}°"
        text = f"the two differ by up to {mps.max():.1f} m/s and {fed_mps2[first : last + 1].max():.1f} m/s². {angle}"
        text = "the replay commands no velocity" if np.isnan(mps).any() else text
        frame = int(numbers[max(np.searchsorted(frames_s, ticks_s[first], "right") - 1, 0)])
        found.departures.append(Departure("command", ticks_s[first], ticks_s[last], frame, text))
    found.departures.sort(key=lambda each: each.start_s)
    return found


def _joined(marked: Mask, t_s: Array) -> list[tuple[int, int]]:
    """The first and last row of each."""
    joined: list[tuple[int, int]] = []
    for first, stop in spans(marked):
        near = joined and t_s[first] - t_s[joined[-1][1]] < JOINED_S
        joined.append((joined.pop()[0] if near else first, stop - 1))
    return joined
