import math
from dataclasses import replace

import pytest

from testbed.reports.record import RunWriter, load_run, planned_rows
from testbed.reports.rows import ATTRIBUTES, FlightRow, FrameRow, RunInfo

INFO = RunInfo(
    name="straight",
    description="A target that moves 2 px a frame.",
    seed=1,
    duration_s=10,
    fps=10,
    control_hz=20,
    width=640,
    height=480,
    distance_m=10,
    height_m=8,
    camera_latency_ms=0,
    link_latency_ms=0,
    checks={"follow.following": {"min": 0.9}},
    command=["testbed", "run", "scenario.yaml"],
    parts={"tracker": {"name": "truth"}},
)


def perfect_frame(i, fps):
    t_s, box = i / fps, (100.0 + 2 * (i % 200), 200.0, 40.0, 20.0)
    sides = ("left", "top", "width", "height")
    boxes = {f"{p}_{s}": v for p in ("truth", "box", "predicted") for s, v in zip(sides, box, strict=True)}
    pose = {f"camera_{name}": 0.0 for name in ("north_m", "east_m", "down_m", "qx", "qy", "qz")}
    return FrameRow(
        frame=i, t_s=t_s, visible_share=1.0, dropped=False, brightness=100.0, exposure_ms=5.0, gain=1.0, blur_px=0.0,
        camera_qw=1.0, tracked=True, confidence=0.9, other_iou=0.0, started_s=t_s, tracker_ms=0.0, available_s=t_s,
        **boxes, **pose, **dict.fromkeys(ATTRIBUTES, False),
    )  # fmt: skip


def perfect_tick(k, control_hz):
    t_s = k / control_hz
    return FlightRow(
        t_s=t_s, north_m=5 * t_s, east_m=0.0, down_m=-8.0, north_mps=5.0, east_mps=0.0, down_mps=0.0, roll_deg=0.0,
        pitch_deg=0.0, yaw_deg=0.0, camera_pitch_deg=-40.0, camera_yaw_deg=0.0, target_north_m=5 * t_s + 10,
        target_east_m=0.0, target_down_m=0.0, target_north_mps=5.0, target_east_mps=0.0, in_view=True,
        centring_error_deg=0.0, clearance_m=8.0, effort=0.25, estimate_north_m=math.nan, estimate_east_m=math.nan,
        command_north_mps=5.0, command_east_mps=0.0, command_down_mps=0.0, limited=False, mode="offboard",
        phase="follow", target_gap_m=11.0, person_gap_m=30.0,
    )  # fmt: skip


@pytest.fixture(scope="session")
def make_run(tmp_path_factory):
    """Stores and loads a perfect chase. `frames` and `flight` are lists of (rows, changes to those rows)."""

    def changed(row, number, changes):
        for rows, values in changes:
            if number in rows:
                row = replace(row, **(values(row) if callable(values) else values))
        return row

    def make(frames=(), flight=(), end_s=None, status="completed", **settings):
        folder, info = tmp_path_factory.mktemp("run"), replace(INFO, **settings)
        writer = RunWriter(folder, info)
        flown_s = info.duration_s if end_s is None else end_s
        for i in range(planned_rows(flown_s, info.fps) if flown_s else 0):
            writer.frame(changed(perfect_frame(i, info.fps), i, frames))
        for k in range(planned_rows(flown_s, info.control_hz) if flown_s else 0):
            writer.flight(changed(perfect_tick(k, info.control_hz), k, flight))
        info.status, info.wall_s = status, 2.0
        writer.close()
        return load_run(folder)

    return make
