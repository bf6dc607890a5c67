"""One flight of `fly`'s loop against the simulator, in which a car outruns the speed limit and the tracker hangs."""

import json
import math
import runpy
import shutil
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from testbed.controllers.vehicle.journal import Heard, Part, Ranged, Steered
from testbed.core.video import VideoFile
from testbed.loop.run import run_scenario
from testbed.replay.playing import Choice, make_player, play
from testbed.replay.record import load_record
from testbed.replay.scenario import scenario_of
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario

SETTINGS = {"duration_s": 7, "camera.width": 241, "camera.height": 180, "camera.fps": 10, "autopilot.link": "direct"}
SETTINGS |= {"world.kind": "field", "world.size_m": 250, "world.traffic": 0, "world.wind.speed_mps": 5}
SETTINGS |= {"follow.max_speed_mps": 2, "target.accel_mps2": 3, "target.speed_mps": 7, "range_finder": {}}
SETTINGS |= {"faults": [{"kind": "tracker_hung", "at_s": 3, "lasts_s": 0.8}]}
FAULTY = """
from testbed.tracker.registry import make_tracker
class Faulty:
    def init(self, image, box):
        self.inner, self.frame = make_tracker("ossl"), 0
        self.inner.init(image, box)
    def update(self, image):
        self.frame += 1
        left, top, width, height = self.inner.track(image).box
        return left + 40 * (self.frame >= 17), top, width, height
"""


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    fly = runpy.run_path(str(Path(__file__).resolve().parents[2] / "benchmarks/simulated_fly.py"))["fly_simulated"]
    folder = tmp_path_factory.mktemp("flight")
    return folder, fly(load_scenario("day_chase", seed=3, settings=SETTINGS), folder).track


@pytest.fixture
def flight(flown, tmp_path):
    return shutil.copytree(flown[0], tmp_path / "flight")


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_the_recorded_boxes_give_the_same_commands_to_the_last_digit(flight):
    record = load_record(flight)
    assert len(record.each(Steered)) > 300 and record.header.mission.range_finder
    assert play(record, make_player(record, Choice(), None)).each(Steered) == record.each(Steered)
    other = play(record, make_player(record, Choice(controller=Part("ibvs")), None))
    assert other.each(Steered) != record.each(Steered)


def test_a_planted_fault_shows_at_its_frame_fails_its_check_and_is_a_regression(flight, command, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    judged = "--labels", flight / "labels.txt", "--check", "tracking.auc.min=0.6"
    assert command("replay", flight, "--out", "sound", "--tracker", "ossl", *judged)[0] == 0
    sound = metrics_of(tmp_path / "sound")["replay"]
    assert sound["boxes_agree"] == 1 > sound["box_iou"] > 0.85 and sound["command_rms_mps"] < 0.3
    status, said, _ = command("replay", flight, "--out", "faulty", "--tracker", "faulty.py:Faulty", *judged)
    assert status == 1 and "from frame 17, the box" in said
    boxes = pd.read_csv(tmp_path / "faulty/boxes.csv")
    assert boxes.frame[boxes.iou < 0.5].iloc[0] == 17
    assert "From frame 17" in (tmp_path / "faulty/report.html").read_text()
    assert command("compare", "sound", "sound")[0] == 0
    status, said, _ = command("compare", "sound", "faulty")
    assert status == 1 and "REGRESSED" in said


def test_a_failed_flight_becomes_a_scenario_that_fails_the_same_way(flown, flight, command, tmp_path):
    assert command("replay", flight, "--out", "out", "--to-scenario", "again.yaml")[0] == 0
    scenario = load_scenario(tmp_path / "again.yaml", tracker="truth", settings={"autopilot.link": "direct"})
    assert (scenario.world.wind.speed_mps, scenario.world.wind.from_deg) == pytest.approx((5, 270), rel=0.25)
    assert (scenario.camera.fps, scenario.camera.latency_ms) == pytest.approx((10, 60), rel=0.4)
    assert [(each.kind, round(each.at_s)) for each in scenario.faults] == [("tracker_hung", 3)]
    run = load_run(run_scenario(scenario, tmp_path / "run", video=False, pictures=False))
    ranges_m = [math.dist(tick.drone.position[:2], tick.target.position[:2]) for tick in flown[1]]
    lost_s = flown[1][np.argmax(np.array(ranges_m) > 22.5)].t_s - (7 - scenario.duration_s)
    scores = score(run)
    assert not scores["passed"] and scores["follow"]["first_loss_s"] == pytest.approx(lost_s, abs=0.6)


@pytest.mark.parametrize("ending", [b"", bytes(999), bytes(999) + b"0.5}]\n"])
def test_a_record_that_a_power_cut_ended_is_drawn_and_replayed(flight, command, tmp_path, ending):
    journal = flight / "journal.jsonl"
    journal.write_bytes(journal.read_bytes()[: journal.stat().st_size // 3] + ending)
    status, said, _ = command("report", flight)
    assert status == 0 and "CUT SHORT" in said and '"bare":true' in (flight / "report.html").read_text()
    status, said, _ = command("replay", flight, "--out", "out", "--tracker", "truth", "--labels", flight / "labels.txt")
    assert status == 0 and "The record is cut short at 2." in said
    assert 1.5 < metrics_of(tmp_path / "out")["replayed_s"] < 3


@pytest.mark.parametrize("lines", [0, 1, 3, 22])
def test_a_flight_that_ended_at_once_is_drawn(flight, command, lines):
    journal = flight / "journal.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:lines]))
    assert command("report", flight)[0] == 0 and "CUT SHORT" in (flight / "report.html").read_text()


def test_pictures_that_are_not_in_the_video_are_passed_over(flight):
    record = load_record(flight)
    last = record.filmed[-1]
    events = [type(each)(**vars(each) | {"video_s": None}) if each is last else each for each in record.events]
    record = type(record)(flight, record.header, events)
    labels = np.tile((100.0, 80, 20, 20), (len(record.filmed), 1))
    assert len(play(record, make_player(record, Choice(Part("truth")), labels)).events) == len(events) - 1


def spoil(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new, 1))


@pytest.mark.parametrize(
    ("damage", "more", "problem"),
    [
        (lambda f: (f / "flight.json").unlink(), "", "An earlier version"),
        (lambda f: spoil(f / "flight.json", b'"period_s"', b'"x"'), "", "damaged: period_s"),
        (lambda f: spoil(f / "flight.json", b'"predictive"', b'"mine.py:Mine"'), "", "may not name code"),
        (lambda f: spoil(f / "journal.jsonl", b'"Seen"', b'"Seen'), "", "is damaged"),
        (lambda f: spoil(f / "journal.jsonl", b'"Seen"', bytes(6)), "", "goes on after them"),
        (lambda f: (f / "journal.jsonl").write_text(""), "", "before its first command"),
        (lambda f: (f / "camera.mp4").unlink(), "--tracker kcf", "has no video"),
        (lambda f: (f / "camera.mp4").write_text("no"), "--tracker kcf", "cut or damaged"),
        (
            lambda f: spoil(f / "labels.txt", b"\n", b"\n1,1,9,9\n"),
            "--labels flight/labels.txt",
            "a row for each frame",
        ),
        (id, "--tracker truth", "from --labels"),
        (id, "--check tracking.auc.min=0.5", "needs --labels"),
        (id, "--check follow.following.min=0.5", "no score"),
        (id, "--to-scenario flight/fly.csv", "exists"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(flight, command, tmp_path, damage, more, problem):
    damage(flight)
    status, _, complaint = command("replay", flight, "--out", "out", *more.split())
    assert status == 2 and problem in complaint and not (tmp_path / "out").exists()


def test_replays_without_labels_are_not_compared(flight, command):
    assert command("replay", flight, "--out", "out", "--check", "replay.command_worst_mps.max=0")[0] == 0
    assert "without --labels" in command("compare", "out", "out")[2]
    assert command("replay", flight, "--out", "out")[0] == 2


ALTERED = """
from dataclasses import replace
from testbed.controllers.registry import make_controller
class Altered:
    def __init__(self, mission):
        self.inner = make_controller("predictive", mission, {{}})
    def step(self, now):
        asked = self.inner.step(now)
        return replace(asked, {})
"""


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ("gimbal=None", "Only one of the two points"),
        ("acceleration=[-a for a in asked.acceleration]", "differ by up to"),
    ],
)
def test_all_that_is_sent_counts_in_a_command(flight, command, tmp_path, change, told):
    (tmp_path / "altered.py").write_text(ALTERED.format(change))
    more = "--controller", "altered.py:Altered", "--check", "replay.commands_agree.min=1"
    status, said, _ = command("replay", flight, "--out", "out", *more)
    assert status == 1 and told in said
    assert {"command_north_mps2", "flight_command_down_m"} < set(pd.read_csv(tmp_path / "out/commands.csv"))


@pytest.mark.parametrize("tracker", ["recorded", "truth", "kcf"])
def test_a_video_that_stopped_early_is_scored_as_far_as_it_goes_and_that_is_said(flown, flight, command, tracker):
    record = load_record(flown[0])
    with closing(VideoFile(flight / "camera.mp4", 30, 241, 180, 20)) as video:
        for image, taken in zip(islice(record.pictures(), 20), record.filmed, strict=False):
            video.write(image, taken.video_s)
    (labels := flight / "labels.txt").write_text("".join(labels.read_text().splitlines(keepends=True)[:20]))
    status, said, _ = command("replay", flight, "--out", "out", "--tracker", tracker, "--labels", labels)
    assert status == 0 and "The labels score 20 frames, from 0.0 to 2.0 s of the flight's 7.0." in said
    assert ("ends with the video, at 2.1 s" in said) == (tracker != "recorded")


@pytest.mark.parametrize(("held", "cause"), [(0, "no picture reached the tracker"), (1, "the tracker gave no answer")])
def test_a_stall_is_time_without_a_box(flight, command, held, cause):
    events = [json.loads(line) for line in (flight / "journal.jsonl").read_text().splitlines()]
    stalled = [each for each in events if each[0] in ("Taken", "Seen") and each[1]["now_s"] > 5][held:]
    (flight / "journal.jsonl").write_text("".join(json.dumps(each) + "\n" for each in events if each not in stalled))
    said, page = command("report", flight)[1], (flight / "report.html").read_text()
    assert float(said.partition("Time with a box: ")[2].partition("%")[0]) == pytest.approx(58, abs=3)
    assert page.count("s, no box: ") == 2 and f"For 2.0 s, no box: {cause}" in page


def test_a_tilt_on_the_ground_is_no_wind(flight, tmp_path):
    record = load_record(flight)
    events = [replace(each, in_air=False) if isinstance(each, Heard) else each for each in record.events]
    text, notes = scenario_of(replace(record, events=events), Choice(), None, tmp_path / "s.yaml", {})
    assert "wind:" not in text and any("not in the air" in each for each in notes)


@pytest.mark.parametrize("base", ["cheap_camera", "drone_chase", "forest_trail"])
def test_a_scenario_that_is_extended_adds_nothing_to_the_rig(flight, tmp_path, base):
    record, path = load_record(flight), tmp_path / "s.yaml"
    record = replace(record, events=[each for each in record.events if not isinstance(each, Ranged)])
    path.write_text(scenario_of(record, Choice(), None, path, {"extends": base})[0])
    scenario = load_scenario(path)
    assert scenario.range_finder is scenario.depth is None
    assert scenario.camera.drop_share == scenario.telemetry.mount_error_deg == scenario.target.altitude_m == 0
