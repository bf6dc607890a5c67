"""The logic of `testbed fly`, against the embedded autopilot on simulated time."""

import math
from concurrent.futures import Future
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from testbed.autopilot.commander import OTHER_PARAMETERS
from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.controllers.types import DepthCamera, Mission, RangeFinder, RangeReading, Setpoint, VehicleState
from testbed.controllers.vehicle.control_loop import FlightPlan
from testbed.controllers.vehicle.depth_feed import DepthCapture
from testbed.controllers.vehicle.feed import Capture
from testbed.controllers.vehicle.flight import fly_vehicle
from testbed.controllers.vehicle.journal import Part, Steered
from testbed.controllers.vehicle.monitor import Monitor
from testbed.controllers.vehicle.preflight import Demands
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.core.geometry import Intrinsics, Pose, from_euler, to_matrix
from testbed.flight.drone import Drone
from testbed.replay.playing import Choice, make_player, play
from testbed.replay.record import load_record
from testbed.replay.running import Request, replay
from testbed.replay.scenario import depth_of
from testbed.scenario.ranging import DepthSettings
from testbed.scenario.schema import Scenario
from testbed.tracker.types import Box, Track

LENS = Intrinsics.from_fov(640, 480, 90)
TARGET = np.array((12.0, 4.0, -0.75))
_FACING = to_matrix(from_euler(0, 0, math.atan2(TARGET[1], TARGET[0])))  # away from the drone
CAR = TARGET + np.array(list(product((-2.1, 2.1), (-0.9, 0.9), (-0.75, 0.75)))) @ _FACING.T
FRAME_US, CHECKS_US = 32_000, 2_500_000
USUAL = Demands()


class SimulatedVehicle:
    """It is the clock and the link, and also the camera and the tracker: a "picture" is the target's box.

    Time passes only in `sleep`. `script` maps a second of the flight, from the end of the checks, to what then happens.
    """

    armable = live = True

    def __init__(self, folder, flying, gimbal):
        scenario = Scenario.model_validate({"camera": {"mount": "gimbal" if gimbal else "fixed"}})
        self.drone = Drone(scenario, np.zeros(2), 0.0)
        autopilot = EmbeddedAutopilot(scenario, self.drone)
        self.commander, self.log = autopilot.commander, folder / "fly.csv"
        if flying:
            autopilot.launch(flying)
            self.commander.set_mode("hold")
        self.parameters = self.commander.parameters
        self.parameters |= OTHER_PARAMETERS | {"COM_RC_OVERRIDE": 3}
        self.commander.has_pilot, self.monitor, self.count = True, Monitor(), 0
        self.rates_hz = {"attitude": 50, "position": 50, "camera": 30} | ({"gimbal": 50} if gimbal else {})
        mount = from_euler(0, 0 if gimbal else math.radians(-30), 0)
        self.mission = Mission(6, 4, LENS, mount, gimbal, 1.5, 2.7, min_height_m=2)
        self.script, self.modes, self.setpoints, self.orders, self.said = {}, [], [], [], []
        self.telemetry = self.tracking = True
        self.trouble, self._task, self._video_s, self._began_us = None, None, math.inf, self.drone.t_us
        self._reported, self._heard_us, self._drift_m = {}, self.drone.t_us, 0.0
        self._hear()

    def correct_home(self, up_m):
        self._drift_m += up_m

    def fly(self, consent, seconds, demands=USUAL, controller="predictive", depth=None, **limits):
        self._video_s, self._began_us = seconds, self.drone.t_us + CHECKS_US
        plan = FlightPlan(replace(self.mission, **limits), controller, {}, 0.0, demands, video=False, depth=depth)
        fly_vehicle(plan, self, self, lambda box: box, self, consent, self.log.parent, self.said.append, self)
        return " ".join(self.said)

    def switch(self, *modes):
        """As the pilot does."""
        for mode in modes:
            self.commander.set_mode(mode)
            self._hear()

    @property
    def range_m(self):
        return math.dist(self.drone.history[-1].position[:2], TARGET[:2])

    # The clock.
    def now(self):
        return (self.drone.t_us - self._began_us) / 1e6

    def sleep(self, seconds):
        until_s = self.now() + max(seconds - 1e-6, 1e-6)
        while self.now() < until_s:
            self.drone.step(self.commander.step())
            for due_s in [each for each in self.script if each <= self.now()]:
                self.script.pop(due_s)()
            self._hear()
            if self._task and self.tracking and self.drone.t_us % FRAME_US == 0:
                self._work(*self._task)

    def _work(self, task, outcome):
        try:
            if not outcome.done() and not task():
                outcome.set_result(None)
        except CouldNotFinishError as error:
            outcome.set_exception(error)

    def repeat(self, task):
        self._task = task, Future()
        return self._task[1]

    def ending_if_frozen(self):
        return nullcontext()

    # The link.
    def _hear(self):
        if self.modes[-1:] != [self.commander.mode]:
            self.modes.append(self.commander.mode)
        self.monitor.failsafe, self.monitor.has_pilot = self.commander.failsafe, self.commander.has_pilot
        t_us = self.drone.t_us
        due = {report for report, hz in self.rates_hz.items() if t_us * hz // 10**6 > self._heard_us * hz // 10**6}
        self._heard_us, self.count = t_us, self.count + ("camera" in due)
        for report in due - {"camera"} if self.telemetry else ():
            self.monitor.note(report, self.now())
            self._reported[report] = self.drone.history[-1]

    heard_at = property(lambda self: self.monitor.heard_at["attitude"])
    origin = property(lambda self: (0, 0, self._drift_m))

    mode = property(lambda self: self.modes[-1])
    armed = property(lambda self: self.commander.armed)
    in_air = property(lambda self: self.commander.in_air)
    find_vehicle = request_rates = start_monitor = measure_from_home = play = init = lambda self, *_: None

    def wait_until(self, condition, what):
        while not condition():
            assert self.now() < 100, what
            self.sleep(0.004)

    def state(self):
        turned, placed, pointed = (self._reported.get(report) for report in ("attitude", "position", "gimbal"))
        position, gimbal = placed.position + self.origin, pointed and pointed.gimbal
        return VehicleState(turned.t_us / 1e6, position, placed.velocity, turned.attitude, gimbal)

    def parameter(self, name):
        return self.parameters.get(name)

    def send(self, setpoint):
        self.setpoints.append(setpoint)
        self.commander.set_offboard(setpoint)

    def take_off(self, climb_m):
        self.commander.arm(True)
        self.commander.take_off(self.drone.history[-1].position[2] - climb_m)
        self.orders.append("takeoff")
        self._hear()

    def start_offboard(self):
        self.send(Setpoint())
        self._order("offboard")

    def hold(self):
        self._order("hold")

    def _order(self, mode):
        self.orders.append(mode)
        self.switch(mode)

    def take_gimbal(self):
        self.orders += ["take gimbal"] * self.mission.gimbal

    def release_gimbal(self):
        self.orders += ["release gimbal"] * ("take gimbal" in self.orders)

    # The camera and the tracker.
    def after(self, last=None):
        true = self.drone.history[-1]
        pixels = LENS.project(Pose(true.position, self.drone.camera_attitude(true)).to_local(CAR))
        return None if self.now() > self._video_s else Capture(Box(*pixels.min(0), *np.ptp(pixels, axis=0)), self.now())

    def track(self, image, hint, dt_s):
        if self.trouble:
            raise CouldNotFinishError(self.trouble)
        return Track(image, 1.0, True)


@pytest.fixture
def simulated(tmp_path, monkeypatch):
    monkeypatch.setattr("testbed.controllers.vehicle.control_loop.wait", lambda *_: None)  # no thread to wait for
    monkeypatch.setattr("testbed.controllers.stack.CornerFollower.follow", lambda *_: None)  # nor a real picture
    with ExitStack() as parts:

        def make(flying=0.0, gimbal=False):
            it = SimulatedVehicle(tmp_path, flying, gimbal)
            parts.callback(it.drone.body.close)
            return it

        yield make


def test_by_default_it_only_watches(simulated):
    (it := simulated(flying=4, gimbal=True)).fly("watch", 1)
    assert not it.setpoints and not it.orders
    log = pd.read_csv(it.log)
    assert len(log) > 40 and not log.flown.any()
    assert log[["target_north_m", "target_east_m"]].iloc[-1].tolist() == pytest.approx((12, 4), abs=0.5)


def test_it_takes_off_closes_in_and_hands_back_in_hold(simulated):
    assert "in hold mode" in (it := simulated(gimbal=True)).fly("take-off", 22)
    assert (it.range_m, it.drone.history[-1].position[2]) == pytest.approx((6, -4), abs=0.4)
    assert it.orders == ["takeoff", "offboard", "take gimbal", "hold", "release gimbal"]


def with_a_leg_in_view(it, from_s):
    def read():
        true = it.drone.history[-1]
        it.monitor.range = RangeReading(true.t_us / 1e6, 0.4 if it.now() > from_s else -true.position[2])

    it.monitor.range_finder, it.script = RangeFinder(40, 0.03), dict.fromkeys(np.arange(-1, 20, 0.05).tolist(), read)
    return it


def test_a_range_finder_that_sees_a_leg_is_refused(simulated):
    it = with_a_leg_in_view(simulated(flying=4), -math.inf)
    with pytest.raises(CouldNotFinishError, match=r"above home, and its range finder reads 0\.4 m.*--no-range-finder"):
        it.fly("take-over", 2)
    assert not it.setpoints and not it.orders


@pytest.mark.parametrize("controller", ["predictive", "ibvs"])
def test_one_that_begins_to_in_flight_is_reported_and_the_climb_ends(simulated, controller):
    it = with_a_leg_in_view(simulated(flying=4, gimbal=True), 2)
    assert "went on reading 0.4 m" in it.fly("take-over", 14, controller=controller)
    heights_m = -pd.read_csv(it.log).down_m
    assert heights_m.max() < 8 and heights_m.iloc[-1] == pytest.approx(4, abs=0.7)


def test_a_gimbal_that_reports_at_5_hz_is_flown_without_a_stop(simulated):
    it = simulated(flying=4, gimbal=True)
    it.rates_hz["gimbal"] = 5
    assert "px (± 6), which is --fov-deg 90.0" in it.fly("take-over", 12)
    assert it.range_m == pytest.approx(6, abs=0.5) and "telemetry" not in it.log.read_text()


def test_an_offer_waits_for_the_pilot_and_ends_for_good_when_the_pilot_leaves(simulated):
    it = simulated(flying=4)

    def accept():
        assert it.said[-1].startswith("Switch") or it.said[-2].startswith("Switch")
        assert set(it.setpoints) == {Setpoint()}
        it.switch("offboard")

    it.script = {3: accept, 6: lambda: it.switch("land", "offboard")}  # and straight back
    assert "Gave way to land mode" in it.fly("offer", 20)
    assert it.now() < 6.1 and it.range_m < 12 and not it.orders
    it.sleep(1.1)
    assert it.mode == "hold"  # by its failsafe, as no setpoint comes any more


def test_an_offboard_mode_that_the_vehicle_remembers_is_not_the_pilots_consent(simulated):
    it = simulated(flying=4)
    it.commander.set_offboard(Setpoint())
    it.switch("offboard")
    it.sleep(1.1)
    assert it.mode == "hold"  # by its failsafe
    with pytest.raises(CouldNotFinishError, match="before the pilot was asked"):
        it.fly("offer", 10)
    assert set(it.setpoints) == {Setpoint()} and it.mode == "hold"


def test_it_gives_way_during_the_climb(simulated):
    it = simulated()
    it.script = {1.5: lambda: it.switch("hold")}
    assert "Gave way" in it.fly("take-off", 10)
    assert not it.setpoints


@pytest.mark.parametrize(
    ("flying", "mode", "consent", "limits", "problem"),
    [
        (0, "hold", "take-over", {}, "needs a vehicle in flight"),
        (4, "return", "take-over", {}, "Not taking over from return"),
        (4, "hold", "take-off", {}, "needs a disarmed vehicle"),
        (4, "hold", "take-over", {"home": (250, 0), "max_radius_m": 200}, "250.0 m from home, outside the fence"),
        (1.5, "hold", "take-over", {}, "below the floor of 2 m"),
        (6, "hold", "take-over", {"max_height_m": 5}, "over the ceiling of 5 m"),
    ],
)
def test_it_refuses_what_the_operator_did_not_allow(simulated, flying, mode, consent, limits, problem):
    (it := simulated(flying=flying)).switch(mode)
    with pytest.raises(CouldNotFinishError, match=problem):
        it.fly(consent, 10, **limits)
    assert not it.setpoints and not it.orders


def test_an_offer_that_is_taken_up_outside_the_envelope_ends_in_hold(simulated):
    it = simulated(flying=4)
    it.script = {3: lambda: it.switch("offboard")}
    with pytest.raises(CouldNotFinishError, match="outside the fence"):
        it.fly("offer", 10, home=(250, 0), max_radius_m=200)
    assert set(it.setpoints) == {Setpoint()} and it.mode == "hold"


def test_a_hung_tracker_stops_the_vehicle_and_a_broken_one_ends_in_hold(simulated):
    it = simulated(flying=4)
    it.script = {1: lambda: vars(it).update(tracking=False), 4: lambda: vars(it).update(tracking=True, trouble="broke")}
    with pytest.raises(CouldNotFinishError, match="broke"):
        it.fly("take-over", 10)
    log = pd.read_csv(it.log)
    assert log[log.envelope == "tracker"].t_s.agg(["min", "max"]).tolist() == pytest.approx((2.5, 4), abs=0.06)
    assert it.mode == "hold"


def test_lost_telemetry_stops_the_vehicle_and_ends_the_flight(simulated):
    it = simulated(flying=4)
    it.script = {1: lambda: vars(it).update(telemetry=False)}
    with pytest.raises(CouldNotFinishError, match="No telemetry"):
        it.fly("take-over", 10)
    log = pd.read_csv(it.log)
    assert log[log.envelope == "telemetry"].t_s.agg(["min", "max"]).tolist() == pytest.approx((1.5, 4), abs=0.06)
    assert it.mode == "hold"


@pytest.mark.parametrize(("report", "stops_s"), [("position", 1.7), ("gimbal", 2.0)])
def test_a_report_that_stops_while_the_attitude_goes_on_is_lost_telemetry(simulated, report, stops_s):
    it = simulated(flying=4, gimbal=True)
    it.script = {1: lambda: it.rates_hz.pop(report)}
    with pytest.raises(CouldNotFinishError, match=f"its {report} is missing"):
        it.fly("take-over", 10)
    log = pd.read_csv(it.log)
    assert log[log.envelope == "telemetry"].t_s.min() == pytest.approx(stops_s, abs=0.06)
    assert it.mode == "hold"


@pytest.mark.parametrize("consent", ["offer", "take-over", "take-off"])
def test_px4s_defaults_are_refused_with_every_fix_at_once(simulated, consent):
    it = simulated(flying=4 * (consent != "take-off"))
    it.parameters |= {"COM_RC_OVERRIDE": 1, "COM_OBL_RC_ACT": 0}
    with pytest.raises(CouldNotFinishError, match=r"(?s)COM_OBL_RC_ACT is 0.*to 5.*COM_RC_OVERRIDE is 1.*to 3"):
        it.fly(consent, 10)
    assert not it.setpoints and not it.orders


def test_watching_says_what_would_be_refused_and_goes_on(simulated):
    it = simulated(flying=4)
    it.parameters["COM_RC_OVERRIDE"] = 1
    assert "would refuse to take control:\n- COM_RC_OVERRIDE is 1" in it.fly("watch", 0.5)
    assert len(pd.read_csv(it.log)) > 10


@pytest.mark.parametrize(
    ("report", "rate_hz", "chosen_hz", "fix"),
    [
        ("attitude", 10, None, "attitude comes at 10.0 Hz.*921600"),
        ("position", 15, None, "position comes at 15.0 Hz"),
        ("gimbal", 2, None, "gimbal comes at 2.0 Hz.*MAV_n_FORWARD"),
        ("gimbal", 0, None, "gimbal comes at 0.0 Hz"),
        ("camera", 5, None, "camera comes at 5.0 Hz, and 10 are needed"),
        ("camera", 15, 30, "camera comes at 15.0 Hz, and 24 are needed"),
    ],
)
def test_a_rate_that_is_too_low_is_refused(simulated, report, rate_hz, chosen_hz, fix):
    it = simulated(flying=4, gimbal=True)
    it.rates_hz[report] = rate_hz
    with pytest.raises(CouldNotFinishError, match=fix):
        it.fly("take-over", 10, Demands(camera_hz=chosen_hz))
    assert not it.setpoints and not it.orders


def test_only_a_flight_that_needs_no_pilot_goes_without_one(simulated):
    it = simulated(flying=4)
    it.commander.has_pilot = False
    with pytest.raises(CouldNotFinishError, match="hears no transmitter"):
        it.fly("take-over", 1)
    it.parameters["COM_RC_OVERRIDE"] = 1
    assert "in hold mode" in it.fly("take-over", 1, Demands(pilot=False))
    it.parameters["COM_OBL_RC_ACT"] = 7
    with pytest.raises(CouldNotFinishError, match="stop its motors"):
        it.fly("take-over", 1, Demands(pilot=False))


@pytest.mark.parametrize(("override", "ending"), [(3, "Gave way to position mode"), (1, "The video has ended")])
def test_the_sticks_end_the_flight_with_the_override_that_is_demanded_and_not_with_px4s_default(
    simulated, override, ending
):
    it = simulated(flying=4)
    it.script = {0.5: lambda: it.parameters.update(COM_RC_OVERRIDE=override), 1: it.commander.move_sticks}
    assert ending in it.fly("take-over", 2)


@pytest.mark.parametrize("at_s", [-1, 0.01])
def test_it_does_not_take_over_from_a_geofences_hold(simulated, at_s):
    it = simulated(flying=4)
    it.script = {at_s: it.commander.breach_geofence}
    with pytest.raises(CouldNotFinishError, match="a failsafe has the vehicle in hold mode"):
        it.fly("take-over", 10)
    assert not it.setpoints and not it.orders


@pytest.mark.parametrize(("short_m", "drift_m"), [(0.8, 0), (0.8, 1.5), (2.5, 0)])
def test_it_takes_over_at_its_height_though_px4_ends_the_take_off_short_and_home_moves(simulated, short_m, drift_m):
    it = simulated()
    it.parameters["NAV_MC_ALT_RAD"] = short_m
    parameters, it.script = dict(it.parameters), {1.5: lambda: it.correct_home(drift_m)}
    assert "The video has ended" in it.fly("take-off", 9)
    assert pd.read_csv(it.log).down_m.iloc[0] == pytest.approx(-4 + drift_m, abs=0.25)
    assert it.parameters == parameters


class WallDepth:
    """A depth camera that sees the ground, and a wall across the way north."""

    NORTH_M, part = 7.0, Part("wall")
    camera = DepthCamera(Intrinsics.from_fov(48, 36, 87), from_euler(0, 0, 0), 12.0, 0.4, 0.05)
    RAYS = camera.lens.ray(np.stack(np.meshgrid(np.arange(48), np.arange(36)), -1) + 0.5)

    def __init__(self, it, rate_hz=15, until_s=math.inf, covered=False):
        self._it, self._rate_hz, self._until_s, self._covered = it, rate_hz, until_s, covered
        self._rng, self._last = np.random.default_rng(0), (None, None)

    count = property(lambda self: math.floor(min(self._it.now(), self._until_s) * self._rate_hz))

    def newest(self):
        if self._last[0] != self.count:
            true = self._it.drone.history[-1]
            rays = np.maximum(self.RAYS @ to_matrix(true.attitude).T, 1e-6)
            metres = np.minimum((self.NORTH_M - true.position[0]) / rays[..., 0], -true.position[2] / rays[..., 2])
            metres = np.where((metres < 12) & (not self._covered), metres + self._rng.uniform(0, 0.01, metres.shape), 0)
            self._last = self.count, DepthCapture((metres * 1000).astype(np.uint16), self._it.now())
        return self._last[1]


@pytest.mark.parametrize("prevents", [True, False])
def test_collision_prevention_keeps_a_users_controller_from_a_wall(simulated, north, prevents):
    it = simulated(flying=4)
    it.mission = replace(it.mission, depth=WallDepth.camera, prevents_collisions=prevents)
    said = it.fly("take-over", 12 if prevents else 4, controller=north, depth=WallDepth(it))  # time to creep
    assert "depth 15 Hz" in said and "with a median of 7.0" in said
    assert (4 < it.drone.history[-1].position[0] < WallDepth.NORTH_M - 1) == prevents
    assert (it.drone.history[-1].position[0] > WallDepth.NORTH_M) != prevents
    assert ("envelope: obstacle" in said) == prevents


def test_among_obstacles_it_counts_on_no_more_braking_than_the_vehicles_tilt_gives(simulated):
    it = simulated(flying=4)
    it.mission, it.parameters["MPC_TILTMAX_AIR"] = replace(it.mission, depth=WallDepth.camera), 20.0
    it.fly("take-over", 4, depth=WallDepth(it))
    assert load_record(it.log.parent).header.mission.max_accel_mps2 == pytest.approx(3.57, abs=0.01)


def test_a_flight_whose_depth_ceases_stops_hands_back_and_replays(simulated, tmp_path):
    it = simulated(flying=4, gimbal=True)
    it.mission = replace(it.mission, depth=WallDepth.camera)
    with pytest.raises(CouldNotFinishError, match="No new frame from the depth camera"):
        it.fly("take-over", 20, depth=WallDepth(it, until_s=1))
    table, record = pd.read_csv(it.log).fillna(""), load_record(it.log.parent)
    assert it.mode == "hold" and math.hypot(*it.drone.history[-1].velocity) < 0.3
    assert table.envelope[table.t_s > 1.7].str.contains("depth").all() and it.drone.history[-1].position[0] < 5.5
    assert any(each.setpoint.path for each in record.each(Steered))
    assert play(record, make_player(record, Choice(), None)).each(Steered) == record.each(Steered)
    depth = DepthSettings(**depth_of(record))
    assert (depth.width, depth.fov_deg, depth.range_m, depth.fps) == pytest.approx((48, 87, 12, 15), rel=0.15)

    stored = record.folder / "depth.npy.gz"
    stored.write_bytes(stored.read_bytes()[: stored.stat().st_size // 2])
    assert "The replay ends with the depth, at 0." in replay(Request(record, tmp_path / "cut"))["reason"]
    assert 'id="map-seen"' in (tmp_path / "cut/report.html").read_text()
    stored.unlink()
    with pytest.raises(BadInputError, match=r"depth\.npy\.gz is missing"):
        replay(Request(record, tmp_path / "none"))


@pytest.mark.parametrize(
    ("fault", "problem"), [({"rate_hz": 5}, "The depth comes at 5.0 Hz"), ({"covered": True}, "reads nothing on the")]
)
def test_it_does_not_arm_with_a_depth_camera_that_is_slow_or_covered(simulated, fault, problem):
    it = simulated()
    it.mission = replace(it.mission, depth=WallDepth.camera)
    with pytest.raises(CouldNotFinishError, match=problem):
        it.fly("take-off", 1, depth=WallDepth(it, **fault))
    assert not it.armed and not it.orders
