"""The progress of `explain` and `hunt`, which do not know beforehand how many flights they will take."""

from testbed.cli.suite_progress import SuiteProgress
from testbed.reports.hunt_record import HuntRecord
from testbed.reports.suite_record import Result


class SearchProgress(SuiteProgress):
    def __init__(self, title: str, counted: str) -> None:
        super().__init__(title)
        self._counted, self._told = counted, 0
        self._searched: int | None = None  # a hunt's bar counts only the runs of its search

    def begun(self, runs: int, reused: int) -> None:
        self._runs = runs
        self._bar.reset(self._task, total=runs, done=0)
        self._console.print(f"{self._title}: {runs} {self._counted}.", soft_wrap=True)

    def hunted(self, record: HuntRecord) -> None:
        with self._lock:
            self._searched = len(record.probes)
            self._show()
        for finding in record.findings[self._told :]:
            self._console.print(f"Found {finding.name}: {finding.cause}", soft_wrap=True)
        self._told = len(record.findings)

    def _show(self) -> None:
        done = self._done + sum(self._shares.values()) if self._searched is None else self._searched
        self._bar.update(self._task, completed=min(done, self._runs - 0.01), done=self._done)

    def finished(self, result: Result) -> None:
        with self._lock:
            self._done += 1
            self._shares.pop((result.case, result.seed), None)
            self._show()
            label, outcome = result.case.rpartition(" #")[0], "pass" if result.passed else f"fail. {result.cause}"
            if not self._console.is_terminal:
                self._console.print(f"[{self._done}] {label}, seed {result.seed}: {outcome}", soft_wrap=True)
