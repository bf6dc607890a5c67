"""A record as two tables: a row for each picture that the tracker took, and one for each command."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from testbed.controllers.vehicle.journal import Heard, Ranged, Seen, Steered, Taken
from testbed.core.geometry import to_euler
from testbed.replay.record import Record
from testbed.tracker.labels import Boxes

BOX = ["left", "top", "width", "height"]
COMMAND = ["command_north_mps", "command_east_mps", "command_down_mps"]
FRAME_COLUMNS = ["t_s", "frame", "video_s", "number", "arrived_s", "answered_s", *BOX, "confidence"]
TICK_COLUMNS = [
    *("t_s", "north_m", "east_m", "down_m", "speed_mps", "beneath_m", "target_north_m", "target_east_m", *COMMAND),
    *("command_yaw_deg", "gimbal_pitch_deg", "gimbal_yaw_deg", "flown", "mode", "phase", "envelope"),
]
YAW_AHEAD_S = 0.5  # a yaw rate counts as the heading that it leads to by then


@dataclass(frozen=True)
class Tables:
    frames: pd.DataFrame  # `frame` counts the video's from 0, and is -1 for a picture that is not in it
    ticks: pd.DataFrame

    @property
    def boxes(self) -> Boxes:
        return self.frames[BOX].to_numpy(float)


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
    if setpoint.frame != "ned":
        heading = to_euler(heard.attitude)[2]
        x, y = x * math.cos(heading) - y * math.sin(heading), x * math.sin(heading) + y * math.cos(heading)
        yaw = heading + setpoint.yaw_rate * YAW_AHEAD_S
    return x, y, z, *map(math.degrees, (yaw, *(setpoint.gimbal or (math.nan, math.nan))))
