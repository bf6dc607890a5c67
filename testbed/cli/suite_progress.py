"""A suite's progress: a bar on a terminal, and a line for each run in a log."""

from threading import Lock

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from testbed.batch.suite.job import Job
from testbed.batch.suite.running import Watcher
from testbed.reports.suite_record import Result


class SuiteProgress(Watcher):
    def __init__(self, title: str) -> None:
        self._title, self._console = title, Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._bar = Progress(
            *Progress.get_default_columns(),
            "{task.fields[done]} runs done",
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )
        self._task = self._bar.add_task(escape(title), total=None, done=0)
        self._runs = self._done = 0
        self._shares: dict[tuple[str, int], float] = {}
        self._lock = Lock()

    def __enter__(self) -> "SuiteProgress":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def begun(self, runs: int, reused: int) -> None:
        self._runs, self._done = runs, reused
        self._bar.reset(self._task, total=runs, completed=reused, done=reused)
        self._console.print(f"{self._title}: {runs - reused} of {runs} runs to fly, {reused} reused.", soft_wrap=True)

    def flown(self, job: Job, share: float) -> None:
        with self._lock:
            self._shares[job.case, job.seed] = min(share, 0.99)
            self._show()

    def _show(self) -> None:
        self._bar.update(self._task, completed=self._done + sum(self._shares.values()), done=self._done)

    def finished(self, result: Result) -> None:
        with self._lock:
            self._done += 1
            self._shares.pop((result.case, result.seed), None)
            self._show()
            if not (result.passed and self._console.is_terminal):
                outcome = "pass" if result.passed else "fail" if result.status == "completed" else result.status
                line = f"[{self._done}/{self._runs}] {result.title}: {outcome}. {result.cause}"
                self._console.print(line.strip(), soft_wrap=True)
