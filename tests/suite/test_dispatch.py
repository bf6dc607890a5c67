"""The scheduling alone, with workers that only note who flies beside whom."""

import threading
import time

import pytest

from testbed.batch.pool import UnfitError, work_through
from testbed.batch.suite.job import Job
from testbed.batch.suite.plan import load_plan
from testbed.batch.suite.running import Options, next_for, run_suite
from testbed.batch.worker import LostError
from testbed.core.errors import CouldNotFinishError
from testbed.scenario.schema import Scenario

FIXED = {"tracker": {"latency_ms": 30}}
KINDS = {"measured": {}, "fixed": FIXED, "airsim": FIXED | {"renderer": {"backend": "airsim"}}}


class Worker:
    def __init__(self, machine, flying, seen, act=lambda *_: time.sleep(0.01)):
        self.machine, self.flying, self.seen, self.act = machine, flying, seen, act
        self.closed = threading.Event()

    def ready(self):
        return True

    def fly(self, job, folder, flown):
        self.flying[self] = job
        self.seen.append(dict(self.flying))
        try:
            self.act(self, job)
        finally:
            del self.flying[self]
        return job.result("completed", "")

    def close(self):
        pass


def dispatch(kinds, workers):
    jobs = [Job(kind, seed, Scenario.model_validate(KINDS[kind]), "", 1) for seed, kind in enumerate(kinds)]
    done = []
    work_through(jobs, workers, lambda worker, job: done.append((worker, worker.fly(job, None, None))), next_for)
    assert sorted(result.seed for _, result in done) == list(range(len(kinds)))
    return done


def test_a_measured_run_has_its_machine_and_an_airsim_run_its_server():
    flying, seen = {}, []
    dispatch(list(KINDS) * 12, [Worker(machine, flying, seen) for machine in "aabb"])
    for moment in seen:
        assert sum(job.case == "airsim" for job in moment.values()) <= 1
        for worker, job in moment.items():
            assert job.case != "measured" or sum(other.machine == worker.machine for other in moment) == 1


def test_boards_fly_at_once_and_one_that_has_gone_hands_its_run_on():
    together, met = threading.Barrier(3, timeout=60), set()

    def act(worker, job):
        if len(met) < 3 and worker.machine not in met:
            met.add(worker.machine)
            together.wait()
        if worker.machine == "gone":
            raise UnfitError("No agent answers.")

    workers = [Worker(name, {}, [], act) for name in ("one", "two", "gone")]
    assert {worker.machine for worker, _ in dispatch(["fixed"] * 6, workers)} == {"one", "two"}
    with pytest.raises(CouldNotFinishError, match="No worker is left"):
        dispatch(["fixed"], workers[2:])


def test_a_run_that_keeps_losing_its_worker_ends_as_crashed(suite_file, tmp_path, monkeypatch):
    def act(*_):
        raise LostError("it went")

    monkeypatch.setattr("testbed.batch.suite.running.LocalWorker", lambda: Worker("a", {}, [], act))
    (result,) = run_suite(load_plan(suite_file(seeds=1)), tmp_path / "out", Options(1)).record.runs
    assert (result.status, len(result.setbacks)) == ("crashed", 2)
