"""A stand-in for the simulator, whose margin is any function of the scenario. The searches cannot tell."""

import json
import threading

import pytest

from testbed.batch.flights import Flights
from testbed.batch.suite.running import Options, Watcher
from testbed.reports.measures import check_value
from testbed.scenario.loading import load_scenario


class Formula:
    machine, closed = "here", threading.Event()

    def __init__(self, margin):
        self.margin, self.jobs = margin, []

    def ready(self):
        return True

    def close(self):
        pass

    def fly(self, job, folder, flown):
        self.jobs.append(job)
        if isinstance(margin := self.margin(job.scenario), str):
            return job.result(margin, "It went wrong.")
        folder.mkdir()
        (folder / "metrics.json").write_text(json.dumps(margin if isinstance(margin, dict) else self.metrics(margin)))
        return job.result("completed", "")

    @staticmethod
    def metrics(margin, of_height=1, idle=False):
        margins = {"follow.range_rmse_m": margin, "follow.height_rmse_m": of_height}
        checks = [check_value(4 * (1 - each), name, {"max": 4}) for name, each in margins.items()]
        return {"status": "completed", "checks": checks, "collision": None, "standing_still_passes": idle}


@pytest.fixture
def scored():
    return Formula.metrics


@pytest.fixture
def flights_of(tmp_path_factory):
    def make(margin, stack=None, workers=1):
        worker = Formula(margin)
        flights = Flights(
            [worker, *(Formula(margin) for _ in range(workers - 1))],
            tmp_path_factory.mktemp("flights"),
            Options(stack=stack),
            Watcher(),
        )
        flights.jobs, flights.failure = worker.jobs, Formula.metrics(-0.5)
        return flights

    return make


@pytest.fixture
def chase():
    return lambda **settings: load_scenario(
        "day_chase", settings={k.replace("__", "."): v for k, v in settings.items()}
    )
