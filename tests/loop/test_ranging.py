"""The depth camera, the range finder and the cameras' faults, in flight."""

import math
from contextlib import closing

import numpy as np
import pytest

from testbed.controllers.followers.avoiding import Avoiding
from testbed.controllers.types import Setpoint
from testbed.core.errors import BadInputError
from testbed.core.geometry import to_matrix
from testbed.loop.run import fly, run_scenario, start_with_own_controller
from testbed.loop.simulation import Simulation
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.scenario.loading import load_scenario
from testbed.stacks.local import local_stack

FIELD = {"duration_s": 2, "world": {"kind": "field", "size_m": 250, "traffic": 0}, "rig": "ideal"}
FIELD |= {"camera.width": 160, "camera.height": 120, "autopilot.link": "direct"}
# So that the stack neither mends the depth camera's stamps nor steers by it.
FIELD |= {"controller.compensate": False, "follow.prevent_collisions": False}
BOTH = {"depth": {"pitch_deg": -60}, "range_finder": {}}


class Sideways:
    def __init__(self):
        self.told = []

    def step(self, now):
        self.told.append(now)
        return Setpoint((0, 4, 0))


def scenario(settings):
    return load_scenario("day_chase", tracker="truth", settings=FIELD | settings)


def flown(settings, pictures=False, watch=None):
    """What a controller was told at each tick, and the truth then."""
    with closing(Simulation(scenario(settings), pictures, oracle=True)) as simulation:
        controller, truth = Sideways(), {}
        simulation.start(local_stack(simulation.scenario, simulation.mission, None, controller, simulation.stopwatch))
        fly(simulation, watch or (lambda it: truth.update({round(it.tick.t_s, 3): it.tick.drone})))
    return controller.told, truth


@pytest.mark.parametrize(("name", "rate"), [("depth", "fps"), ("range_finder", "rate_hz")])
def test_each_has_its_own_rate_and_delay(name, rate):
    told, _ = flown({name: {rate: 5, "latency_ms": 140}})
    first_seen_s = {round(getattr(now, name).t_s, 3): now.t_s for now in reversed(told)}
    assert first_seen_s == pytest.approx({0: 0} | {tenths / 10: tenths / 10 + 0.14 for tenths in range(2, 20, 2)})
    assert all(getattr(now, "depth" if name == "range_finder" else "range_finder") is None for now in told)


def test_both_tilt_with_the_body():
    exact = {"depth": {"pitch_deg": -90, "width": 9, "height": 9, "fps": 10, "noise_m": 0, "holes": False}}
    told, truth = flown(exact | {"range_finder": {"rate_hz": 10, "noise_m": 0}})
    slants = []
    for now in told[10:]:
        for t_s, metres in ((now.depth.t_s, now.depth.metres[4, 4]), (now.range_finder.t_s, now.range_finder.metres)):
            true = truth[round(t_s, 3)]
            slants.append(1 / to_matrix(true.attitude)[2, 2])
            assert metres == pytest.approx(-true.position[2] * slants[-1], abs=0.002)
    assert max(slants) > 1.05


def test_beyond_its_reach_there_is_no_reading():
    told, _ = flown({"depth": {"range_m": 5}, "range_finder": {"range_m": 5}, "duration_s": 0.5})
    assert math.isnan(told[-1].range_finder.metres) and np.isnan(told[-1].depth.metres).all()


def test_one_sensor_leaves_the_others_noise_alone():
    both, depth, finder = (flown(each)[0][-1] for each in (BOTH, {"depth": BOTH["depth"]}, {"range_finder": {}}))
    np.testing.assert_array_equal(both.depth.metres, depth.depth.metres)
    assert both.range_finder == finder.range_finder
    np.testing.assert_array_equal(both.vehicle.position, depth.vehicle.position)


@pytest.mark.parametrize(("reads", "prevents"), [(False, False), (True, False), (False, True)])
def test_with_a_flying_target_depth_is_drawn_only_if_something_reads_it(reads, prevents, monkeypatch):
    monkeypatch.setattr(Avoiding, "reads_depth", reads)
    settings = BOTH | {"target": {"kind": "drone", "altitude_m": 8}, "follow.prevent_collisions": prevents}
    with closing(Simulation(scenario(settings), False, oracle=True)) as simulation:
        start_with_own_controller(simulation)
        assert (simulation.situation.depth is not None) == (reads or prevents)


def test_black_and_frozen_depth():
    faults = [{"kind": f"depth_{kind}", "at_s": at_s, "lasts_s": 0.4} for kind, at_s in (("black", 0.2), ("frozen", 1))]
    told, _ = flown({"depth": {"pitch_deg": -60, "fps": 5}, "faults": faults})
    frames = {round(now.depth.t_s, 3): now.depth.metres for now in told}
    assert [t_s for t_s, metres in frames.items() if np.isnan(metres).all()] == [0.2, 0.4]
    assert [t_s for t_s, metres in frames.items() if np.array_equal(metres, frames[0.8], True)] == [0.8, 1, 1.2]


def test_a_fault_of_a_depth_camera_that_is_not_there_is_refused():
    with pytest.raises(BadInputError, match="there is none"):
        scenario({"faults": [{"kind": "depth_black", "at_s": 1}]})


def test_black_and_frozen_pictures():
    faults = [{"kind": f"camera_{kind}", "at_s": at_s, "lasts_s": 0.4} for kind, at_s in (("black", 0), ("frozen", 1))]
    frames = {}
    flown({"camera.fps": 5, "faults": faults}, True, lambda it: frames.update({it.newest.number: it.newest.frame}))
    assert [number for number, frame in frames.items() if not frame.image.any()] == [1]
    assert [number for number, frame in frames.items() if np.array_equal(frame.image, frames[4].image)] == [4, 5, 6]
    assert frames[6].shown == frames[4].truth != frames[6].truth
    assert frames[1].shown.box is None and frames[1].truth.box


def test_even_the_tracker_truth_misses_black_frames(tmp_path):
    black = scenario({"faults": [{"kind": "camera_black", "at_s": 0.5, "lasts_s": 1}]})
    metrics = score(load_run(run_scenario(black, tmp_path, video=False, pictures=False)))
    assert metrics["tracking"]["on_target"] == pytest.approx(0.5, abs=0.05)
