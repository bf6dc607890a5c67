"""A worker that flies a suite's runs on this machine. Whatever one does to it, the suite and the others are safe."""

import platform
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from testbed.batch.suite.job import Job
from testbed.batch.worker import CrashedError, HungError, Watchdog, Worker
from testbed.core.errors import BadInputError, CouldNotFinishError
from testbed.reports.suite_record import Result
from testbed.stacks.board_settings import BoardSettings

LOG_NAME = "output.log"


class LocalWorker(Worker):
    machine = platform.node()

    def __init__(self, board: BoardSettings | None = None) -> None:
        super().__init__("testbed.batch.suite.flying")
        self._board = board

    def fly(self, job: Job, folder: Path, flown: Callable[[float], None]) -> Result:
        """Makes `folder`."""
        job, log = replace(job, board=self._board), folder.with_name(LOG_NAME)
        log.touch()
        if job.foreign:  # a user's code may leave anything behind in its process
            self.end()
        try:
            result = self.call(partial(_fly, job, folder, log), job.limits, flown)
        except (HungError, CrashedError) as error:
            result = job.result("hung" if isinstance(error, HungError) else "crashed", f"{error}{_where(log)}")
        if job.foreign or result.broken:
            self.end()
        result.board = job.board_arguments
        _keep_evidence(result, folder, log)
        return result


def _fly(job: Job, folder: Path, log: Path, watchdog: Watchdog) -> Result:
    from testbed.batch.suite.flying import fly  # which only a worker needs to import

    return fly(job, folder, log, watchdog)


def _where(log: Path) -> str:
    text = log.read_text(errors="replace")
    if frames := re.findall(r'(?:Stack|Current thread).*first\):\n  File "(.*)", line (\d+) in (.*)', text):
        return " It was in {2}, at line {1} of {0}.".format(*frames[-1])
    return "".join(f" Its last words: {line[:300]}" for line in text.strip().splitlines()[-1:])


def _keep_evidence(result: Result, folder: Path, log: Path) -> None:
    folder.mkdir(exist_ok=True)
    if log.stat().st_size:
        log.replace(folder / LOG_NAME)
    if not (folder / "report.html").exists() and (folder / "run.json").exists():
        from testbed.reports.publish import publish
        from testbed.reports.record import mark_failed

        with suppress(BadInputError, CouldNotFinishError):
            mark_failed(folder, result.cause)
            publish(folder)
    result.has_report = (folder / "report.html").exists()
