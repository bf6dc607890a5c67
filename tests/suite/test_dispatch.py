"""The scheduling alone, with workers that only note who flies beside whom."""

import threading
import time

import pytest

from testbed.batch.suite.dispatch import Dispatcher
from testbed.batch.suite.job import Job, LostError, UnfitError
from testbed.core.errors import CouldNotFinishError
from testbed.loop.bench import Bench
from testbed.scenario.schema import Scenario

FIXED = {"tracker": {"latency_ms": 30}}
KINDS = {"measured": {}, "fixed": FIXED, "airsim": FIXED | {"renderer": {"backend": "airsim"}}}


class Worker:
    def __init__(self, machine, flying, seen, act=lambda job: time.sleep(0.01)):
        self.machine, self.flying, self.seen, self.act = machine, flying, seen, act

    def ready(self):
        return True

    def fly(self, job, folder, flown):
        self.flying[self] = job
        self.seen.append(dict(self.flying))
        try:
            self.act(job)
        finally:
            del self.flying[self]
        return job.result("completed", "")

    def close(self):
        pass


def dispatch(tmp_path, kinds, workers, benches=None):
    jobs = [Job(kind, seed, Scenario.model_validate(KINDS[kind]), "", 1) for seed, kind in enumerate(kinds)]
    done = []
    dispatcher = Dispatcher(jobs, tmp_path, lambda job, result, *_: done.append((job, result)), print)
    dispatcher.run(workers, benches or [None] * len(workers))
    assert sorted(result.seed for _, result in done) == list(range(len(kinds)))
    return done


def test_a_measured_run_has_its_machine_and_an_airsim_run_its_server(tmp_path):
    flying, seen = {}, []
    dispatch(tmp_path, list(KINDS) * 12, [Worker(machine, flying, seen) for machine in "aabb"])
    for moment in seen:
        assert sum(job.case == "airsim" for job in moment.values()) <= 1
        for worker, job in moment.items():
            assert job.case != "measured" or sum(other.machine == worker.machine for other in moment) == 1


def test_boards_fly_at_once_and_one_that_has_gone_hands_its_run_on(tmp_path):
    together = threading.Barrier(3, timeout=60)

    def act(job):
        if job.seed < 3 and not together.broken and job.bench.address not in met:
            met.add(job.bench.address)
            together.wait()
        if job.bench.address == "gone:1":
            raise UnfitError("No agent answers.")

    met, benches = set(), [Bench(address) for address in ("one:1", "two:1", "gone:1")]
    jobs = ["fixed"] * 6
    done = dispatch(tmp_path, jobs, [Worker("a", {}, [], act) for _ in benches], benches)
    assert {job.bench.address for job, _ in done} == {"one:1", "two:1"}
    with pytest.raises(CouldNotFinishError, match="No worker is left"):
        dispatch(tmp_path, jobs, [Worker("a", {}, [], act)], benches[2:])


def test_a_run_that_keeps_losing_its_worker_ends_as_crashed(tmp_path):
    def act(job):
        raise LostError("it went")

    ((_, result),) = dispatch(tmp_path, ["fixed"], [Worker("a", {}, [], act)])
    assert (result.status, len(result.setbacks)) == ("crashed", 2)
