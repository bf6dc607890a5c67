"""The record of `testbed fly`, its replay, and scenarios made of flights that failed.

python benchmarks/replay.py FOLDER [fidelity] [recording] [scenarios]
"""

import math
import os
import shutil
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
from simulated_fly import fly_simulated

from testbed.controllers.vehicle.journal import CAMERA_NAME, JOURNAL_NAME, Part, Taken
from testbed.controllers.vehicle.recorder import Recorder
from testbed.loop.run import run_scenario
from testbed.replay.labelled import read_labels
from testbed.replay.playing import Choice
from testbed.replay.record import load_record
from testbed.replay.running import Request, replay
from testbed.replay.scenario import scenario_of
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

WANTED_M = 15
PLAIN = {"world.kind": "field", "world.traffic": 0, "autopilot.link": "direct"}
SMALL = PLAIN | {"duration_s": 14, "camera.width": 320, "camera.height": 240, "camera.fps": 15}
WINDY = {"world.wind": {"speed_mps": 11, "from_deg": 0}, "airframe.drag_per_s": 0.3, "target.speed_mps": 9}
WINDY |= {"target.route": [[0, 0], [300, 0]], "autopilot.parameters": {"MPC_TILTMAX_AIR": 20}, "seed": 1003}
FLIGHTS = {
    "none": {"seed": 1001, "world.wind.speed_mps": 4, "target.speed_mps": 8},
    "outrun": {"seed": 1002, "follow.max_speed_mps": 5},
    "head wind": WINDY,
    "out of the picture": {
        "camera.mount": "fixed",
        "camera.pitch_deg": -38,
        "target": {
            "route": [[0, 0], [40, 0], [40, 150]],
            "speed_mps": 10,
            "accel_mps2": 2,
            "corner_mps2": 15,
            "brake_mps2": 10,
        },
        "camera.latency_ms": 400,
        "camera.fov_deg": 45,
        "seed": 1005,
    },
    "hung tracker": {
        "seed": 1004,
        "faults": [{"kind": "tracker_hung", "at_s": 5, "lasts_s": 4}],
        "target.speed_mps": 8,
    },
}


def full_size(folder: Path) -> Path:
    if not (flight := folder / "full size").exists():
        fly_simulated(
            load_scenario("day_chase", seed=1000, settings={"duration_s": 15, "autopilot.link": "direct"}), flight
        )
    return flight


def fidelity(folder: Path) -> None:
    flight = full_size(folder)
    print({path.name: f"{path.stat().st_size * 4 / 1e6:.1f} MB a minute" for path in flight.iterdir()})
    for tracker in ("recorded", "ossl"):
        with tempfile.TemporaryDirectory() as out:
            began_s, record = time.process_time(), load_record(flight)
            labels = read_labels(flight / "labels.txt", record)
            metrics = replay(Request(record, Path(out), Choice(Part(tracker)), labels))
            speed = metrics["replayed_s"] / (time.process_time() - began_s)
        print(
            tracker,
            f"{speed:.1f} times real time in CPU",
            metrics["replay"],
            metrics["tracking"],
            metrics["departures"],
        )


def recording(folder: Path) -> None:
    """Writes the record again at its own pace. A power cut leaves what had been synced."""
    record, synced, calls_s, sync = load_record(full_size(folder)), [], [], os.fsync
    pictures = iter(list(record.pictures()))

    def noting(handle: int) -> None:
        stat = os.fstat(handle)
        sync(handle)
        synced.append((time.monotonic() - began_s, stat.st_ino, stat.st_size))

    with tempfile.TemporaryDirectory(dir=folder) as scratch, mock.patch("os.fsync", noting):
        (out := Path(scratch, "flight")).mkdir()
        began_s, cpu_s = time.monotonic(), time.process_time()
        with closing(Recorder(out, record.header, True, print)) as recorder:
            for event in record.events:
                time.sleep(max(event.now_s - (time.monotonic() - began_s), 0))
                called_s = time.thread_time()
                if isinstance(event, Taken):
                    recorder.film(next(pictures), event.video_s)
                recorder.note(event)
                calls_s.append(time.thread_time() - called_s)
            cpu_s = time.process_time() - cpu_s
            shutil.copytree(out, cut := Path(scratch, "cut"))
        lost_s = []
        for cut_s in np.arange(13.0, 2, -0.73):
            for name in (JOURNAL_NAME, CAMERA_NAME):
                node = (out / name).stat().st_ino
                os.truncate(cut / name, max(size for at_s, each, size in synced if each == node and at_s <= cut_s))
            left = load_record(cut)
            filmed_s = left.filmed[sum(1 for _ in left.pictures()) - 1].now_s
            lost_s.append((cut_s - left.events[-1].now_s, cut_s - filmed_s))
    print(f"A call takes {1e6 * np.median(calls_s):.0f} µs of CPU, and at most {1e6 * max(calls_s):.0f}.")
    print(f"In all {cpu_s / record.events[-1].now_s:.0%} of a core, with {recorder.left_out} pictures left out.")
    print(f"Lost of the journal and the video in {len(lost_s)} cuts, at most: {np.max(lost_s, axis=0).round(2)} s")


def _told(t_s: np.ndarray, range_m: np.ndarray, in_view: list[bool]) -> str:
    astray = np.abs(range_m - WANTED_M) > WANTED_M / 2
    stops = f"out of range from {t_s[astray.argmax()]:.1f} s" if astray.any() else "stays in range"
    stops += "" if all(in_view) else f", out of view from {t_s[np.argmin(in_view)]:.1f} s"
    return f"{stops}, at most {range_m.max():.1f} m away"


def scenarios(folder: Path) -> None:
    for name, settings in FLIGHTS.items():
        scenario = load_scenario("day_chase", settings=SMALL | settings)
        ticks = fly_simulated(scenario, flight := folder / name).track
        range_m = np.array([math.dist(tick.drone.position[:2], tick.target.position[:2]) for tick in ticks])
        print(f"{name}: the flight", _told(np.array([tick.t_s for tick in ticks]), range_m, [t.in_view for t in ticks]))
        record = load_record(flight)
        (path := flight / "scenario.yaml").write_text(scenario_of(record, Choice(), None, path, {})[0])
        made = load_scenario(path, settings={"autopilot.link": "direct"})
        run = load_run(run_scenario(made, flight / "run", video=False)).flight
        range_m = np.hypot(run.north_m - run.target_north_m, run.east_m - run.target_east_m).to_numpy()
        t_s = run.t_s.to_numpy() + scenario.duration_s - made.duration_s
        print(
            "  its scenario",
            _told(t_s, range_m, run.in_view),
            made.world.wind,
            made.faults,
            made.camera.latency_ms,
            flush=True,
        )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for part in sys.argv[2:] or ("fidelity", "recording", "scenarios"):
        {"fidelity": fidelity, "recording": recording, "scenarios": scenarios}[part](Path(sys.argv[1]))
