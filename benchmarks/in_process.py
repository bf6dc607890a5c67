"""A worker that flies in this process and draws no page, for benchmarks that need thousands of short flights.

A suite's worker gives a user's code a new process for each run, which costs ten times as much as one of these.
"""

import threading
from collections.abc import Callable
from pathlib import Path

from testbed.batch.flights import Flights
from testbed.batch.suite.job import Job
from testbed.batch.suite.running import Options, Watcher
from testbed.core.errors import BadInputError
from testbed.loop.run import run_scenario
from testbed.reports.files import write_json
from testbed.reports.measures import MEASURES, look_up
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.reports.suite_record import Result
from testbed.reports.verdict import verdict


class InProcess:
    machine, closed = "here", threading.Event()

    def ready(self) -> bool:
        return True

    def close(self) -> None:
        pass

    def fly(self, job: Job, folder: Path, flown: Callable[[float], None]) -> Result:
        try:
            metrics = score(load_run(run_scenario(job.scenario, folder, False, job.watch, job.pictures)))
        except BadInputError as error:
            return job.result("refused", str(error))
        write_json(folder / "metrics.json", metrics)
        result = job.result(metrics["status"], "" if metrics["passed"] else verdict(metrics)[1])
        result.scores = {name: float(value) for name in MEASURES if (value := look_up(metrics, name)) is not None}
        return result


def flights_here(out: Path) -> Flights:
    return Flights([InProcess()], out, Options(), Watcher())
