"""A board's readings through a flight: a table, a summary for the report, and events."""

import csv
import io
from pathlib import Path
from statistics import median

from testbed.hil.messages import Reading
from testbed.reports.files import as_cell, write_text


class BoardLog:
    def __init__(self) -> None:
        self._readings: list[tuple[float, Reading]] = []
        self.events: list[tuple[float, str]] = []

    def add(self, t_s: float, reading: Reading | None) -> None:
        if reading:
            if (causes := reading.throttled_by) != (self._readings[-1][1].throttled_by if self._readings else []):
                self.events.append(
                    (t_s, f"board: throttled by {', '.join(causes)}" if causes else "board: not throttled")
                )
            self._readings.append((t_s, reading))

    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for _, reading in self._readings for name in reading.gauges))

    def summary(self) -> dict[str, str]:
        facts = {}
        for name in self._names():
            values = [reading.gauges[name] for _, reading in self._readings if name in reading.gauges]
            label, _, unit = name.rpartition(" ")
            facts[label] = f"{median(values):.4g} {unit} (from {min(values):.4g} to {max(values):.4g})"
        throttled = [reading.throttled_by for _, reading in self._readings if reading.throttled_by]
        if throttled:
            causes = ", ".join(sorted({cause for each in throttled for cause in each}))
            return facts | {"throttling": f"in {len(throttled)} of {len(self._readings)} readings: {causes}"}
        return facts | (
            {"throttling": f"none in {len(self._readings)} readings"} if facts else {"sensors": "none read"}
        )

    def write(self, path: Path) -> None:
        names, text = self._names(), io.StringIO()
        table = csv.writer(text, lineterminator="\n")
        table.writerow(["t_s", *map(as_cell, names), "throttled_by"])
        for t_s, reading in self._readings:
            table.writerow([t_s, *map(reading.gauges.get, names), as_cell("; ".join(reading.throttled_by))])
        write_text(path, text.getvalue())
