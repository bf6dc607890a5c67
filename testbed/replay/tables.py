"""A record as two tables: a row for each picture that the tracker took, and one for each command."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from testbed.controllers.envelope import HEIGHT_GAIN
from testbed.controllers.vehicle.journal import Heard, Ranged, Seen, Steered, Taken
from testbed.core.geometry import Array, to_euler, turned
from testbed.replay.record import Record
from testbed.tracker.labels import Boxes

BOX = ["left", "top", "width", "height"]
COMMAND = ["command_north_mps", "command_east_mps", "command_down_mps"]
FED = ["command_north_mps2", "command_east_mps2", "command_down_mps2"]
FRAME_COLUMNS = ["t_s", "frame", "video_s", "number", "arrived_s", "answered_s", *BOX, "confidence"]
TICK_COLUMNS = [
    *("t_s", "north_m", "east_m", "down_m", "speed_mps", "beneath_m", "target_north_m", "target_east_m", *COMMAND),
    *("command_yaw_deg", "gimbal_pitch_deg", "gimbal_yaw_deg", *FED, "command_down_m"),
    *("flown", "mode", "phase", "envelope"),
]
YAW_AHEAD_S = 0.5  # a yaw rate counts as the heading that it leads to by then
SILENT_S = 0.5


@dataclass(frozen=True)
class Tables:
    frames: pd.DataFrame  # `frame` counts the video's from 0, and is -1 for a picture that is not in it
    ticks: pd.DataFrame

    @property
    def boxes(self) -> Boxes:
        return self.frames[BOX].to_numpy(float)

    @property
    def unanswered(self) -> list[tuple[float, float]]:
        """The pauses in the tracker's answers, whether it or the camera had stopped."""
        answered_s = self.frames["answered_s"].dropna().to_numpy()
        return pauses(answered_s, answered_s[0], self.ticks["t_s"].max()) if len(answered_s) else []


def pauses(news_s: Array, start_s: float, end_s: float) -> list[tuple[float, float]]:
    """When each began and ended."""
    t_s = np.r_[start_s, news_s[(news_s > start_s) & (news_s < end_s)], end_s]
    longest_s = max(SILENT_S, 3 * np.median(np.diff(news_s)) if len(news_s) > 2 else 0)
    return [(float(t_s[row]), float(t_s[row + 1])) for row in np.flatnonzero(np.diff(t_s) > longest_s)]


def in_effect_mps(ticks: pd.DataFrame) -> Array:
    """To the autopilot, a height to hold is as good as more velocity."""
    held_mps = HEIGHT_GAIN * np.nan_to_num((ticks["command_down_m"] - ticks["down_m"]).to_numpy(float))
    return np.asarray(ticks[COMMAND].to_numpy(float) + np.outer(held_mps, (0, 0, 1)))


def tables_of(record: Record) -> Tables:
    frames: list[list[float]] = []
    ticks, filmed, beneath_m, heard = [], 0, math.nan, None
    for event in record.events:
        match event:
            case Heard():
                heard = event
            case Ranged():
                beneath_m = event.reading.metres
            case Taken():
                place = (-1, math.nan) if event.video_s is None else (filmed, event.video_s)
                answer = (event.now_s, *event.first, 1.0) if event.first else [math.nan] * 6
                frames.append(
                    [event.now_s, *place, event.number, event.stamp_s + record.header.camera_latency_s, *answer]
                )
                filmed += event.video_s is not None
            case Seen(track=track) if frames:
                box = track.box if track.visible and track.box else [math.nan] * 4
                frames[-1][-6:] = event.now_s, *box, track.confidence
            case Steered() if heard:
                vehicle = *heard.position, math.hypot(*heard.velocity[:2]), beneath_m
                states = event.flown, event.mode, event.setpoint.phase, event.setpoint.envelope
                ticks.append((event.now_s, *vehicle, *event.target[:2], *_command(event, heard), *states))
    table = pd.DataFrame(np.reshape(frames, (-1, len(FRAME_COLUMNS))), columns=FRAME_COLUMNS)
    return Tables(table.astype({"frame": int, "number": int}), pd.DataFrame(ticks, columns=TICK_COLUMNS))


def _command(steered: Steered, heard: Heard) -> tuple[float, ...]:
    """In the world's axes, so that controllers of either frame can be compared."""
    setpoint, yaw = steered.setpoint, steered.setpoint.yaw
    x, y, z = (math.nan,) * 3 if setpoint.frame == "rates" else setpoint.velocity
    fed, held_m = setpoint.acceleration, math.nan if setpoint.down_m is None else setpoint.down_m
    if setpoint.frame != "ned":
        fed, held_m = (0.0, 0.0, 0.0), math.nan  # they are not sent
        heading = to_euler(heard.attitude)[2]
        x, y, z = turned(x, y, z, heading)
        yaw = heading + setpoint.yaw_rate * YAW_AHEAD_S
    return x, y, z, *map(math.degrees, (yaw, *(setpoint.gimbal or (math.nan, math.nan)))), *fed, held_m
