"""From a stored run to its `metrics.json` and `report.html`."""

from pathlib import Path
from typing import Any

from testbed.reports.files import write_json, write_text
from testbed.reports.metrics import score
from testbed.reports.record import load_run
from testbed.reports.run_page import run_page


def publish(folder: Path) -> dict[str, Any]:
    run = load_run(folder)
    metrics = score(run)
    write_json(folder / "metrics.json", metrics)
    write_text(folder / "report.html", run_page(run, metrics))
    return metrics
