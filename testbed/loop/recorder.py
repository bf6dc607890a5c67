"""Turns what the core observes into the rows and the video of a run folder."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from testbed.controllers.types import Setpoint, Situation
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import to_euler, turned
from testbed.core.space_log import SpaceLog
from testbed.flight.proximity import Gaps
from testbed.loop.simulation import Exposure
from testbed.loop.tick import Tick
from testbed.reports.files import cannot_write
from testbed.reports.record import VIDEO_NAME, RunWriter
from testbed.reports.rows import FlightRow, FrameRow, RunInfo
from testbed.stacks.pipeline import Answer
from testbed.tracker.types import Box

NO_BOX = Box(math.nan, math.nan, math.nan, math.nan)
SIDES, AXES = Box._fields, ("north", "east", "down")


@cache
def _columns(pattern: str, parts: Sequence[str]) -> list[str]:
    return [pattern.format(part) for part in parts]


def _named(pattern: str, parts: Sequence[str], values: Iterable[float]) -> dict[str, Any]:
    return dict(zip(_columns(pattern, parts), values, strict=True))


class Recorder:
    def __init__(self, folder: Path, info: RunInfo, video: bool) -> None:
        self._info, self._tables = info, RunWriter(folder, info)
        self._folder, self._space, self._has_space = folder, SpaceLog(folder), False
        self._mode, self._phase = "offboard", "follow"
        self._video = None
        if video:
            from testbed.reports.video import VideoWriter

            self._video = VideoWriter(folder / VIDEO_NAME, info.fps, info.width, info.height)

    def on_frame(self, exposure: Exposure, answer: Answer | None) -> None:
        frame, shot = exposure.frame, exposure.frame.shot
        light: dict[str, Any] = {"exposure_ms": shot.exposure_s * 1000, "gain": shot.gain, "blur_px": frame.blur_px}
        if frame.image is None:  # the exposure follows the pictures, so without them it is not known
            light = dict.fromkeys(light, math.nan)
        row = FrameRow(
            frame=exposure.number,
            t_s=shot.t_s,
            **_named("truth_{}", SIDES, frame.truth.box or NO_BOX),
            visible_share=frame.truth.visible_share,
            dropped=frame.dropped,
            brightness=frame.brightness,
            **light,
            **frame.attributes,
            **_named("camera_{}_m", AXES, shot.pose.position),
            **_named("camera_q{}", "wxyz", shot.pose.attitude),
            **_named("predicted_{}", SIDES, exposure.predicted or NO_BOX),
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
            x, y, z = turned(x, y, z, yaw)
        row = FlightRow(
            t_s=tick.t_s,
            **_named("{}_m", AXES, drone.position),
            **_named("{}_mps", AXES, drone.velocity),
            **_named("{}_deg", ("roll", "pitch", "yaw"), map(math.degrees, (roll, pitch, yaw))),
            **_named("camera_{}_deg", ("pitch", "yaw"), map(math.degrees, to_euler(tick.camera)[1:])),
            **_named("target_{}_m", AXES, target.position),
            **_named("target_{}_mps", AXES[:2], target.velocity[:2]),
            in_view=tick.in_view,
            centring_error_deg=math.degrees(tick.centring_error),
            clearance_m=gaps.clearance_m,
            target_gap_m=gaps.target_m,
            person_gap_m=gaps.person_m,
            effort=tick.effort,
            **_named("estimate_{}_m", AXES[:2], now.target.position[:2]),
            **_named("believed_{}_m", AXES[:2], now.vehicle.position[:2]),
            **_named("command_{}_mps", AXES, (x, y, z)),
            limited=setpoint.limited or tick.limited,
            mode=tick.mode,
            phase=setpoint.phase,
            envelope=setpoint.envelope,
            ground_down_m=tick.ground_down_m,
            nearest=gaps.nearest,
        )
        self._tables.flight(row)
        self._keep_space(tick, now, setpoint)
        if tick.mode != self._mode:
            self._info.events.append({"t_s": tick.t_s, "text": f"autopilot: {tick.mode}"})
        if setpoint.phase != self._phase and {setpoint.phase, self._phase} != {"follow", "coast"}:
            self._info.events.append({"t_s": tick.t_s, "text": f"controller: {setpoint.phase}"})
        self._mode, self._phase = tick.mode, setpoint.phase

    def _keep_space(self, tick: Tick, now: Situation, setpoint: Setpoint) -> None:
        """The stack's frame drifts, so its places are stored as they lay from the drone where that really was."""
        if now.space or setpoint.path or self._has_space:
            vehicle, self._has_space = now.vehicle, True
            drift = tick.drone.position - vehicle.position - vehicle.velocity * (tick.t_s - vehicle.t_s)
            with self._writing():
                self._space.add(tick.t_s, setpoint.path, now.space.points if now.space else (), drift)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise cannot_write(self._folder, error) from error

    def close(self) -> None:
        try:
            if self._video:
                self._video.close()
            with self._writing():
                self._space.close()
        except CouldNotFinishError as error:
            self._info.status, self._info.cause = "failed", str(error)
            raise
        finally:
            self._tables.close()
