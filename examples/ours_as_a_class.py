"""The testbed's own stack as a user's class, as a start for one that changes a part of it.

testbed run day_chase --stack examples/ours_as_a_class.py:Ours --set controller.compute_ms=0

Its tracker stands for one on a thread of its own, whose answers come `tracker_ms` and `link_ms` after their frames.
With those as the scenario has them, it flies as the built-in does.
"""

from testbed.controllers.registry import make_controller
from testbed.controllers.stack import OnboardStack
from testbed.controllers.types import DepthFrame, RangeReading, Sighting
from testbed.stacks.pipeline import Pipeline
from testbed.tracker.registry import make_tracker
from testbed.tracker.types import Wanted


class Ours:
    def __init__(self, mission, tracker="ossl", controller="predictive", tracker_ms=30, link_ms=10):
        parts = make_tracker(tracker, {}, not mission.first_box), make_controller(controller, mission)
        self.onboard = OnboardStack(mission, 1 / mission.rate_hz, *parts, controller)
        self.pipeline = Pipeline(link_ms, self.track, self.report, self.deliver)
        self.mission, self.tracker_us, self.begun = mission, round(tracker_ms * 1000), False

    def step(self, inputs):
        onboard = self.onboard
        if first := not self.begun:
            self.begin(inputs.vehicle)
        for arrived_s, each in inputs.arrivals:
            if isinstance(each, DepthFrame | RangeReading):
                self.pipeline.advance(round(arrived_s * 1e6))
                (onboard.add_depth if isinstance(each, DepthFrame) else onboard.add_range)(each)
            else:
                self.pipeline.offer(round(arrived_s * 1e6), each)
        if first and (box := self.mission.first_box):
            onboard.designate(box)
            onboard.add_sighting(Sighting(0.0, box, 1.0), inputs.t_s)
        self.pipeline.advance(round(inputs.t_s * 1e6))
        if not first:
            onboard.add_state(inputs.vehicle)
        setpoint = onboard.steer(onboard.situation(inputs.t_s))
        onboard.add_command(setpoint, inputs.t_s)
        return setpoint

    def begin(self, vehicle):
        if not self.mission.first_box:
            self.onboard.look_for(Wanted(self.mission.target_kind, self.mission.target_picture))
        self.onboard.add_state(vehicle)
        self.begun = True

    def track(self, frame):
        tracked = self.onboard.track(frame.image, self.onboard.cue(frame.t_s))
        return lambda _: (tracked, self.tracker_us)

    def report(self, frame, answer):
        if answer:
            frame.report(answer.track.box if answer.track.visible else None, answer.track.confidence)

    def deliver(self, frame, answer):
        self.onboard.add_sighting(Sighting.of(answer.track, frame.t_s, answer.flow), answer.available_us / 1e6)
