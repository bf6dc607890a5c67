"""The logic of `testbed fly`, against the embedded autopilot on simulated time."""

import math
from concurrent.futures import Future
from contextlib import ExitStack, nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from testbed.autopilot.embedded import EmbeddedAutopilot
from testbed.controllers.types import Mission, Setpoint, VehicleState
from testbed.controllers.vehicle.control_loop import FlightPlan
from testbed.controllers.vehicle.feed import Capture
from testbed.controllers.vehicle.flight import fly_vehicle
from testbed.core.errors import CouldNotFinishError
from testbed.core.geometry import Intrinsics, Pose, from_euler
from testbed.flight.drone import Drone
from testbed.scenario.schema import Scenario
from testbed.tracker.types import Box, Track

LENS = Intrinsics.from_fov(640, 480, 90)
TARGET = np.array((12.0, 4.0, -0.75))
FRAME_US = 32_000


class SimulatedVehicle:
    """It is the clock and the link, and also the camera and the tracker: a "picture" is the target's box.

    Time passes only in `sleep`. `script` maps a second of the flight to what then happens.
    """

    armable = True

    def __init__(self, folder, flying, gimbal):
        scenario = Scenario.model_validate({"camera": {"mount": "gimbal" if gimbal else "fixed"}})
        self.drone = Drone(scenario, np.zeros(2), 0.0, np.empty((0, 7)))
        autopilot = EmbeddedAutopilot(scenario, self.drone)
        self.commander, self.log = autopilot.commander, folder / "fly.csv"
        if flying:
            autopilot.launch(flying)
            self.commander.set_mode("hold")
        mount = from_euler(0, 0 if gimbal else math.radians(-30), 0)
        self.mission = Mission(6, 4, LENS, mount, gimbal, 1.5, 2.7, min_height_m=2)
        self.script, self.modes, self.setpoints, self.orders, self.said = {}, [], [], [], []
        self.telemetry = self.tracking = True
        self.trouble, self._task, self._video_s, self._began_us = None, None, math.inf, self.drone.t_us
        self._hear()

    def fly(self, consent, seconds, **limits):
        self._video_s, self._began_us = seconds, self.drone.t_us
        plan = FlightPlan(replace(self.mission, **limits), "predictive", {}, 0.0)
        fly_vehicle(plan, self, self, lambda box: box, self, consent, self.log, self.said.append, self)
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
        until_s = self.now() + max(seconds, 1e-6)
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
        if self.telemetry:
            self._true, self.heard_at = self.drone.history[-1], self.now()

    mode = property(lambda self: self.modes[-1])
    armed = property(lambda self: self.commander.armed)
    in_air = property(lambda self: self.commander.in_air)
    find_vehicle = request_rates = measure_from_home = play = init = lambda self, *_: None

    def wait_until(self, condition, what):
        while not condition():
            assert self.now() < 100, what
            self.sleep(0.004)

    def state(self):
        true = self._true
        return VehicleState(true.t_us / 1e6, true.position, true.velocity, true.attitude, true.gimbal)

    def send(self, setpoint):
        self.setpoints.append(setpoint)
        self.commander.set_offboard(setpoint)

    def take_off(self, height_m):
        self.commander.set_parameter("MIS_TAKEOFF_ALT", height_m)
        self.commander.arm(True)
        self._order("takeoff")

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
        seen = Pose(true.position, self.drone.camera_attitude(true)).to_local(TARGET)
        size = 2.7 * LENS.focal_px / seen[0]
        return None if self.now() > self._video_s else Capture(Box.around(*LENS.project(seen), size, size), self.now())

    def track(self, image, hint, dt_s):
        if self.trouble:
            raise CouldNotFinishError(self.trouble)
        return Track(image, 1.0, True)


@pytest.fixture
def simulated(tmp_path, monkeypatch):
    monkeypatch.setattr("testbed.controllers.vehicle.control_loop.wait", lambda *_: None)  # no thread to wait for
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
    assert log[["target_north_m", "target_east_m"]].iloc[-1].tolist() == pytest.approx((12, 4), abs=0.3)


def test_it_takes_off_closes_in_and_hands_back_in_hold(simulated):
    assert "in hold mode" in (it := simulated(gimbal=True)).fly("take-off", 22)
    assert (it.range_m, it.drone.history[-1].position[2]) == pytest.approx((6, -4), abs=0.4)
    assert it.orders == ["takeoff", "offboard", "take gimbal", "hold", "release gimbal"]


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
