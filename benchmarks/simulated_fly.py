"""`testbed fly`'s own loop and recorder in a closed loop with the simulator, on its clock and without MAVLink."""

import math
from collections import deque
from concurrent.futures import Future
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from testbed.controllers.types import Setpoint, Sighting, Situation, TargetEstimate
from testbed.controllers.vehicle.control_loop import FlightPlan
from testbed.controllers.vehicle.depth_feed import DepthCapture
from testbed.controllers.vehicle.feed import Capture
from testbed.controllers.vehicle.flight import fly_vehicle
from testbed.controllers.vehicle.journal import Part
from testbed.controllers.vehicle.monitor import Monitor
from testbed.controllers.vehicle.preflight import Demands
from testbed.loop.simulation import Simulation
from testbed.scenario.parameters import DEFAULTS
from testbed.scenario.schema import Scenario
from testbed.tracker.labels import format_box
from testbed.tracker.registry import make_tracker

TICK_S = 0.02


class Rig:
    """To the simulator it is a stack. To `fly` it is the link, the cameras, the clock and the tracker's thread.

    The simulator stands still during the checks, and a picture is answered at the next control period.
    """

    failure, live, part = "", False, Part("simulated")
    armed = in_air = True

    def __init__(self, simulation: Simulation) -> None:
        self.simulation, self.monitor, self.modes = simulation, Monitor(), ["hold"]
        self.home = np.array((*simulation.mission.home, 0))
        self.track, self.truths, self.taken = [], {}, []  # for each tick; by frame; and the frames that were taken
        self._t_s, self._playing, self._setpoint, self._task = 0.0, False, None, None
        self._pictures = deque(maxlen=1)
        self.monitor.range_finder = simulation.mission.range_finder
        self.reads_depth, self._epoch_s = bool(simulation.mission.depth), None
        simulation.start(self, self)
        self._first = Capture(simulation.newest.frame.image, 0.0, 0)

    # The simulator's stack and observer.
    def designate(self, box):
        self.box = box

    def add_state(self, state):
        self._state = replace(state, position=state.position - self.home)

    def add_range(self, reading):
        self.monitor.range = reading

    def add_depth(self, frame):
        millimetres = np.nan_to_num(frame.metres * 1000).round().astype(np.uint16)
        self._depth = DepthCapture(millimetres, frame.t_s + (self._epoch_s or 0))

    def add_picture(self, picture):
        if picture.number:
            self._pictures.append(Capture(picture.image, picture.arrived_us / 1e6, picture.number))

    def tick(self, now_us):
        return self._setpoint

    def take_answers(self):
        return [(self.simulation.newest.number, None)]

    def situation(self, now_s):
        nowhere = TargetEstimate(*np.zeros((3, 3)), 0.0, 0.0)
        return Situation(now_s, TICK_S, self._state, Sighting(0.0, None), nowhere)

    def on_frame(self, exposure, answer):
        self.truths[exposure.number] = exposure.frame.shown.box

    def on_tick(self, tick, *_):
        self.track.append(tick)

    # The clock.
    def now(self):
        return self._t_s

    def sleep(self, seconds):
        self._t_s += 0 if self._playing else seconds
        if self._playing:
            self._step()
            task, outcome = self._task
            hung = self.simulation.scenario.suffers("tracker_hung", self.simulation.t_us / 1e6)
            if not outcome.done() and ((self._pictures and not hung) or self.simulation.ended) and not task():
                outcome.set_result(None)
        self._hear(1 if self._playing else round(seconds / TICK_S))

    def _step(self):
        if not self.simulation.ended:
            self.simulation.step()
        self._t_s = round(self._t_s + TICK_S, 6)

    def _hear(self, reports):
        self.heard_at = self._t_s
        for report in ["attitude", "position", *["gimbal"] * self.simulation.mission.gimbal] * reports:
            self.monitor.note(report, self._t_s)

    def repeat(self, task):
        self._task = task, Future()
        return self._task[1]

    def ending_if_frozen(self):
        return nullcontext()

    # The cameras. The first depth frame stands for all of those during the checks.
    count = property(lambda self: round(self._t_s * self.simulation.scenario.depth.fps))

    def newest(self):
        return self._depth if self._playing else self._depth._replace(exposed_s=self._t_s)

    def play(self):
        self._playing, self._epoch_s = True, self._t_s
        if self.reads_depth:
            self._depth = self._depth._replace(exposed_s=self._t_s + 1e-3)

    def after(self, last=None):
        if self.simulation.ended:
            return None
        capture = self._pictures.pop() if last else self._first
        self.taken.append(capture.number)
        return capture._replace(arrived_s=capture.arrived_s + (self._epoch_s if last else self._t_s))

    # The link.
    mode = property(lambda self: self.modes[-1])

    def state(self):
        return self._state

    def parameter(self, name):
        return (DEFAULTS | self.simulation.scenario.autopilot.parameters).get(name)

    def send(self, setpoint):
        self._setpoint = setpoint

    def start_offboard(self):
        self.send(Setpoint())
        self.modes.append("offboard")

    def hold(self):
        self.modes.append("hold")

    def _nothing(self, *_):
        return None

    advance = expected_box = wait_until = find_vehicle = request_rates = start_monitor = _nothing
    measure_from_home = take_gimbal = release_gimbal = _nothing


def fly_simulated(scenario: Scenario, folder: Path, say=lambda _: None) -> Rig:
    """Writes what `testbed fly` does, and beside it `labels.txt` with the true boxes."""
    folder.mkdir(parents=True, exist_ok=True)
    name, steering = scenario.tracker.name, scenario.controller
    tracker = make_tracker(name, scenario.tracker.options)
    # Simulated time does not wait for the encoder, so no picture is to be left out.
    patient = mock.patch("testbed.controllers.vehicle.recorder.MOST_WAITING", math.inf)
    with closing(Simulation(scenario)) as simulation, patient:
        rig, mission = Rig(simulation), replace(simulation.mission, home=(0.0, 0.0), range_finder=None)
        latency_s, part = scenario.camera.latency_ms / 1000, Part(name, {}, tracker.describe())
        plan = FlightPlan(mission, steering.name, steering.options, latency_s, Demands(pilot=False), part)
        plan = replace(plan, depth=rig) if mission.depth else plan
        fly_vehicle(plan, rig, tracker, lambda _: rig.box, rig, "take-over", folder, say, rig)
    (folder / "labels.txt").write_text("".join(format_box(rig.truths.get(each)) + "\n" for each in rig.taken))
    return rig
