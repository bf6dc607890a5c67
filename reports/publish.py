"""From a stored run to its `metrics.json` and `report.html`."""

from pathlib import Path
from typing import Any

from testbed.reports.files import write_json
from testbed.reports.metrics import score
from testbed.reports.record import load_run


def publish(folder: Path) -> dict[str, Any]:
    run = load_run(folder)
    metrics = score(run)
    write_json(folder / "metrics.json", metrics)
    return metrics
