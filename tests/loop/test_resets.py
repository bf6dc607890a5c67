"""OpenGL's context and Bullet's world are used again by the next simulation, which must not be able to tell."""

import gc
import hashlib
import subprocess
import sys
import weakref
from contextlib import closing
from types import SimpleNamespace

import pytest

from testbed.controllers.types import Setpoint
from testbed.loop.run import start_with_own_controller
from testbed.loop.simulation import Simulation
from testbed.scenario.loading import load_scenario
from testbed.stacks.local import local_stack

SMALL = {"camera.width": 96, "camera.height": 96, "world.size_m": 250, "world.traffic": 3, "autopilot.link": "direct"}


def simulation_of(name, seed, **settings):
    return closing(Simulation(load_scenario(name, seed=seed, tracker="truth", settings=SMALL | settings), oracle=True))


def start_asking(simulation, setpoint):
    controller = SimpleNamespace(step=lambda now: setpoint)
    simulation.start(local_stack(simulation.scenario, simulation.mission, None, controller, simulation.stopwatch))


def digest(name="day_chase", between=lambda: None):
    """Of every picture and state of a short flight."""
    total = hashlib.sha256()
    with simulation_of(name, 4) as simulation:
        start_asking(simulation, Setpoint((3, 1, 0)))
        for _ in range(20):
            between()
            simulation.step()
            total.update(simulation.newest.frame.image.tobytes() + simulation.drone.body.state.tobytes())
            total.update(repr((simulation.newest.frame.truth, simulation.drone.body.gap_m)).encode())
    return total.hexdigest()


@pytest.fixture(scope="module")
def fresh():
    """Each from a process that has drawn nothing else."""
    script = "import runpy, sys; print(runpy.run_path(sys.argv[1])['digest'](sys.argv[2]))"
    return {
        name: subprocess.check_output([sys.executable, "-c", script, __file__, name], text=True, timeout=280).strip()
        for name in ("day_chase", "night_chase")
    }


@pytest.mark.parametrize("name", ["day_chase", "night_chase"])
def test_after_a_crash_in_another_world_it_equals_a_fresh_process(fresh, name):
    with simulation_of(
        "storm", 9, **{"follow": {"height_m": 1, "distance_m": 4}, "target.speed_mps": 0.1, "camera.width": 160}
    ) as before:
        start_asking(before, Setpoint((5, 0, 0)))
        while not before.ended:
            before.step()
    assert before.ended == "collision"
    before.close()  # a second time does nothing
    assert digest(name) == fresh[name]


def test_two_at_once_do_not_disturb_each_other(fresh):
    with simulation_of("night_chase", 1) as other:
        start_asking(other, Setpoint((0, 2, 0), yaw_rate=1))
        assert digest(between=other.step) == fresh["day_chase"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_draws_after_its_parent_has(fresh):
    script = """
import multiprocessing, runpy, sys
digest = runpy.run_path(sys.argv[1])["digest"]
digest()
child = multiprocessing.get_context("fork").Process(target=lambda: print(digest(), flush=True))
child.start()
child.join()
print(digest())
"""
    printed = subprocess.check_output([sys.executable, "-c", script, __file__], text=True, timeout=280)
    assert printed.split() == [fresh["day_chase"]] * 2


def test_a_closed_simulation_is_freed_at_once():
    gc.disable()
    try:
        with simulation_of("day_chase", 1) as simulation:
            start_with_own_controller(simulation)
        scenery = weakref.ref(simulation.world.scenery.mesh)
        del simulation
        assert scenery() is None
    finally:
        gc.enable()
