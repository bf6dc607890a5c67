"""Turns what the core observes into the rows and the video of a run folder."""

import math
from pathlib import Path
from typing import Any

from testbed.controllers.types import Setpoint, Situation
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import to_euler
from testbed.flight.proximity import Gaps
from testbed.loop.simulation import Exposure
from testbed.loop.tick import Tick
from testbed.reports.record import VIDEO_NAME, RunWriter
from testbed.reports.rows import ATTRIBUTES, FlightRow, FrameRow, RunInfo
from testbed.stacks.pipeline import Answer
from testbed.tracker.types import Box

NO_BOX = Box(math.nan, math.nan, math.nan, math.nan)


class Recorder:
    def __init__(self, folder: Path, info: RunInfo, video: bool) -> None:
        self._info, self._tables = info, RunWriter(folder, info)
        self._mode, self._phase = "offboard", "follow"
        self._video = None
        if video:
            from testbed.reports.video import VideoWriter

            self._video = VideoWriter(folder / VIDEO_NAME, info.fps, info.width, info.height)

    def on_frame(self, exposure: Exposure, answer: Answer | None) -> None:
        frame, shot = exposure.frame, exposure.frame.shot
        row = FrameRow(
            *(exposure.number, shot.t_s, *(frame.truth.box or NO_BOX), frame.truth.visible_share, frame.dropped),
            *(frame.brightness, shot.exposure_s * 1000, shot.gain, frame.blur_px),
            *(frame.attributes[name] for name in ATTRIBUTES),
            *(*shot.pose.position, *shot.pose.attitude, *(exposure.predicted or NO_BOX)),
        )
        box = answer.track.box if answer and answer.track.visible else None
        if answer:
            row.tracked, row.confidence = True, answer.track.confidence
            row.started_s, row.tracker_ms = answer.started_us / 1e6, answer.took_us / 1000
            row.available_s = answer.available_us / 1e6
        if box:
            row.box_left, row.box_top, row.box_width, row.box_height = box
            row.other_iou = max(map(box.iou, frame.others), default=0.0)
        self._tables.frame(row)
        if self._video and frame.image is not None:
            self._video.add(frame.image, frame.truth.box, box, exposure.predicted)

    def on_tick(self, tick: Tick, now: Situation, setpoint: Setpoint, gaps: Gaps) -> None:
        drone, target = tick.drone, tick.target
        roll, pitch, yaw = to_euler(drone.attitude)
        x, y, z = (math.nan,) * 3 if setpoint.frame == "rates" else setpoint.velocity
        if setpoint.frame == "body":
            x, y = x * math.cos(yaw) - y * math.sin(yaw), x * math.sin(yaw) + y * math.cos(yaw)
        angles = map(math.degrees, (roll, pitch, yaw, *to_euler(tick.camera)[1:]))
        cells: tuple[Any, ...] = (
            *(tick.t_s, *drone.position, *drone.velocity, *angles, *target.position, *target.velocity[:2]),
            *(tick.in_view, math.degrees(tick.centring_error), gaps.clearance_m, tick.effort),
            *(*now.target.position[:2], x, y, z, setpoint.limited or tick.limited, tick.mode, setpoint.phase),
            *(gaps.target_m, gaps.person_m),
        )
        self._tables.flight(FlightRow(*cells))
        if tick.mode != self._mode:
            self._info.events.append({"t_s": tick.t_s, "text": f"autopilot: {tick.mode}"})
        if setpoint.phase != self._phase and {setpoint.phase, self._phase} != {"follow", "coast"}:
            self._info.events.append({"t_s": tick.t_s, "text": f"controller: {setpoint.phase}"})
        self._mode, self._phase = tick.mode, setpoint.phase

    def close(self) -> None:
        try:
            if self._video:
                self._video.close()
        except CouldNotFinishError as error:
            self._info.status, self._info.cause = "failed", str(error)
            raise
        finally:
            self._tables.close()
