"""A scenario's scores from the embedded renderer, and through the AirSim back end and our server in each dialect.

Usage: python benchmarks/airsim_parity.py [SCENARIO] [--set KEY=VALUE]...
Exits with 1 if a score differs by more than 0.03.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.airsim.wire import DIALECTS
from testbed.loop.run import run_scenario
from testbed.reports.publish import publish
from testbed.scenario.loading import load_scenario

SCORES = (
    "tracking.auc",
    "tracking.dp20",
    "tracking.on_target",
    "latency_aware.auc",
    "compensated.auc",
    "follow.following",
    "follow.in_view",
    "scene.occluded_share",
)
ALLOWED = 0.03


@contextmanager
def served(scenario: str, dialect: str, settings: list[str]) -> Iterator[tuple[int, int]]:
    """The port and the process ID of a server."""
    command = [sys.executable, "-m", "testbed", "airsim", "serve", scenario, "--port=0", f"--dialect={dialect}"]
    with subprocess.Popen([*command, *(f"--set={each}" for each in settings)], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield int(server.stdout.readline().split(b":")[-1]), server.pid
        finally:
            server.terminate()


def scores(label: str, scenario: str, settings: list[str]) -> list[float]:
    with TemporaryDirectory() as folder:
        metrics = publish(run_scenario(load_scenario(scenario, settings=settings), Path(folder), video=False))
    found = [metrics[name.split(".")[0]][name.split(".")[1]] for name in SCORES]
    row = (label, *(f"{each:.3f}" for each in found), f"{metrics['scene']['mean_brightness']:.1f}", metrics["status"])
    print(*row, sep=" | ", flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", default="night_chase")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--dialects", nargs="+", choices=DIALECTS, default=DIALECTS)
    given = parser.parse_args()
    print("renderer", *SCORES, "brightness", "status", sep=" | ")
    embedded, widest = scores("embedded", given.scenario, given.set), 0.0
    for dialect in given.dialects:
        with served(given.scenario, dialect, given.set) as (port, _):
            link = ["renderer.backend=airsim", f"renderer.airsim.port={port}"]
            found = scores(dialect, given.scenario, given.set + link)
        widest = max(widest, *(abs(a - b) for a, b in zip(found, embedded, strict=True)))
    print(f"Widest difference: {widest:.3f}")
    sys.exit(widest > ALLOWED)


if __name__ == "__main__":
    main()
