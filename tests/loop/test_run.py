from contextlib import closing

import pytest

from testbed.core.errors import BadInputError
from testbed.loop.run import fly, run_scenario, start_with_own_controller
from testbed.loop.simulation import Simulation
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.reports.sight import spans
from testbed.scenario.loading import load_scenario, shipped

FAULTS_AT_S = {"black": 0.2, "frozen": 0.5}
USERS_CODE = """
import random, time
from testbed.controllers.followers.predictive import Predictive

class Sleepy(Predictive):
    def step(self, now):
        time.sleep(0.07 * (random.random() < 0.1))
        return super().step(now)

class Planner(Predictive):
    def step(self, now):
        time.sleep(0.2)
        return super().step(now)

class Mute(Predictive):
    def step(self, now):
        return super().step(now) if now.t_s < 3 else None

class Interrupted(Predictive):
    def step(self, now):
        if now.t_s > 1:
            raise KeyboardInterrupt
        return super().step(now)
"""


@pytest.fixture
def users(tmp_path):
    (tmp_path / "mine.py").write_text(USERS_CODE)
    return lambda name: f"{tmp_path / 'mine.py'}:{name}"


def flown(folder, name="day_chase", settings=(), **arguments):
    scenario = load_scenario(
        name, tracker="truth", settings={"autopilot.link": "direct", **dict(settings)}, **arguments
    )
    return load_run(run_scenario(scenario, folder / "run", video=False, pictures=False))


def test_a_seed_gives_the_same_tables_with_sleeps_and_without_mavsdk(tmp_path, quick, users):
    changes = {
        "plain": {},
        "sleepy": {"controller.name": users("Sleepy"), "controller.compute_ms": 0},
        "direct": {"autopilot.link": "direct"},
    }
    for name, change in changes.items():
        run_scenario(load_scenario("night_chase", settings=quick | change), tmp_path / name, video=False)
    run_scenario(load_scenario(tmp_path / "plain" / "scenario.yaml"), tmp_path / "stored", video=False)
    for table in ("frames.csv", "flight.csv"):
        assert len({(tmp_path / name / table).read_text() for name in (*changes, "stored")}) == 1
    metrics = score(load_run(tmp_path / "plain"))
    assert metrics["tracking"]["on_target"] > 0.9
    assert metrics["timing"]["end_to_end_ms_median"] == pytest.approx(100, abs=3)  # the rig's delay jitters


def test_drawing_ahead_changes_no_table_and_is_off_while_anything_is_timed(tmp_path, quick):
    faults = [{"kind": f"camera_{kind}", "at_s": at_s, "lasts_s": 0.2} for kind, at_s in FAULTS_AT_S.items()]
    settings = quick | {"duration_s": 0.8, "autopilot.link": "direct", "camera.drop_share": 0.2, "faults": faults}

    def draws_ahead(name, changes, watch=lambda _: None):
        seen, scenario = set(), load_scenario("night_chase", settings=settings | changes)
        run_scenario(scenario, tmp_path / name, False, lambda it: watch(it) or seen.add(it.draws_ahead))
        return seen

    assert draws_ahead("ahead", {}) == {True}
    draws_ahead("in turn", {}, lambda it: setattr(it, "draws_ahead", False))
    for table in ("frames.csv", "flight.csv"):
        assert (tmp_path / "ahead" / table).read_text() == (tmp_path / "in turn" / table).read_text()
    for timed in ("tracker.latency_ms", "controller.compute_ms"):
        assert draws_ahead(timed, {timed: "measured", "duration_s": 0.5, "faults": []}) == {False}


def test_without_pictures_the_flight_is_the_same_and_nothing_is_said_of_its_light(tmp_path, quick):
    settings = quick | {"duration_s": 0.8, "autopilot.link": "direct"}
    scenario = load_scenario("night_chase", tracker="truth", settings=settings)
    drawn, undrawn = (load_run(run_scenario(scenario, tmp_path / str(it), False, pictures=it)) for it in (True, False))
    assert drawn.flight.equals(undrawn.flight)
    light = ["brightness", "exposure_ms", "gain", "blur_px"]
    assert drawn.frames[light].notna().all(axis=None) and undrawn.frames[light].isna().all(axis=None)


EMBEDDED = [name for name in shipped() if not name.startswith(("airsim", "hil", "full"))]


@pytest.mark.parametrize("name", EMBEDDED)
def test_every_scenario_starts_well(tmp_path, name):
    metrics = score(flown(tmp_path, name, {"duration_s": 12, "world.traffic": 2}))
    assert metrics["status"] == "completed"
    assert metrics["follow"]["following"] >= 0.95
    assert [each["name"] for each in metrics["checks"] if each["safety"] and not each["passed"]] == []
    assert not metrics["standing_still_passes"]


@pytest.mark.parametrize("seed", (1, 2))
def test_occlusion_hides_the_target_five_times_with_a_lookalike_near(tmp_path, seed):
    run = flown(tmp_path, "occlusion", seed=seed)
    hidden_s = [(end - start) / 30 for start, end in spans((run.frames.visible_share == 0).to_numpy())]
    assert sum(0.5 <= each <= 3 for each in hidden_s) >= 5
    assert score(run)["scene"]["occluded_share"] >= 0.12
    assert run.frames.similar_object.mean() > 0.5


@pytest.mark.parametrize("silent", ["controller", "tracker"])
def test_the_vehicle_stops_when_either_goes_silent(tmp_path, quick, users, silent):
    change = (
        {"controller.name": users("Mute")}
        if silent == "controller"
        else {"faults": [{"kind": "tracker_hung", "at_s": 3}]}
    )
    run = flown(tmp_path, settings=quick | {"duration_s": 9} | change)
    speed = (run.flight.north_mps**2 + run.flight.east_mps**2) ** 0.5
    assert speed.max() > 4 and speed.iloc[-1] < 0.7
    assert not score(run)["passed"]


def test_a_slow_controller_is_charged_its_time_unless_that_is_pinned(tmp_path, users):
    def commands(name, **changes):
        settings = {"duration_s": 2, "world.traffic": 0} | {f"controller.{key}": each for key, each in changes.items()}
        run = flown(tmp_path / name, settings=settings, controller=users(name.split()[0]))
        return run.flight.command_north_mps.nunique(), set(run.flight["mode"]), set(run.flight.envelope)

    assert commands("Planner")[0] <= 11
    assert commands("Mute free", compute_ms=0)[0] > 80
    assert 8 <= commands("Mute slow", compute_ms=200)[0] <= 11
    assert commands("Mute hung", compute_ms=1500)[1:] == ({"offboard"}, {"", "controller"})


def test_a_dropped_frame_is_recorded_and_never_tracked(tmp_path, quick):
    frames = flown(tmp_path, settings=quick | {"camera.drop_share": 0.3}).frames
    assert len(frames) == 90 and 10 < frames.dropped.sum() < 45
    assert (frames.tracked != frames.dropped).all()


def test_ctrl_c_leaves_a_record_that_cannot_pass(tmp_path, quick, users):
    metrics = score(flown(tmp_path, settings=quick, controller=users("Interrupted")))
    assert (metrics["status"], metrics["passed"]) == ("interrupted", False)
    assert metrics["follow"]["following"] == pytest.approx(1 / 3, abs=0.02)


def test_flying_into_a_bridge_is_a_collision(tmp_path):
    metrics = score(flown(tmp_path, "occlusion", {"follow.height_m": 5.5, "world.traffic": 0}))
    assert (metrics["status"], metrics["follow"]["collisions"], metrics["passed"]) == ("collision", 1, False)
    assert metrics["follow"]["following"] < 0.4
    assert metrics["collision"]["what"] == "a bridge" and "hit a bridge" in metrics["cause"]
    assert metrics["collision"]["down_m"] == pytest.approx(-5.5, abs=0.5)


def test_no_peeking(quick):
    """Moving the target from 2 s on changes no estimate or command until a frame of that has arrived."""

    def trace(moved_m):
        scenario = load_scenario("day_chase", tracker="truth", settings=quick | {"autopilot.link": "direct"})
        rows = []
        with closing(Simulation(scenario, pictures=False, oracle=True)) as simulation:
            simulation.world.cast.journeys[41:, 0, :2] += moved_m
            start_with_own_controller(simulation)
            fly(
                simulation,
                lambda s: rows.append((s.t_us, *s.situation.target.position, *s.drone.commands[0], s.newest.predicted)),
            )
        return rows

    first_change_us = next(a[0] for a, b in zip(trace(0), trace(0.5), strict=True) if a != b)
    assert 2_100_000 < first_change_us <= 2_140_000


def test_compensation_wins_back_most_of_a_200_ms_delay(tmp_path):
    metrics = score(flown(tmp_path, "fast_motion", {"duration_s": 30, "camera.latency_ms": 160}))
    assert metrics["tracking"]["auc"] - metrics["latency_aware"]["auc"] > 0.1
    assert metrics["compensated"]["recovered"] > 0.6


def test_a_run_never_overwrites(tmp_path, quick):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "notes.txt").write_text("mine")
    with pytest.raises(BadInputError, match="never overwrites"):
        flown(tmp_path, settings=quick)


def test_a_camera_that_cannot_see_the_target_is_bad_input(tmp_path, quick):
    with pytest.raises(BadInputError, match="first frame"):
        flown(tmp_path, settings=quick | {"camera.mount": "fixed", "camera.pitch_deg": 20})
